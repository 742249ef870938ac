"""Near-collinear controls, wild values, skew and factors. The true effect is 1 throughout."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalhd as chd
from causalhd.learners.prepared import winsorised_design
from causalhd.registry import REGISTRY
from tests.contract.cases import assert_same, cross_section, once, two_arms
from tests.refusals import follow

SELECTING = [name for name in chd.methods().index if REGISTRY[name].selects and name != "lasso_iv"] + ["causal_forest"]


def confounded_by(hidden, rng, idle=0, **controls):
    n = len(hidden)
    d = 1 * (rng.random(n) < expit(hidden - hidden.mean()))
    return (
        pd.DataFrame(rng.normal(size=(n, idle)))
        .add_prefix("x")
        .assign(**controls, d=d, y=d + 1.5 * hidden + rng.normal(size=n))
    )


def fitted(method, formula, data):
    return chd.fit(formula, data, method, **({"num_trees": 100} if method == "causal_forest" else {}))


def assert_right(result):
    assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0] < 0.55


def year(rng, idle):
    t = rng.integers(2000, 2021, 1000)
    return "y ~ d | . + I(t**2)", confounded_by(((t - 2010) / 6) ** 2, rng, idle, t=t)


def readings(rng, idle):
    a, change = rng.normal(size=(2, 1000))
    return "y ~ d | .", confounded_by(change, rng, idle, a=a, b=a + 0.045 * change)


def total(rng, idle):
    a, b, c, rest = rng.normal(size=(4, 1000))
    return "y ~ d | .", confounded_by(rest, rng, idle, a=a, b=b, c=c, total=a + b + c + 0.05 * rest)


def codes(rng, idle, count=3, code=999):
    x = rng.normal(size=1000)
    return "y ~ d | .", confounded_by(x, rng, idle, x=np.where(np.arange(1000) < count, code, x))


def coded_curve(rng, idle):
    x = rng.normal(size=1000)
    return "y ~ d | . + I(x**2)", confounded_by(x * x / 2, rng, idle, x=np.where(np.arange(1000) < 3, -99, x))


def skewed(rng, idle):
    level = rng.normal(size=1000)
    return "y ~ d | .", confounded_by(np.tanh(level), rng, idle, income=np.exp(level))


@pytest.mark.parametrize("method", SELECTING)
@pytest.mark.parametrize("idle", [2, 200])
@pytest.mark.parametrize("make", [year, readings, total, codes, coded_curve, skewed, partial(codes, count=8, code=-9)])
def test_methods_that_select(method, idle, make):
    assert_right(fitted(method, *make(np.random.default_rng(3), idle)))


@pytest.mark.parametrize("method", ["double_selection", "lasso_aipw"])
def test_two_readings_among_more_controls_than_rows(method):
    assert_right(fitted(method, *readings(np.random.default_rng(0), 1100)))


@once(two_arms)
def test_a_calendar_year_is_as_good_as_a_centred_one(case):
    if case.name in ("matching", "ips"):  # they compare distances between the columns, and not their span
        return
    rng = np.random.default_rng(0)
    t = rng.integers(-5, 6, 1000)
    data = confounded_by((t / 3.5) ** 3 - t / 3, rng, t=t + 2015)
    assert_right(fitted(case.name, "y ~ d | t + I(t**2) + I(t**3)", data))


@pytest.mark.parametrize(("terms", "origin"), [("I(t**2) + I(t**3) + I(t**4)", 2015), ("I(t**2)", 1_700_000)])
@pytest.mark.parametrize("method", ["regression", "aipw"])
def test_no_real_column_is_lost_to_rounding(method, terms, origin):
    rng = np.random.default_rng(0)
    t = rng.integers(-8, 9, 1000)
    data = confounded_by((t / 7) ** 4, rng, t=t)
    centred, calendar = (chd.fit(f"y ~ d | t + {terms}", data.assign(t=t + zero), method) for zero in (0, origin))
    assert_same(calendar, centred, within=1e-3)


def test_wild_values_with_fixed_effects():
    rng = np.random.default_rng(0)
    formula, data = codes(rng, 0)
    result = chd.fit(formula, data.assign(c=rng.integers(20, size=1000)), absorb="c")
    assert_right(result)
    assert any(f"x > {data.x[3:].max():.6g} in 3 rows" in note for note in result.notes)


@pytest.mark.parametrize(
    "options", [{"method": "regression"}, {"method": "aipw"}, {"method": "lasso_aipw", "published": True}]
)
def test_the_formula_as_written_names_wild_values(options):
    result = chd.fit(*codes(np.random.default_rng(0), 0), **options)
    assert any("in 3 rows. They are fitted as they stand" in note for note in result.notes)


def test_a_long_tail_on_the_line_is_left_alone():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1.5, 1000)
    data = pd.DataFrame({"x": x, "d": rng.integers(0, 2, 1000)})
    result = chd.fit("y ~ d | x", data.assign(y=data.d + x + rng.normal(size=1000)), "double_selection")
    assert not any("far from the rest" in note for note in result.notes)
    assert result.bse.iloc[0] < 0.07


def units_and_periods(periods, units):
    rng, data = np.random.default_rng(1), pd.DataFrame({"u": np.repeat(np.arange(units), periods)})
    level = rng.normal(size=units)[data.u]
    data = data.assign(t=np.tile(np.arange(periods), units), d=level + 0.15 * rng.normal(size=len(data)))
    return data.assign(
        y=-0.6 * data.d + level + 0.3 * rng.normal(size=units)[data.u] + 0.1 * rng.normal(size=len(data))
    )


@pytest.mark.parametrize("method", ["auto", "double_selection", "partialling_out", "debiased_lasso", "dml"])
def test_a_factor_that_matters_enters_whole(method):
    data = units_and_periods(7, 48)
    result = chd.fit("y ~ d | C(u) + C(t)", data, method, cluster="u")
    absorbed = chd.fit("y ~ d", data, absorb="u + t", cluster="u")
    assert abs(result.params.iloc[0] - absorbed.params.iloc[0]) < absorbed.bse.iloc[0]


def test_one_that_cannot_is_absorbed():
    result = follow("y ~ d | C(u)", units_and_periods(2, 150), "double_selection", match="too many levels")
    assert abs(result.params.iloc[0] + 0.6) < 3 * result.bse.iloc[0]


def test_auto_does_not_overfit_controls_of_clusters():
    def draw(seed):
        rng = np.random.default_rng(seed)
        c, x = np.repeat(np.arange(30), 40), rng.normal(size=(30, 8))
        index = x[:, :4].sum(axis=1) / 2
        data = pd.DataFrame(x[c]).add_prefix("x").assign(c=c, d=1 * (rng.random(30) < expit(index))[c])
        data["y"] = (index + rng.normal(size=30))[c] + rng.normal(size=1200)
        data.attrs = {"formula": "y ~ d | .", "truth": 0, "options": {"cluster": "c"}}
        return data

    table = chd.monte_carlo(draw, ["auto", "lasso_aipw"], replications=30)
    assert table.rmse["auto"] < 1.1 * table.rmse["lasso_aipw"]


@pytest.mark.parametrize("make", [codes, coded_curve, partial(codes, count=8, code=-9), partial(codes, count=40)])
def test_sparse_sdr_reins_in_wild_values(make, tmp_path):
    formula, data = make(np.random.default_rng(3), 20)
    result = fitted("sparse_sdr", formula, data)
    assert_right(result)
    assert any("is winsorised" in note for note in result.notes)
    # New rows are winsorised as the fit's own were.
    tamed = winsorised_design(result.design)
    assert result.estimate.predict.tame(result.design.x) == pytest.approx(tamed.x)
    assert np.abs(result.predict(data) - 1).median() < 0.3
    assert result.indices().abs().max(axis=None) < 10
    result.save(tmp_path / "fit")
    assert chd.load(tmp_path / "fit").predict(data).equals(result.predict(data))


@pytest.mark.parametrize("instrument", [False, True])
def test_dml_counts_the_rows_bounded_in_any_split(instrument):
    data, formula, _ = cross_section("binary", instrument)

    def bounded(repeats):
        notes = chd.fit(formula, data, "dml", clip=0.3, repeats=repeats).notes
        return [int(note.split()[5]) for note in notes if note.startswith("The propensity was bounded")]

    assert len(bounded(5)) == 1
    assert [0] < bounded(1) < bounded(5)


def test_long_tails_that_matter_by_their_difference_stay():
    rng = np.random.default_rng(0)
    others, own = rng.lognormal(2, 1, 800), rng.uniform(0, 10, 800)
    data = {"others": others, "family": others + own, "d": rng.random(800) < 0.2 + own / 20}
    result = chd.fit("y ~ d | others + family", data | {"y": own + rng.normal(size=800)}, "lasso_aipw")
    assert not any("winsorised" in note for note in result.notes)
    assert abs(result.params.d) < 3 * result.bse.d < 0.3


def test_a_rare_treatment_whose_chance_bends_as_the_outcome_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 20_000))
    chance = 1 / (1 + np.exp(2.5 - x[0] - x[1]))
    data = {"a": x[0], "b": x[1], "d": rng.random(20_000) < chance, "y": np.exp(x.sum(0) / 2) + rng.normal(size=20_000)}
    linear, ours = (chd.fit("y ~ d | a + b", data, method) for method in ("ols", "double_selection"))
    assert abs(ours.tvalues.d) < 3 < 6 < linear.tvalues.d


@pytest.mark.parametrize("wild", [1e7, 999_999_999, -1e12])
@pytest.mark.parametrize("method", ["auto", "lasso_aipw", "double_selection"])
def test_one_huge_value_does_not_make_a_control_look_two_valued(method, wild):
    data = chd.datasets.simulate("A", 1000, 5)
    clean = chd.fit("y ~ d | .", data, method)
    data.loc[7, "x1"] = wild
    assert chd.fit("y ~ d | .", data, method).params.iloc[0] == pytest.approx(
        clean.params.iloc[0], abs=clean.bse.iloc[0] / 3
    )
