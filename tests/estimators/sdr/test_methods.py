import pickle
import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.linalg import subspace_angles

import causalhd as chd
from tests.contract.cases import assert_same

METHODS = ["joint_sdr", "mave_sdr", "sparse_sdr"]
FORMULA = "y ~ d | ."
every = pytest.mark.parametrize("method", METHODS)


def draw(design="index", n=500, p=6, **features):
    return chd.datasets.simulate(design, n, p, seed=1, **features)


@cache
def large(method):
    data = draw(n=3000, p=8)
    return data, chd.fit(FORMULA, data, method)


def test_the_designs_state_their_true_effects():
    data = draw(n=400_000)
    untreated, treated = (1 + (data.x5 - data.x6) / 2).groupby(data.d).mean()
    assert [treated, untreated] == pytest.approx([data.attrs["truth"][name] for name in ("att", "atc")], abs=0.004)


@every
@pytest.mark.parametrize("estimand", ["ate", "att", "atc"])
def test_it_is_right_where_a_linear_method_is_wrong(method, estimand):
    data = draw("even", 1500, 8)
    result, linear = (chd.fit(FORMULA, data, name, estimand=estimand) for name in (method, "lasso_aipw"))
    assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0] < 0.4
    assert linear.conf_int().iloc[0, 0] > 1.3


@every
def test_directions_span_the_truth_on_the_original_scale(method):
    data = draw(n=3000, p=8)
    directions = chd.fit(FORMULA, data.assign(x1=data.x1 / 2), method).details["directions"]
    found = next(iter(directions.values())).reindex(data.columns[2:], fill_value=0)
    truth = np.array([[2, 1, 1, 0, 0, 0, 0, 0], [0, 0, 0, 0, 1, -1, 0, 0]]).T
    assert found.shape[1] == 2
    assert np.sin(subspace_angles(found.to_numpy(), truth).max()) < 0.2
    assert np.linalg.norm(found, axis=0) == pytest.approx(1)
    assert (found.max() == found.abs().max()).all()


@every
def test_conditional_effects_follow_the_truth_in_and_out_of_sample(method):
    data, result = large(method)
    new = chd.datasets.simulate("index", 500, 8, seed=2)
    for rows, found in ((data, result.predict()), (new, pickle.loads(pickle.dumps(result)).predict(new))):
        truth = 1 + (rows.x5 - rows.x6) / 2
        assert (found - truth).abs().median() < 0.2
    assert result.predict(new.assign(x2=new.x2.mask(new.index == 3))).isna().tolist() == list(new.index == 3)


@every
def test_indices_are_the_directions_applied_to_the_callers_rows(method):
    data = draw().set_axis(range(900, 400, -1))
    data.loc[700, "y"] = np.nan
    result = chd.fit(FORMULA, data, method)
    indices, first = result.indices(), next(iter(result.details["directions"].values()))[1]
    assert indices.index.equals(data.index)
    assert indices.loc[700].isna().all()
    assert indices.iloc[:, 0].corr(data[first.index] @ first) == pytest.approx(1)
    assert f"{first.abs().idxmax()} " in next(note for note in result.notes if note.startswith("Indices"))


def test_the_plot_shows_the_chosen_index():
    result, ax = chd.fit(FORMULA, draw(), "mave_sdr"), Figure().subplots()
    result.plot("index", ax=ax, by="propensity 1")
    assert np.isin(ax.lines[0].get_xdata(), result.indices()["propensity 1"]).all()
    with pytest.raises(chd.CausalError, match=r"no index 'x1'.*'control 1'"):
        result.plot("index", by="x1")


@every
@pytest.mark.parametrize("binary", [False, True])
def test_signs_and_labels_change_nothing(method, binary):
    data = draw(n=701, p=9, columns="mixed")
    data = data.assign(y=(data.y > 1) * 1) if binary else data
    mirrored = data.assign(y=1 - data.y, d=1 - data.d, x1=-data.x1, x4=1 - data.x4)
    assert_same(chd.fit(FORMULA, mirrored, method, seed=5), chd.fit(FORMULA, data, method))


@pytest.mark.parametrize("p", [600, 2100])
def test_selection_finds_columns_with_no_linear_trace(p):
    result = chd.fit(FORMULA, draw("even", 500, p), "sparse_sdr", keep="x77")
    assert {"x1", "x2", "x3", "x5", "x6", "x77"} <= set(result.details["selected"])
    assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0] < 0.7


