import os
import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from causalhd import CausalError
from causalhd.datasets.generators.forests import DESIGNS
from tests import reference
from tests.refusals import follow

CONTROLS = "x1 + x2 + x3"


def fit(formula=f"y ~ d | {CONTROLS}", data=None, **options):
    data = reference.data("narrow") if data is None else data
    return chd.fit(formula, data, "causal_forest", **{"num_trees": 100} | options)


@cache
def varying(p=5, **options):
    """A fit, new rows, and the true effects there."""
    data = chd.datasets.simulate("forest_both", 2300, p)
    new = data[2000:].drop(columns=["y", "d"])
    return (
        fit("y ~ d | .", data[:2000], **{"num_trees": 400} | options),
        new,
        DESIGNS["forest_both"].effect(new.to_numpy()),
    )


def rmse(result, new, truth):
    return np.sqrt(np.mean((result.predict(new) - truth) ** 2))


def test_the_defaults_halve_the_error_among_many_controls():
    assert rmse(*varying(200, num_trees=200)) < 0.6 * rmse(*varying(200, num_trees=200, published=True))


def test_intervals_allow_for_the_bias_that_the_forests_own_error_misses():
    result, new, truth = varying(200, num_trees=200, published=True)
    found = result.get_prediction(new)
    limits = found.conf_int()
    assert np.mean(np.abs(found.predicted_mean - truth) < 1.96 * found.forest_se) < 0.6
    assert np.mean((limits[0] < truth) & (truth < limits[1])) > 0.85
    assert np.corrcoef(found.bias, found.predicted_mean - truth)[0, 1] > 0.7
    assert (found.summary_frame()["mean"] == result.predict(new)).all()


@pytest.mark.parametrize("variant", ["double_sample", "propensity"])
def test_wager_and_atheys_forests(variant):
    result, new, truth = varying(variant=variant)
    # Propensity trees cut on x1 alone, so they follow only part of the effect.
    assert rmse(result, new, truth) < {"double_sample": 0.35, "propensity": 0.85}[variant] * truth.std()
    limits = result.get_prediction(new).conf_int()
    assert np.mean((limits[0] < truth) & (truth < limits[1])) > 0.85


def test_heterogeneity_is_found_where_it_is_and_nowhere_else():
    result = varying()[0]
    assert result.calibration_test().pvalues.iloc[1] < 1e-6
    assert result.rank_average_effect().tvalues.min() > 4
    assert set(result.variable_importance().index[:2]) == {"x1", "x2"}
    both = result.rank_average_effect({"x1": "x1", "x5": "x5"})
    assert both.params["Qini x1 - x5"] == pytest.approx(both.params["Qini x1"] - both.params["Qini x5"])
    assert abs(both.tvalues["Qini x5"]) < 3 < both.tvalues["Qini x1 - x5"]
    flat = fit("y ~ d | .", chd.datasets.simulate("forest_confounding", 1000, 5))
    assert flat.calibration_test().pvalues.iloc[1] > 0.05
    assert flat.rank_average_effect().tvalues.abs().max() < 3


def test_the_half_sample_error_of_qini_is_that_of_its_influence_function():
    result = varying()[0]
    scores, rank = result.scores(), np.random.default_rng(0).permutation(2000) / 2000
    expected = ((scores - scores.mean()) * (rank - 0.5)).std() / np.sqrt(2000)
    assert result.rank_average_effect(rank).bse["Qini"] == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (f"y ~ d | {CONTROLS}", {"estimand": "att"}),
        (f"y ~ d | {CONTROLS}", {"estimand": "overlap"}),
        (f"y_iv ~ d_iv | {CONTROLS} | z", {}),
        (f"y_cont ~ d_cont | {CONTROLS}", {"estimand": "ate"}),
    ],
)
def test_a_projection_on_nothing_is_the_average(formula, options):
    result = fit(formula, **options)
    alone = result.best_linear_projection()
    assert alone.params.iloc[0] == pytest.approx(result.params.iloc[0])
    assert alone.bse.iloc[0] == pytest.approx(result.bse.iloc[0], rel=0.01)


