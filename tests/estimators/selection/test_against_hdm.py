"""Double selection, partialling-out and the doubly robust lasso against R's hdm."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy.special import ndtri

import causalhd as chd
from causalhd.learners.lasso import lasso
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.samples import arm_sample, whole_sample
from causalhd.scores.doubly_robust import Nuisances
from causalhd.scores.outcomes import outcome_models
from causalhd.scores.propensity import Arms, inverse_probability, logit_propensity
from tests import reference


def run(name, **options):
    case = reference.case("lasso", name)
    result = chd.fit(reference.formula(case), reference.data(case["data"]), case["method"], **options)
    return result, case["expected"]


@pytest.mark.parametrize(("name", "c"), [("double_selection_wide", 1.1), ("double_selection_wider_c08", 0.8)])
def test_double_selection(name, c):
    for options, key in (({"published": True}, ""), ({"variance": "hc1"}, "_hc1"), ({}, "_hc3")):
        result, expected = run(name, c=c, top_up=False, **options)
        assert result.params.iloc[0] == pytest.approx(expected["estimate"], rel=1e-6)
        assert result.bse.iloc[0] == pytest.approx(expected[f"std_error{key}"], rel=1e-6)
        assert result.details["selected"] == expected["selected"]
    case, same = reference.case("lasso", name), " + ".join(expected["selected"])
    formula = reference.formula(case).split("|")[0]
    options = {"keep": same, "cluster": "cluster", "small_sample": False}
    clustered = chd.fit(formula, reference.data(case["data"]), "double_selection", **options)
    assert clustered.bse.iloc[0] == pytest.approx(expected["std_error_cluster_same_selection"], rel=1e-6)


@pytest.mark.parametrize("name", ["double_selection_many", "partialling_out_wider"])
def test_published_forms(name):
    result, expected = run(name, published=True)
    assert result.params.to_numpy() == pytest.approx(expected["estimate"], rel=1e-6)
    assert result.bse.to_numpy() == pytest.approx(expected["std_error"], rel=1e-6)


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_lasso_aipw_under_the_penalties_of_hdm(estimand):
    """hdm's penalties are not the paper's, so they are spelt out here; the rest is the method's own code."""
    result, expected = run(f"lasso_{estimand}_wide", estimand=estimand)
    design, arms = result.design, Arms.of(result.design, estimand)
    n, gamma = design.n, 0.1 / np.log(design.n)
    outcome = {
        k: plug_in_lasso(part, design.y, PlugIn(1.1 * np.sqrt(n / part.n), gamma / 2)).selected
        for k, part in enumerate([arm_sample(design, 0), arm_sample(design, 1)])
    }
    quantile = -ndtri(gamma / (2 * design.p)) / 4 if estimand == "ate" else -ndtri(gamma / (4 * design.p))
    chosen = lasso(whole_sample(design), design.d, 1.1 * quantile / np.sqrt(n), logistic=True).selected
    found = {f"outcome_{k}": design.named(outcome[k]) for k in arms.modelled} | {"propensity": design.named(chosen)}
    assert found == expected["selected"]
    weights = inverse_probability(arms, logit_propensity(design, chosen), 1e-12).weights
    models = outcome_models(design, arms, outcome)
    estimate = Nuisances(arms, models, weights).effects()
    assert estimate.params[0] == pytest.approx(expected["estimate"], rel=1e-6)
    assert np.linalg.norm(estimate.influence) / n == pytest.approx(expected["std_error"], rel=1e-6)


def test_growth_regression():
    data = chd.datasets.load("growth")
    result = chd.fit("growth ~ GDP60 | . - country", data, "double_selection", published=True)
    assert [result.params["GDP60"], result.bse["GDP60"]] == pytest.approx([-0.01359, 0.00370], abs=5e-6)
    assert len(result.details["selected"]) == 9
    partial = chd.fit("growth ~ GDP60 | . - country", data, "partialling_out", published=True)
    assert partial.params["GDP60"] == pytest.approx(-0.01250, abs=5e-6)


def test_with_every_control_kept_double_selection_is_weighted_least_squares():
    data, controls = reference.data("narrow").assign(w=lambda t: 1 + t.x3.abs()), "x1 + x2 + C(z)"
    ours = chd.fit("y ~ C(arm) + d_cont", data, "double_selection", keep=controls, weights="w")
    root = np.sqrt(data.w.to_numpy())
    model = smf.ols(f"y ~ C(arm) + d_cont + {controls}", data)
    theirs = type(model)(data.y * root, model.data.orig_exog * root[:, None]).fit(cov_type="HC3")
    names = ["C(arm)[T.1]", "C(arm)[T.2]", "d_cont"]
    assert ours.params.to_numpy() == pytest.approx(theirs.params[names].to_numpy())
    assert ours.cov_params().to_numpy() == pytest.approx(theirs.cov_params().loc[names, names].to_numpy())


@pytest.mark.parametrize("outcome", ["y", "y_bin"])
@pytest.mark.parametrize("estimand", ["ate", "att", "atc"])
def test_with_every_control_kept_lasso_aipw_is_aipw(outcome, estimand):
    data, shared = reference.data("narrow"), {"estimand": estimand, "keep": "x1 + x2 + x3", "published": True}
    family = "gaussian" if outcome == "y" else "binomial"
    ours = chd.fit(f"{outcome} ~ d", data, "lasso_aipw", **shared).summary_frame()
    theirs = chd.fit(f"{outcome} ~ d", data, "aipw", family=family, **shared).summary_frame()
    assert ours.to_numpy() == pytest.approx(theirs.to_numpy())
