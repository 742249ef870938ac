import numpy as np
import pytest
from scipy.special import ndtri

from causalhd.learners.lasso import Path, cv_lasso, lasso, scaled_lasso
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.refit import logit
from causalhd.solvers.sample import Sample
from tests import reference


def load(name):
    case = reference.case("lasso", name)
    data, names = reference.data(case["data"]), reference.columns(case["roles"]["controls"])
    return case, names, Sample(data[names].to_numpy()), data[case["roles"]["outcome"]].to_numpy(float)


def assert_coefficients(fit, names, case):
    expected = case["expected"]
    assert dict(zip(np.take(names, fit.selected), fit.coef)) == pytest.approx(expected["coef"], rel=case["rtol"])
    assert fit.intercept == pytest.approx(expected["intercept"], rel=case["rtol"])


@pytest.mark.parametrize("name", ["lasso_fixed", "logistic_lasso_fixed"])
def test_a_fixed_penalty_matches_glmnet(name):
    case, names, sample, y = load(name)
    assert_coefficients(lasso(sample, y, case["settings"]["penalty"], logistic="logistic" in name), names, case)


def test_cross_validation_matches_glmnet():
    case, _, sample, y = load("lasso_cv")
    folds, expected = np.arange(sample.n) % 5, case["expected"]
    _, curve = cv_lasso(sample, y, folds, path=Path(tolerance=1e-9))
    squared_error, spread = 2 * curve.loss.min(), 2 * curve.error[curve.loss.argmin()]  # our loss is half of it
    within_one_error = curve.grid[2 * curve.loss <= squared_error + spread].max()
    found = [curve.grid[0], curve.best, within_one_error, squared_error, spread]
    assert found == pytest.approx(list(expected.values()), rel=case["rtol"])
    assert cv_lasso(sample, y, folds)[1].best == pytest.approx(curve.best)


def test_logistic_cross_validation_is_the_held_out_deviance():
    data = reference.data("wide")
    sample, d, folds = Sample(data.filter(like="x").to_numpy()), data.d.to_numpy(float), np.arange(400) % 5
    _, curve = cv_lasso(sample, d, folds, logistic=True, path=Path(tolerance=1e-9))
    fits = [lasso(sample.within(folds != k), d, curve.best, logistic=True).fitted for k in range(5)]
    chance = np.choose(folds, fits)
    assert curve.loss.min() == pytest.approx(-np.log(np.where(d, chance, 1 - chance)).mean())


def test_the_plug_in_lasso_matches_hdm():
    case, names, sample, y = load("rigorous_lasso")
    fit, expected = plug_in_lasso(sample, y, PlugIn(1.1)), case["expected"]
    assert_coefficients(fit, names, case)
    assert PlugIn(1.1).level(sample.n, sample.p) == pytest.approx(expected["penalty_level"], rel=case["rtol"])
    assert sample.loadings(y - fit.fitted)[:3] == pytest.approx(expected["loadings_x1_x3"], rel=case["rtol"])


def test_the_post_logistic_lasso_matches_hdm():
    case, names, sample, y = load("post_logistic_lasso")
    level = -1.1 * ndtri(0.1 / np.log(sample.n) / (2 * sample.p)) / (4 * np.sqrt(sample.n))
    assert_coefficients(logit(sample, y, lasso(sample, y, level, logistic=True).selected), names, case)


def test_the_scaled_lasso_matches_scalreg():
    case, _, sample, y = load("scaled_lasso")
    fit, sigma = scaled_lasso(sample, y)
    assert [sigma, len(fit.selected), fit.coef[0]] == pytest.approx(list(case["expected"].values()), rel=case["rtol"])


@pytest.mark.parametrize("seed", range(10))
def test_selection_does_not_run_away_on_few_rows(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((50, 200))
    selected = plug_in_lasso(Sample(x), 3 * x[:, 0] + rng.standard_normal(50), PlugIn()).selected
    assert 0 in selected
    assert len(selected) <= 10