def test_a_projection_codes_factors_against_their_first_level():
    data = reference.data("narrow")
    result = fit(f"y ~ d | {CONTROLS} + arm", data)
    means = result.scores().groupby(data.arm).mean()
    found = result.best_linear_projection("C(arm)").params
    assert list(found.index) == ["Intercept", "C(arm)[1]", "C(arm)[2]"]
    assert found.to_numpy() == pytest.approx([means[0], means[1] - means[0], means[2] - means[0]])


def test_the_average_slope_is_not_weighted_by_the_treatments_variance():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=3000)
    d = rng.standard_normal(3000) * (1 + 2 * x)
    data = pd.DataFrame({"y": 2 * x * d + rng.standard_normal(3000), "d": d, "x": x})
    for estimand, truth in ((None, 1), ("overlap", 1.8)):
        result = fit("y ~ d | x", data, estimand=estimand)
        assert abs(result.params.d - truth) < 3 * result.bse.d < 0.1
        assert "average slope" in result.notes[0]


def test_a_continuous_instrument():
    rng = np.random.default_rng(0)
    x, z, u, e = rng.standard_normal((4, 1500))
    data = pd.DataFrame({"x": x, "z": z + x, "d": z + x + u}).assign(y=lambda t: t.d + x**2 + u + e)
    result = fit("y ~ d | x | z", data)
    assert abs(result.params.d - 1) < 3 * result.bse.d < 0.15
    assert abs(result.predict().median() - 1) < 0.15


def test_a_missing_control_that_confounds_is_adjusted_for():
    rng = np.random.default_rng(0)
    gone = rng.random(2000) < 0.4
    d = rng.random(2000) < np.where(gone, 0.75, 0.3)
    x = np.where(gone, np.nan, rng.standard_normal(2000))
    result = fit("y ~ d | x", {"y": 3 * gone + d * (1 + gone) + rng.standard_normal(2000), "d": d, "x": x})
    assert result.nobs == 2000
    assert abs(result.params.d - 1.4) < 3 * result.bse.d
    assert result.predict({"x": [np.nan, 0.0]}).to_numpy() == pytest.approx([2, 1], abs=0.4)


def test_several_arms_have_a_column_each():
    result = fit(f"y_arm ~ C(arm) | {CONTROLS}")
    assert result.predict().mean().to_numpy() == pytest.approx([1, 2.5], abs=0.35)
    second = result.params.index[1]
    assert (result.get_prediction(effect=second).predicted_mean == result.predict()[second]).all()
    assert result.scores(effect=second).mean() == pytest.approx(result.params[second])


def test_equalized_clusters_are_weights_of_one_over_their_size():
    data = reference.data("narrow").assign(c=lambda t: np.sqrt(t.index).astype(int))
    data["w"] = 1 / data.groupby("c").c.transform("size")
    options = {"data": data, "cluster": "c", "published": True}
    equal, weighted = fit(equalize_cluster_weights=True, **options), fit(weights="w", **options)
    assert equal.params.d == pytest.approx(weighted.params.d, abs=0.3 * weighted.bse.d)
    assert abs(equal.params.d - fit(**options).params.d) > 1e-3


def test_a_known_propensity_is_d_hat():
    assert fit(propensity=0.5, top_up=False).params.d == pytest.approx(fit(d_hat=0.5, top_up=False).params.d, rel=1e-12)


def test_tuning_smooths_a_constant_effect_and_keeps_what_was_set():
    ratios = []
    for seed in range(7):  # out-of-bag error is noisy, and in one sample tuning may go either way
        data = chd.datasets.simulate("forest_confounding", 500, 4, seed=seed)
        plain, tuned = (fit("y ~ d | .", data, tune=tune, alpha=0.1) for tune in (False, True))
        ratios.append(tuned.predict().std() / plain.predict().std())
    assert np.exp(np.log(ratios).mean()) < 0.7
    assert tuned.details["settings"]["alpha"] == 0.1


def test_threads_change_no_bit():
    data = chd.datasets.simulate("forest_both", 3000, 3)
    one, two = (fit("y ~ d | .", data, num_trees=400, n_jobs=k).get_prediction(n_jobs=k) for k in (1, 2))
    pd.testing.assert_frame_equal(one.summary_frame(), two.summary_frame(), check_exact=True)