def test_selecting_nothing_is_an_answer():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.standard_normal(100), "d": [0, 1] * 50, "x": [0, 0, 1, 1] * 25})
    data["y"] -= data.groupby(["d", "x"]).y.transform("mean") - data.d
    result = chd.fit(FORMULA, data, "sparse_sdr")
    assert result.details["selected"] == []
    assert result.params.iloc[0] == pytest.approx(1)
    assert result.indices().shape == (100, 0)
    assert "index" not in result.plot_kinds()


@every
def test_options_take_effect(method):
    data = draw()
    default = chd.fit(FORMULA, data, method)
    fixed = chd.fit(FORMULA, data, method, dim=1, bandwidth=0.8)
    assert set(fixed.details["dimension"].values()) == {1}
    assert set(fixed.details["bandwidth"].values()) == {0.8}
    assert any("max_dim=" in note for note in chd.fit(FORMULA, data, method, max_dim=1).notes)
    for options in ({"folds": 3}, {"clip": 0.4}):
        other = chd.fit(FORMULA, data, method, **options)
        assert 0 < abs(other.params.iloc[0] - default.params.iloc[0]) < 3 * other.bse.iloc[0]


@every
def test_a_known_propensity_is_used(method):
    data = draw("even")
    u = (data.x1 + data.x2 + data.x3) / np.sqrt(5.5)
    data["e"] = 0.15 + 0.7 / (1 + np.exp(1 - u**2))
    result = chd.fit(FORMULA, data, method, propensity="e")
    assert result.details["propensity"].to_numpy() == pytest.approx(data.e)
    assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0]


@pytest.mark.parametrize("method", METHODS[:2])
def test_the_published_estimator_averages_the_conditional_effects(method):
    data = draw()
    result = chd.fit(FORMULA, data, method, published=True, draws=40)
    assert result.params.iloc[0] == pytest.approx(result.predict().mean())
    assert 0.6 < result.bse.iloc[0] / chd.fit(FORMULA, data, method).bse.iloc[0] < 1.7
    assert "bootstrap" in result.summary().as_text()
    treated = chd.fit(FORMULA, data, method, estimand="att", published=True, draws=20)
    assert treated.arm_means().params.iloc[1] == pytest.approx(data.y[data.d == 1].mean())


def test_the_bootstrap_resamples_whole_clusters():
    data = draw(n=300)
    copied = pd.concat([data.assign(c=data.index)] * 4)
    single, clustered = (
        chd.fit(FORMULA, rows, "mave_sdr", published=True, draws=60, dim=2, bandwidth=0.6, **options).bse.iloc[0]
        for rows, options in ((data, {}), (copied, {"cluster": "c"}))
    )
    assert clustered == pytest.approx(single, rel=0.3)  # resampling rows would halve it


def test_memory_is_linear_in_the_rows():
    data = draw(n=12_000)
    chd.fit(FORMULA, draw(), "sparse_sdr")
    tracemalloc.start()
    result = chd.fit(FORMULA, data, "sparse_sdr", n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 400 * len(data)
    assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0] < 0.08


@pytest.mark.parametrize(
    ("method", "sizes", "options", "message"),
    [
        ("joint_sdr", (200, 30), {}, "30 controls are too many.*sparse_sdr"),
        ("mave_sdr", (200, 30), {}, "30 controls are too many.*sparse_sdr"),
        ("sparse_sdr", (200, 30), {"keep": " + ".join(f"x{j}" for j in range(1, 30))}, "fewer keep="),
        ("sparse_sdr", (55, 6), {}, "needs 30 rows in each arm"),
        ("sparse_sdr", (90, 6), {"folds": 2}, "outside one fold"),
        ("mave_sdr", (200, 6), {"dim": 6}, "at most 5"),
        ("mave_sdr", (200, 6), {"dim": 3, "max_dim": 2}, "above max_dim"),
        ("mave_sdr", (200, 6), {"draws": 50}, "draws= does not apply"),
        ("mave_sdr", (200, 6), {"published": True, "draws": 2}, "at least 20"),
        ("mave_sdr", (200, 6), {"published": True, "clip": 0.1}, "clip= does not apply"),
        ("joint_sdr", (200, 6), {"published": True, "folds": 2}, "folds= does not apply"),
        ("joint_sdr", (200, 6), {"published": True, "propensity": 0.5}, "propensity= does not apply"),
    ],
)
def test_refusals(method, sizes, options, message):
    with pytest.raises(chd.CausalError, match=message):
        chd.fit(FORMULA, draw("index", *sizes), method, **options)
