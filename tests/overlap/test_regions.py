"""Regions that an arm lacks are refused by name; ordinary tails are not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import causalhd as chd
from tests.refusals import follow


def with_hole(region, n=3000, idle=2, seed=0):
    """The effect is 1 outside the region, where nobody is treated."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, idle))).add_prefix("x")
    data = data.assign(age=rng.integers(20, 80, n), nodes=(rng.random(n) > 0.45) * (1 + rng.poisson(4, n)))
    data["site"] = rng.integers(0, 60, n).astype(str).astype(object) + "s"
    inside = data.eval(region).to_numpy()
    data["d"] = (rng.random(n) < expit(data.x0 / 2 - 0.7)) * ~inside * 1
    return data.assign(y=data.d + data.x0 + 2 * inside + rng.normal(size=n)), inside


@pytest.mark.parametrize(
    ("region", "named"),
    [
        ("nodes == 0", "nodes = 0"),
        ("age >= 70", "age >= 70"),
        ("40 <= age <= 49", "age >= 40 and age <= 49"),
        ("age <= 39 and nodes == 0", "age <= 39 and nodes = 0"),
    ],
)
@pytest.mark.parametrize("idle", [2, 150])
def test_a_region_is_named_and_left_out(region, named, idle):
    data, inside = with_hole(region, idle=idle)
    result = follow("y ~ d | . - site", data, "lasso_aipw", match=f"Where {named} there are {inside.sum():,} rows")
    assert result.params.equals(chd.fit("y ~ d | . - site", data[~inside], "lasso_aipw").params)
    assert "the population that trimming leaves" in result.notes[0]
    assert any(named in note for note in result.notes)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(-0.2, 0.6), st.sampled_from("<>"), st.floats(-0.3, 0.3))
def test_any_large_quadrant_is_found(seed, first, side, second):
    data, inside = with_hole(f"x0 < {first} and x1 {side} {second}", seed=seed)
    result = chd.fit("y ~ d | . - site", data, "aipw", trim="auto")
    left_out = result.weights.isna().to_numpy()
    assert (left_out & inside).sum() > 0.97 * inside.sum()
    assert (left_out & ~inside).sum() < 0.05 * inside.sum()


def test_two_regions_and_a_miscoded_row():
    data, inside = with_hole("age >= 70 or nodes == 0", n=20_000)
    data.loc[(data.nodes == 0).idxmax(), "d"] = 1
    assert chd.fit("y ~ d | age + nodes + x0", data, "aipw", trim="auto").nobs == (~inside).sum()


def test_many_small_levels_make_one_region():
    data, inside = with_hole("site < '2'", n=1500)
    result = follow("y ~ d | site + x0", data, "lasso_aipw", match="site = .* or site = ")
    assert result.weights[inside].isna().mean() > 0.8


def test_the_att_does_not_need_the_region():
    result = chd.fit("y ~ d | age + nodes + x0", with_hole("nodes == 0")[0], estimand="att")
    assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0]


@pytest.mark.parametrize("seed", range(10))
def test_ordinary_tails_are_answered(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(2000, 12))).add_prefix("x")
    data["d"] = 1 * (rng.random(2000) < expit(data.x0 + data.x1 - 0.5))
    assert chd.fit("y ~ d | .", data.assign(y=rng.normal(size=2000)), "regression", trim="auto").nobs == 2000


def test_clusters_assigned_whole_count_once():
    rng = np.random.default_rng(0)
    cluster = np.repeat(np.arange(24), 100)
    data = pd.DataFrame({"c": cluster, "size": rng.normal(size=24)[cluster], "d": cluster % 2})
    assert chd.fit("y ~ d | size", data.assign(y=rng.normal(size=2400)), cluster="c").nobs == 2400


def test_a_dose_that_never_varies():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["a", "b"])
    data["d"] = (data.a > 0) * rng.exponential(size=1000)
    data["y"] = np.where(data.a > 0, 1, 3) * data.d + data.b + rng.normal(size=1000)
    result = follow("y ~ d | a + b", data, "causal_forest", num_trees=100, match="Where a <= .* other than 0")
    assert result.estimand == "overlap"
    trimmed = chd.fit("y ~ d | a + b", data, "causal_forest", num_trees=100, trim="auto")
    assert trimmed.nobs == (data.a > 0).sum()
    assert abs(trimmed.params.iloc[0] - 1) < 3 * trimmed.bse.iloc[0]


def test_did_with_a_level_that_only_treated_units_have():
    rng = np.random.default_rng(0)
    units = pd.DataFrame({"u": range(240), "ever": [1, 0] * 120, "k": [f"s{j}" for j in rng.integers(0, 30, 240)]})
    units.loc[(units.ever == 1) & (units.u < 96), "k"] = "only"
    data = units.merge(pd.DataFrame({"t": [0, 1]}), how="cross").eval("d = ever * t")
    data["y"] = 2 * data.d + 3 * data.t * (data.k == "only") + 0.5 * rng.normal(size=480)
    result = follow("y ~ d | k", data, "did", unit="u", time="t", match="Where k = only there are 48 units")
    assert abs(result.params.iloc[0] - 2) < 3 * result.bse.iloc[0] < 0.6
