"""A fit of partitions gives the answer that the same rows give in memory."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import causalhd as chd
from tests.partitions.frames import ROWS, SAMPLE, assert_close, cut, table

X = " | a + b + c + g"


def both(formula, data, *method, **options):
    return chd.fit(formula, cut(data), *method, **options), chd.fit(formula, data, *method, **options)


@pytest.mark.parametrize(
    ("roles", "method", "options"),
    [
        ("y ~ d", "ols", {}),
        ("y ~ d + dose", "ols", {"weights": "w"}),
        ("y ~ drug", "ols", {"cluster": "state"}),
        ("y ~ d", "ols", {"cluster": "state + home"}),
        ("y ~ d", "ols", {"cluster": "state", "small_sample": False}),
        ("y ~ dose", "double_selection", {"keep": "c", "cluster": "home", "weights": "w"}),
        ("y ~ d", "ols", {"strata": "state", "cluster": "year", "weights": "w"}),
        ("y ~ d", "lasso_aipw", {"strata": "year", "cluster": "home"}),
        ("y ~ d", "lasso_aipw", {"strata": "state"}),
        ("y ~ d", "lasso_aipw", {}),
        ("y ~ d", "lasso_aipw", {"estimand": "att", "cluster": "home"}),
        ("y ~ d", "lasso_aipw", {"estimand": "atc", "weights": "w"}),
        ("y ~ d", "lasso_aipw", {"estimand": "overlap"}),
        ("y ~ d", "lasso_aipw", {"clip": 0.3}),
        ("y ~ d", "lasso_aipw", {"target": "sample"}),
        ("y ~ d", "lasso_aipw", {"target": "sample", "estimand": "att"}),
        ("y ~ d", "lasso_aipw", {"target": "sample", "estimand": "overlap"}),
        ("y ~ d", "lasso_aipw", {"treated": 0, "estimand": "att"}),
        ("event ~ d", "lasso_aipw", {}),
        ("I(3 + 2 * event) ~ I(drug == 'new')", "lasso_aipw", {"estimand": "att"}),
    ],
)
def test_with_plentiful_rows_a_linear_method_is_the_same_estimator(roles, method, options):
    ours, theirs = both(roles + X, table(), method, **options)
    assert_close(ours, theirs, within=0.01, errors=0.01)
    assert ours.df_resid == pytest.approx(theirs.df_resid, rel=0.01)
    assert ours.nobs == ROWS and ours.details["sample_rows"] < 1.3 * SAMPLE
    if method == "lasso_aipw":
        assert_close(ours.arm_means(), theirs.arm_means(), within=0.01, errors=0.01)


@pytest.mark.parametrize("roles", ["y ~ d", "bent ~ d", "bent ~ drug", "bent ~ dose", "event ~ d"])
def test_auto_finds_the_terms_that_matter(roles):
    ours, theirs = both(roles + X, table())
    assert_close(ours, theirs, within=0.5, errors=0.06)
    assert bool({"a times b", "b times a"} & {*ours.details["terms"].get("bent", [])}) == roles.startswith("bent")


def test_double_selection_adjusts_for_a_propensity_that_the_outcome_bends_with():
    data, rng = table(), np.random.default_rng(1)
    chance = expit(1.5 * data.a - 2)
    data["d"] = 1 * (rng.random(ROWS) < chance)
    data["y"] = data.d + 5 * chance + rng.normal(size=ROWS)
    ours, theirs = both("y ~ d" + X, data, "double_selection")
    assert any("bends with the propensity" in note for note in ours.notes)
    assert_close(ours, theirs, within=0.1, errors=0.01)


@pytest.mark.parametrize(
    "terms",
    ["bs(a, df=5) + b", "center(a) * b", "I(a - a.mean()) + poly(b, 2)", "a + b + C(year, ref=2002) + cut(c, 3)"],
)
def test_terms_that_learn_from_the_rows_are_the_same_in_every_partition(terms):
    data = table().sort_values(["year", "a"])
    ours = chd.fit(f"y ~ d | {terms}", cut(data, 2, 1000, 3000, 7000), "ols")
    assert_close(ours, chd.fit(f"y ~ d | {terms}", data, "ols"), within=0.05, errors=0.01)
    assert any("are the sample's" in note for note in ours.notes)


@pytest.mark.parametrize("count", [2, 150])
def test_wild_values_are_winsorised_even_if_too_rare_to_be_drawn(count):
    data = table()
    data.loc[: count - 1, "a"] = 99_999
    ours, theirs = both("y ~ d" + X, data, "double_selection")
    assert_close(ours, theirs, within=0.1, errors=0.01)
    assert abs(chd.fit("y ~ d" + X, cut(data), "ols").params["d"] - ours.params["d"]) > 10 * ours.bse["d"]


def test_skewed_and_nearly_collinear_controls_are_prepared_as_in_memory():
    data = table().assign(income=lambda t: np.exp(0.7 * t.a), twin=lambda t: t.b + t.c / 100)
    ours, theirs = both("y ~ d | income + b + twin + g", data, "lasso_aipw")
    assert any("rank(income)" in note for note in ours.notes)
    assert_close(ours, theirs, within=0.2, errors=0.02)


def test_levels_and_dummies_that_are_too_rare_to_be_drawn_are_adjusted_for():
    data = table().assign(flag=0.0)
    data.loc[:3, ["g", "y"]] = "rare", 500
    data.loc[4:6, ["flag", "y"]] = 1, -500
    assert_close(*both(f"y ~ d{X} + flag + flag:g", data, "ols"), within=1e-6, errors=0.001)


def test_equal_rows_are_drawn_in_proportion():
    """There are eight different rows, and a hash alone would take all of each or none."""
    data = table().assign(high=lambda t: 1 * (t.a > 0))
    ours, theirs = both("event ~ d | high", data, "lasso_aipw")
    assert abs(ours.details["sample_rows"] - SAMPLE) <= 8
    assert_close(ours, theirs, within=0.01, errors=0.01)


def test_a_rare_arm_is_drawn_whole():
    data = table()
    data = data[(data.d == 0) | (data.index < 110)]
    data = pd.concat([data, *(data[data.d == 0].assign(c=lambda t, k=k: t.c + k / 100) for k in range(1, 6))])
    assert data.d.mean() * SAMPLE < 5
    assert_close(*both("y ~ d" + X, data, "lasso_aipw", estimand="att"), within=0.2, errors=0.05)


def test_a_confounder_too_weak_for_the_sample_is_taken_in_from_all_the_rows(monkeypatch):
    monkeypatch.setattr("causalhd.partitions.choice._MOST_HELD", 0)
    monkeypatch.setattr("causalhd.partitions.sample.MOST_ROWS", 400)
    rng = np.random.default_rng(2)
    data = pd.DataFrame(rng.normal(size=(40_000, 40))).add_prefix("x")
    weak = data.iloc[:, :20].sum(axis=1) * 0.06
    data["d"] = 1 * (rng.random(len(data)) < expit(2 * weak))
    data["y"] = data.d + weak + rng.normal(size=len(data))
    for method in ("double_selection", "lasso_aipw"):
        ours, theirs = both("y ~ d | .", data, method)
        assert len(ours.details["selected"]) < 10
        assert {f"x{j}" for j in range(20)} <= {*ours.details["taken_in"], *ours.details["columns"]}
        assert_close(ours, theirs, within=0.2, errors=0.01)


@pytest.mark.parametrize("cluster", [None, "year"])
def test_units_whose_rows_are_all_dropped_still_count_as_drawn_in_their_stratum(cluster):
    data = table().assign(y=lambda t: (t.y + t.d * t.state).mask(t.year == 2000))
    ours, theirs = both("y ~ d" + X, data.sort_values("state"), "ols", strata="state", cluster=cluster)
    assert_close(ours, theirs, within=1e-6, errors=0.001)
    assert all(ours._facts().get(name) == theirs._facts().get(name) for name in ("Std. errors", "Strata", "Clusters"))


def test_dropped_rows_are_counted_over_all_the_partitions():
    data = table()
    data.loc[:99, "a"], data.loc[50:149, "g"], data.loc[11_000:11_009, "w"] = np.nan, None, 0
    data.loc[200:219, "b"], data.loc[300:399, "c"] = -99, np.nan
    ours, theirs = both("y ~ d | a + g + ifelse(b == -99, NA, b) + I(c.fillna(0))", data, "ols", weights="w")
    assert ours.nobs == theirs.nobs == ROWS - 180
    assert_close(ours, theirs, within=1e-6, errors=1e-6)
    text = " ".join(ours.notes)
    assert "170 of 11,990 rows have missing values: a (100), g (100)" in text and "10 rows with zero weight" in text
