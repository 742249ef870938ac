import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalhd as chd
from causalhd import CausalError
from causalhd.estimators.rd.local import Side
from tests import reference

FIXED = {"h": 0.3, "b": 0.5}


def fit(formula="y ~ d", data=None, **options):
    return chd.fit(formula, reference.data("rd") if data is None else data, "rd", **{"running": "r"} | options)


def headline(result):
    return result.params.iloc[0], result.bse.iloc[0]


@pytest.mark.parametrize("name", ["rd_sharp_fixed", "rd_sharp_auto", "rd_fuzzy_controls", "rd_lasso"])
def test_matches_rdrobust(name):
    case = reference.case("designs", name)
    result = fit(reference.formula(case), **{k: v for k, v in case["settings"].items() if k in ("h", "b", "select")})
    ours = result.details | dict(zip(("estimate", "std_error"), headline(result)))
    for key, value in case["expected"].items():
        assert ours[key] == (value if key == "selected" else pytest.approx(value))


@pytest.mark.parametrize(
    ("formula", "running", "expected"),
    [
        ("score ~ democrat", "demvoteshare", (46.107, 1.474)),
        ("score ~ lagdemocrat", "lagdemvoteshare", (18.437, 2.036)),
        ("score ~ democrat", "lagdemvoteshare", (44.468, 3.713)),
    ],
)
def test_elections(formula, running, expected):
    result = fit(formula, chd.datasets.load("elections"), running=running, cutoff=0.5)
    assert headline(result) == pytest.approx(expected, abs=5e-4)
    assert any("mass points" in note for note in result.notes)


def test_more_cases_from_rdrobust():
    """The figures are those of rdrobust 2.1.1."""
    data = reference.data("rd")
    assert headline(fit(data=data.assign(r=np.floor(data.r * 20) / 20 + 0.025))) == pytest.approx(
        (0.89628822, 0.30889785)
    )
    one_sided = data.assign(taken=data.d_fuzzy * data.d)
    assert headline(fit("y_fuzzy ~ taken", one_sided)) == pytest.approx((1.12171659, 0.37490814))
    jumps = fit("y ~ d | x2 + x1", **FIXED).control_jumps()
    assert (jumps.params.x1, jumps.bse.x1) == pytest.approx((0.22493648, 0.21934593))
    # It treats the sides as independent, and its small-sample factor is about 1% larger.
    by_side = fit(data=data.assign(c=2 * data.cluster + (data.r >= 0)), cluster="c", **FIXED)
    assert by_side.bse.iloc[0] == pytest.approx(0.29954672, rel=0.015)


def test_clusters_with_equal_bandwidths_are_the_sandwich_of_local_quadratics():
    data = reference.data("rd").assign(c=lambda t: t.cluster % 12)
    near = data[data.r.abs() < 0.4]
    root = np.sqrt(1 - near.r.abs().to_numpy() / 0.4)
    x = np.column_stack([near.r**k * part for part in (near.d, 1) for k in range(3)]) * root[:, None]
    y, groups = near.y.to_numpy() * root, [(near.c == c).to_numpy() for c in range(12)]
    coef, weights = np.linalg.lstsq(x, y)[0], np.linalg.pinv(x)[0]
    sandwich = 12 / 11 * sum((weights * (y - x @ coef))[rows].sum() ** 2 for rows in groups)
    jackknife = sum((np.linalg.lstsq(x[~rows], y[~rows])[0][0] - coef[0]) ** 2 for rows in groups)
    for small_sample, variance in ((False, sandwich), (True, 11 / 12 * jackknife)):
        result = fit(data=data, h=0.4, cluster="c", small_sample=small_sample)
        assert (*headline(result), result.df_resid) == pytest.approx((coef[0], np.sqrt(variance), 11))


@pytest.mark.parametrize("strength", [0.02, 0.1])
def test_the_weak_set_holds_the_values_that_a_sharp_test_accepts(strength):
    data = chd.datasets.simulate("discontinuity", p=1, first_stage=strength)
    result = fit(data=data, **FIXED)
    assert "first stage is weak" in result.summary().as_text()
    pieces = result.estimate.weak.accepted(1.959964)
    for effect in [-50, -3, -1, 0, 1, 2, 5, 50]:
        sharp = fit(data=data.assign(y=data.y - effect * data.d, d=data.r >= 0), **FIXED)
        assert (sharp.pvalues.iloc[0] >= 0.05) == any(low <= effect <= high for low, high in pieces)
        assert result.t_test(f"d = {effect}").pvalue == pytest.approx(sharp.pvalues.iloc[0])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([-1, 1]))
