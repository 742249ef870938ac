import numpy as np
import pytest
from scipy.special import expit

import causalhd as chd
from causalhd.scores.heterogeneity import targeting
from tests import reference

SEEDS = 3


def assert_close(case, found):
    """Means over seeds, by the rule in the case's note."""
    for name, expected in case["expected"].items():
        ours, error = np.mean([row[name] for row in found]), case["expected"].get(f"{name}_se", {"mean": 0})["mean"]
        if "rmse" in name:
            assert ours < 1.1 * expected["mean"], name
        elif name.endswith("_se"):
            assert ours == pytest.approx(expected["mean"], rel=0.1), name
        else:
            assert ours == pytest.approx(expected["mean"], abs=max(3 * expected["sd"], error / 4)), name


def fitted(case, data, seed, **options):
    formula = reference.formula(case).replace("~ arm", "~ C(arm)")
    return chd.fit(formula, data, "causal_forest", published=True, num_trees=500, seed=seed, **options)


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


@pytest.mark.parametrize("name", ["grf_causal_narrow", "grf_causal_wide", "grf_cluster_missing_narrow"])
def test_binary_treatment(name):
    case, found = reference.case("sdr_forest", name), []
    data, whole, options = reference.data(case["data"]), reference.data(case["data"]), {}
    if "cluster" in case["roles"]:
        data["w"], data.loc[4::5, "x2"], options = 1 + data.x3.abs(), np.nan, {"cluster": "cluster", "weights": "w"}
    for seed in range(SEEDS):
        ate, att = (fitted(case, data, seed, estimand=estimand, **options) for estimand in ("ate", "att"))
        projection, prediction = ate.best_linear_projection(whole[["x1", "x2"]]), ate.get_prediction()
        found.append(
            {"ate": ate.params.d, "ate_se": ate.bse.d, "att": att.params.d, "att_se": att.bse.d}
            | {"blp_x1": projection.params.x1, "blp_x2": projection.params.x2, "blp_x2_se": projection.bse.x2}
            | {"cate_rmse": rmse(ate.predict(), 1 + whole.x2 / 2), "cate_mean_se": prediction.forest_se.mean()}
            | {"importance_x2": ate.variable_importance().x2}
        )
    assert_close(case, found)


@pytest.mark.parametrize(
    ("name", "effects", "truth"),
    [
        ("grf_continuous_narrow", ["ate"], 0.5),
        ("grf_iv_narrow", ["late"], 1),
        ("grf_arm_narrow", ["ate_1", "ate_2"], 1),
    ],
)
def test_other_treatments(name, effects, truth):
    case, found = reference.case("sdr_forest", name), []
    for seed in range(SEEDS):
        result = fitted(case, reference.data("narrow"), seed)
        errors = dict(zip((f"{effect}_se" for effect in effects), result.bse))
        found.append(dict(zip(effects, result.params)) | errors | {"cate_rmse": rmse(result.predict(), truth)})
    assert_close(case, found)
    if effects == ["late"]:  # grf's own form: the mean of the conditional effects on compliers
        assert result.scores().mean() == pytest.approx(case["expected"]["late"]["mean"], abs=result.bse.iloc[0] / 4)


def test_regression_and_quantile_forests():
    data, found = reference.data("narrow"), []
    controls = reference.columns("x1..x8")
    formula, mean = f"d_cont ~ {' + '.join(controls)}", 0.8 * data[controls] @ np.arange(1.0, 9) ** -2
    for seed in range(SEEDS):
        options = {"num_trees": 500, "seed": seed, "published": True}
        means = chd.regression_forest(formula, data, **options).get_prediction()
        q = chd.quantile_forest(formula, data, **options).predict()
        found.append(
            {"rmse": rmse(means.predicted_mean, mean), "mean_se": means.forest_se.mean()}
            | {f"rmse_q{k}": rmse(q[k / 100], mean + z) for k, z in ((10, -1.28155), (50, 0), (90, 1.28155))}
            | {"share_inside": data.d_cont.between(q[0.1], q[0.9]).mean()}
        )
    for name in ("grf_regression_narrow", "grf_quantile_narrow"):
        assert_close(reference.case("sdr_forest", name), found)


@pytest.mark.parametrize("name", ["forest_summaries", "forest_summaries_cluster_weights"])
def test_summaries_of_given_predictions(name):
    case, data = reference.case("sdr_forest", name), reference.data("narrow")
    expected, clustered = case["expected"], "cluster" in case["roles"]
    tau, e = 1 + 0.4 * data.x2 + 0.1 * data.x3, expit(0.6 * data.x1 + 0.15 * data.x2)
    data["w"] = 1 + data.x3.abs() * clustered
    options = {"tau_hat": tau, "d_hat": e, "y_hat": 1.5 * data.x1 + 0.4 * data.x2 + e * tau, "published": True}
    options |= {"cluster": "cluster", "weights": "w"} if clustered else {}
    tables = {
        estimand: chd.fit(reference.formula(case), data, "causal_forest", estimand=estimand, **options)
        for estimand in ("ate", "att", "atc", "overlap")
    }
    result = tables["ate"]
    tables |= {"blp": result.best_linear_projection("x1 + x2"), "calibration": result.calibration_test()}
    for key, table in tables.items():
        assert table.params.to_numpy() == pytest.approx(expected[key]["estimate"], rel=1e-8), key
        if not (clustered and key in ("att", "atc")):  # where part of grf's variance ignores the clusters
            loose = clustered and key in ("blp", "calibration")
            assert table.bse.to_numpy() == pytest.approx(expected[key]["std_error"], rel=0.02 if loose else 1e-8), key
    priority, areas = np.floor(4 * data.x2), [expected["autoc"], expected["qini"]]
    if clustered:  # grf's areas depend on the order of tied rows with unequal weights, so take its order
        order = np.argsort(-priority, kind="stable")
        ties = np.unique(-priority[order], return_inverse=True)[1]
        found = targeting(result.scores()[order].to_numpy(), data.w[order].to_numpy(), ties, np.empty(0))
        assert found == pytest.approx(areas, rel=1e-8)
    else:
        rate = result.rank_average_effect(priority)
        assert rate.params.to_numpy() == pytest.approx(areas, rel=1e-8)
        assert rate.curve.params.to_numpy() == pytest.approx(expected["toc"][:-1], rel=1e-8)
