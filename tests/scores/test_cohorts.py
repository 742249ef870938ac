"""Overlap weights, log-linear outcome models and ratios in groups, each against a calculation of its own."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.tools.numdiff import approx_fprime

import causalhd as chd
from tests.refusals import follow

N = 1500
FORMULA = "y ~ d | x + z"
FAMILIES = {"poisson": sm.families.Poisson(), "gamma": sm.families.Gamma(sm.families.links.Log())}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=N), rng.integers(0, 2, N)
    e = expit(x - 0.5)
    d = 1 * (rng.random(N) < e)
    y = 500 * np.exp(0.5 * x + 0.3 * z + d * (0.3 + 0.2 * x)) * rng.gamma(3, 1 / 3, N)
    event = 1 * (rng.random(N) < 0.2 + 0.1 * d + 0.3 * d * z)
    return pd.DataFrame({"x": x, "z": z, "d": d, "e": e, "y": y, "event": event, "w": rng.uniform(1, 3, N)})


def controls(data):
    return sm.add_constant(data[["x", "z"]]).to_numpy()


def sandwich_error(equations, root):
    """Of the last parameter of some estimating equations, with numerical derivatives."""
    bread = np.linalg.inv(approx_fprime(root, lambda at: equations(at).sum(axis=0), centered=True))
    return np.linalg.norm(equations(root) @ bread[-1])


@pytest.mark.parametrize("method", ["ipw", "aipw"])
def test_the_overlap_effect_solves_its_stacked_equations(data, method):
    x, d, y, w = controls(data), *data[["d", "y", "w"]].to_numpy().T
    logit = sm.GLM(d, x, sm.families.Binomial(), var_weights=w).fit(tol=1e-12).params
    result = chd.fit(FORMULA, data, method, estimand="overlap", weights="w", small_sample=False)

    def weighting(at):
        e = expit(x @ at[:3])
        means = [(1 - d) * e * (y - at[3]), d * (1 - e) * (y - at[3] - at[4])]
        return w[:, None] * np.column_stack([x * (d - e)[:, None], *means])

    def augmented(at):
        left, untreated, treated = d - expit(x @ at[:3]), x @ at[3:6], x @ at[6:9]
        residual = y - np.where(d, treated, untreated)
        fits = [x * own[:, None] for own in (left, (1 - d) * residual, d * residual)]
        return w[:, None] * np.column_stack([*fits, left * residual + left**2 * (treated - untreated - at[9])])

    if method == "ipw":
        equations, others = weighting, result.arm_means().params.iloc[:1]
    else:
        equations, others = augmented, np.ravel([sm.WLS(y, x, w * (d == k)).fit().params for k in (0, 1)])
    root = np.concatenate([logit, others, result.params])
    assert equations(root).mean(axis=0) == pytest.approx(0, abs=1e-4)
    assert result.bse.iloc[0] == pytest.approx(sandwich_error(equations, root), rel=1e-3)
    assert result.balance()["after"].abs().max() < 1e-6


@pytest.mark.parametrize("known", [None, "e"])
@pytest.mark.parametrize("method", ["auto", "ipw", "aipw", "lasso_aipw", "dml"])
def test_the_overlap_effect_is_not_the_average_one(method, known):
    rng = np.random.default_rng(1)
    x = rng.normal(size=6000)
    e = expit(2 * x - 2)
    d = rng.random(len(x)) < e
    data = {"x": x, "d": d, "e": e, "y": np.abs(x) + 3 * d * x + rng.normal(size=len(x))}
    result = chd.fit("y ~ d | x", data, method, estimand="overlap", propensity=known)
    truth = np.average(3 * x, weights=e * (1 - e))
    assert abs(result.params.iloc[0] - truth) < 3 * result.bse.iloc[0] < truth / 3


def test_a_level_that_one_arm_lacks_has_no_share_in_the_overlap(data):
    holed = data.assign(hole=np.arange(N) < 300, d=data.d * (np.arange(N) >= 300))
    result = chd.fit("y ~ d | x + hole", holed, "ipw", estimand="overlap")
    assert result.weights[:300].max() < 1e-4
    for method in ("aipw", "auto"):
        other = chd.fit("y ~ d | x + hole", holed, method, estimand="overlap")
        assert abs(other.params.iloc[0] - result.params.iloc[0]) < result.bse.iloc[0]


def test_overlap_weights_refuse_options_that_they_would_ignore(data):
    assert follow(FORMULA, data, "aipw", estimand="overlap", clip=0.1, match="clip=").estimand == "overlap"
    assert follow(FORMULA, data, "ipw", estimand="overlap", normalize=False, match="normalize=").estimand == "overlap"


@pytest.mark.parametrize("family", FAMILIES)
def test_log_linear_regression_is_statsmodels_standardised(data, family):
    x = controls(data)
    fits = [sm.GLM(data.y[own], x[own], FAMILIES[family]).fit(tol=1e-12) for own in (data.d == 0, data.d == 1)]
    means = [fit.predict(x) for fit in fits]
    influence = means[1] - means[0] - np.mean(means[1] - means[0])
    for k, (fit, mean) in enumerate(zip(fits, means)):
        pulls = fit.model.score_obs(fit.params, scale=1) @ fit.normalized_cov_params @ (mean @ x)
        influence[data.d == k] += (2 * k - 1) * pulls
    result = chd.fit(FORMULA, data, "regression", family=family, small_sample=False)
    assert result.arm_means().params.to_numpy() == pytest.approx(np.mean(means, axis=1))
    assert result.bse.iloc[0] == pytest.approx(np.linalg.norm(influence) / N, rel=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", ["aipw", "lasso_aipw", "farrell", "rcal", "hdcbps"])
def test_log_linear_families_find_the_effect_in_any_units(data, method, family):
    truth = 500 * np.mean(np.exp(0.5 * data.x + 0.3 * data.z) * np.expm1(0.3 + 0.2 * data.x))
    result = chd.fit(FORMULA, data, method, family=family)
    assert abs(result.params.iloc[0] - truth) < 3 * result.bse.iloc[0] < truth
    tiny = chd.fit(FORMULA, data.assign(y=data.y / 1e9), method, family=family)
    assert 1e9 * tiny.params.iloc[0] == pytest.approx(result.params.iloc[0], rel=1e-4)


def test_zeros_are_poissons_and_not_gammas(data):
    zeros = data.assign(y=data.y * (data.z | data.d))
    assert follow(FORMULA, zeros, "aipw", family="gamma", match="positive").run.chosen["family"] == "poisson"
    assert follow(FORMULA, data.assign(y=data.x**3), "aipw", family="poisson", match="negative").method == "aipw"


@pytest.mark.parametrize("kind", ["risk", "odds"])
def test_ratios_in_groups_are_those_of_their_two_by_two_tables(data, kind, tmp_path):
    result = chd.fit("event ~ d | z", data, "aipw", small_sample=False)
    result.group_effects("z", ratio=kind).save(tmp_path / "groups")
    found = chd.load(tmp_path / "groups")
    tables = [sm.stats.Table2x2(pd.crosstab(own.d, own.event).to_numpy()[::-1, ::-1]) for _, own in data.groupby("z")]
    name = f"{kind}ratio"
    assert found.params.tolist() == pytest.approx([getattr(table, name) for table in tables])
    limits = np.array([getattr(table, f"{name}_confint")() for table in tables])
    assert found.conf_int().to_numpy() == pytest.approx(limits, rel=1e-3)
    variance = sum(getattr(table, f"log_{name}_se") ** 2 for table in tables)
    assert found.equality.statistic == pytest.approx(np.diff(np.log(found.params))[0] ** 2 / variance, rel=2e-3)


@pytest.mark.parametrize("method", ["auto", "dml", "causal_forest"])
def test_a_group_with_no_ratio_is_listed_with_the_reason(data, method):
    shifted = data.assign(y=data.y - 1000 * (1 - data.z) + 1000 * data.z, firm=np.arange(N) % 100)
    found = chd.fit(FORMULA, shifted, method, cluster="firm").group_effects("z", ratio="risk")
    assert np.isnan(found.params.iloc[0]) and "no risk ratio" in found.notes[0]
    assert 1 < found.conf_int().iloc[1, 0] < found.params.iloc[1]