def test_weights_and_neighbours_follow_their_definitions(seed, order, sign):
    rng = np.random.default_rng(seed)
    distance, u = np.sort(rng.integers(1, 40, 30)) / 8, rng.standard_normal(30)
    side = Side(np.arange(30), sign * distance, distance, u[None], np.empty((0, 30)), None, np.zeros(1), np.ones(30))
    coef = np.polynomial.polynomial.polyfit(side.x, u, order, w=np.sqrt(1 - distance / 6))
    assert [side.weights(order, power, 6.0) @ u for power in range(order + 1)] == pytest.approx(coef, abs=1e-8)
    for i, residual in enumerate(side.noise(u, order, 6.0)):
        gaps = np.delete(np.abs(distance - distance[i]), i)
        near = np.delete(u, i)[gaps <= np.sort(gaps)[2]]
        assert residual == pytest.approx(np.sqrt(len(near) / (len(near) + 1)) * (u[i] - near.mean()))


def test_direction_and_units_of_the_running_variable():
    data = reference.data("rd").query("r != 0")
    expected = headline(fit(data=data))
    assert headline(fit(data=data.assign(r=50 - 1e3 * data.r), cutoff=50)) == pytest.approx(expected)
    assert headline(fit(data=data.assign(d=1 - data.d))) == pytest.approx((-expected[0], expected[1]))


def test_rows_at_the_cutoff_join_the_side_of_their_treatment():
    data = reference.data("rd").assign(r=lambda t: np.ceil(t.r * 20), d=lambda t: t.r > 0)
    result = fit(data=data, h=7.5)
    assert not result.details["fuzzy"]
    assert headline(result) == pytest.approx(headline(fit(data=data.assign(r=-data.r), h=7.5)))
    assert result.details["n_left"] == data.r.between(-7, 0).sum()


def test_what_a_plot_needs():
    data, result = reference.data("rd"), fit(**FIXED)
    right = data[data.r.between(0, 0.3)]
    line = np.polynomial.polynomial.polyfit(right.r, right.y, 1, w=np.sqrt(1 - right.r / 0.3))
    assert result.local_lines().loc["right"].to_numpy() == pytest.approx(line)
    assert (result.cutoff, result.bandwidth) == (0, 0.3)
    pd.testing.assert_series_equal(result.points.running, data.r, check_names=False)


def test_controls_kept_redundant_or_jumping():
    data = reference.data("rd").assign(again=lambda t: 2 * t.r, after=lambda t: t.x9 + 3 * t.d)
    assert headline(fit("y ~ d | x1 + again", data)) == pytest.approx(headline(fit("y ~ d | x1", data)))
    assert "x40" in fit("y ~ d | x1 + x2 + x41", keep="x40", select=True).details["selected"]
    assert any("jump at the cutoff: after" in note for note in fit("y ~ d | x1 + after", data).notes)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"cutoff": 2}, "cutoff=2 is outside the data.*switches between"),
        ({}, {"cutoff": 0.2}, "Nothing changes at cutoff=0.2"),
        ({}, {"h": 0.001}, "Too few values.*within b=0.001"),
        ({}, {"b": 0.3}, "b= needs h="),
        ({}, {"cluster": "d_fuzzy"}, "lies in 2 clusters"),
        ({}, {"formula": "y ~ d | . - d_fuzzy - y_fuzzy", "select": False, "h": 0.05}, "too many"),
        ({"r": lambda t: np.floor(5 * t.r)}, {}, "takes 5 values below"),
        ({"r": lambda t: t.r.mask(t.index == 0, np.inf)}, {}, "infinite in 1 row"),
        ({"r": lambda t: t.r.astype(str)}, {}, "'r' is text"),
        ({"y": lambda t: t.r > 0.9}, {}, "does not vary near the cutoff"),
        ({"y": lambda t: t.r > 0.9}, {"h": 0.3}, "needs 5 events"),
        ({"y": lambda t: t.x1 + t.x2}, {"formula": "y ~ d | x1 + x2", "h": 0.3}, "left unexplained"),
        ({"d": lambda t: t.r.abs() > 0.6}, {"h": 0.3}, "'d' does not jump"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(CausalError, match=message):
        fit(data=reference.data("rd").assign(**change), **options)


def test_errors_allow_for_many_controls_in_a_small_window():
    def ratios(small_sample):
        draw = {"method": "rd", "select": False, "h": 0.3, "small_sample": small_sample}
        return chd.monte_carlo("discontinuity", {"rd": draw}, n=400, p=40, replications=150, n_jobs=1).iloc[0]

    plain, default = ratios(False), ratios(True)
    assert plain.std_error < 0.8 * plain.sd
    assert default.std_error == pytest.approx(default.sd, rel=0.15)


def test_a_control_that_is_constant_near_the_cutoff_changes_nothing():
    rng = np.random.default_rng(0)
    r = rng.uniform(-1, 1, 800)
    data = {"r": r, "d": 1 * (r > 0), "far": 1 * (r > 0.95), "y": r + (r > 0) + rng.standard_normal(800)}
    result, bare = (chd.fit(formula, data, "rd", running="r", h=0.4) for formula in ("y ~ d | far", "y ~ d"))
    assert result.conf_int().to_numpy() == pytest.approx(bare.conf_int().to_numpy())
    assert result.control_jumps().params.empty
    assert "Jumps in the controls" in repr(result.control_jumps())