def test_a_saved_forest_predicts_in_another_process():
    result, new, _ = varying()
    script = (
        "import pickle, sys; r, new = pickle.load(sys.stdin.buffer); pickle.dump(r.predict(new), sys.stdout.buffer)"
    )
    paths = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((result, new)), capture_output=True, env=paths
    )
    assert (pickle.loads(done.stdout) == result.predict(new)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_trees": 4}, "No tree can predict"),
        ({"num_trees": 10**10}, "would take.*num_trees="),
        ({"sample_fraction": 0.7}, "at most 0.5"),
        ({"sample_fraction": 0.001}, "Raise sample_fraction="),
        ({"honesty": False, "prune": False}, "for honest trees"),
        ({"z_hat": 0.5}, "has none"),
        ({"d_hat": 1.0}, "between 0 and 1"),
        ({"d_hat": 0.5, "propensity": 0.5}, "one only"),
        ({"y_hat": ["a"] * 600}, "finite numbers"),
        ({"tau_hat": "x4", "tune": True}, "no forest"),
        ({"equalize_cluster_weights": True}, "needs cluster="),
        ({"variant": "propensity", "tune": True}, "centred forest"),
        ({"clip": 0.1, "estimand": "overlap"}, "has none"),
        ({"formula": "y_cont ~ d_cont | x1", "variant": "propensity"}, "binary treatment"),
        ({"formula": "y_cont ~ d_cont | x1", "estimand": "att"}, "does not estimate"),
        ({"formula": "y_iv ~ d_iv | x1 | z + x2"}, "one instrument"),
        ({"formula": "y_arm ~ C(arm) | x1", "d_hat": 0.3}, "several arms"),
    ],
)
def test_refused_fits(options, message):
    with pytest.raises(CausalError, match=message):
        fit(**options)


@pytest.mark.parametrize(
    ("options", "verb", "message"),
    [
        ({"group_size": 1}, lambda r: r.get_prediction(), "group_size=2"),
        ({"num_trees": 40}, lambda r: r.get_prediction(), "too few trees"),
        ({}, lambda r: r.get_prediction(effect="e"), "no effect 'e'"),
        ({}, lambda r: r.rank_average_effect(r.predict()), "Out-of-bag"),
        ({}, lambda r: r.rank_average_effect(np.ones(600)), "must differ"),
        ({}, lambda r: r.rank_average_effect("x1", q=[2]), "q="),
        ({}, lambda r: r.best_linear_projection("x9"), "no column 'x9'"),
        ({}, lambda r: r.best_linear_projection("x1 + I(2 * x1)"), "collinear"),
        ({}, lambda r: r.best_linear_projection(pd.Series(np.full(600, np.nan))), "missing"),
        ({}, lambda r: r.best_linear_projection(np.ones(5)), "600 rows"),
        ({"estimand": "att"}, lambda r: r.scores(), "whole population"),
        ({"tau_hat": "x4"}, lambda r: r.variable_importance(), "No forest"),
        ({"formula": "y ~ d"}, lambda r: r.calibration_test(), "same predicted"),
        ({"formula": "y ~ d | x1 | I(x8 > 0)"}, lambda r: r.best_linear_projection(), "too weak"),
    ],
)
def test_refused_verbs(options, verb, message):
    result = fit(**options)
    with pytest.raises(CausalError, match=message):
        verb(result)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ d | x1", {"z_hat": 0.5}),
        ("y ~ d | x1", {"d_hat": 1.0}),
        ("y ~ d | x1", {"d_hat": 0.5, "propensity": 0.5}),
        ("y ~ d | x1", {"y_hat": ["a"] * 600}),
        ("y ~ d | x1", {"tau_hat": "x4", "tune": True}),
        ("y ~ d | x1", {"equalize_cluster_weights": True}),
        ("y ~ d | x1", {"variant": "propensity", "tune": True}),
        ("y ~ d | x1", {"clip": 0.1, "estimand": "overlap"}),
        ("y_cont ~ d_cont | x1", {"variant": "propensity"}),
        ("y_iv ~ d_iv | x1 | z + x2", {}),
        ("y_arm ~ C(arm) | x1", {"d_hat": 0.3}),
        ("y_arm ~ C(arm) | x1", {"tau_hat": "x4"}),
        ("y_arm ~ C(arm) | x1", {"estimand": "coefficient"}),
    ],
)
def test_a_refused_fit_ends_with_one_that_works(formula, options):
    assert follow(formula, reference.data("narrow"), "causal_forest", num_trees=100, **options).nobs == 600
