"""Absorbed fixed effects against the same effects as dummies."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st

import causalhd as chd
from causalhd.design.absorb import FixedEffects
from tests.contract.cases import assert_same
from tests.refusals import follow

KEPT = {"keep": "x1 + x2"}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    panel = chd.datasets.simulate("firms", 300, 2, periods=6)
    panel = panel[(panel.year < 3) | (rng.random(300) < 0.7)]
    n = len(panel)
    extra = {"w": rng.uniform(0.3, 3, n), "other": rng.integers(25, size=n), "arm": rng.integers(3, size=n)}
    return panel.assign(z=panel.d + rng.standard_normal(n), **extra)


def dummies(absorb):
    return " + ".join(f"C({name})" for name in absorb.split(" + "))


def least_squares(data, absorb, weights, **errors):
    return smf.wls(f"y ~ d + x1 + x2 + {dummies(absorb)}", data, weights=data[weights] if weights else 1).fit(**errors)


@pytest.mark.parametrize("absorb", ["firm", "firm + year", "firm + year + arm"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("method", "options", "kind"),
    [
        ("double_selection", {}, "HC3"),
        ("double_selection", {"variance": "hc1"}, "HC1"),
        ("partialling_out", {}, "HC3"),
        ("debiased_lasso", {}, "HC3"),
    ],
)
def test_estimates_and_errors_equal_those_with_dummies(data, absorb, weights, method, options, kind):
    result = chd.fit("y ~ d | x1 + x2", data, method, absorb=absorb, weights=weights, **KEPT, **options)
    expected = least_squares(data, absorb, weights, cov_type=kind)
    levels = expected.df_model - 3  # beyond a twentieth of the rows, HC3 would count them twice
    error = expected.bse.d * np.sqrt(1.05 - levels / len(data) if kind == "HC3" else 1)
    assert (result.params.d, result.bse.d) == pytest.approx((expected.params.d, error))


def test_kept_dummies_are_fixed_effects_too(data):
    absorbed = chd.fit("y ~ d | x1 + x2", data, "double_selection", absorb="firm + year", **KEPT)
    kept = chd.fit("y ~ d", data, "double_selection", **KEPT | {"keep": "x1 + x2 + C(firm) + C(year)"})
    assert_same(kept, absorbed)


def test_errors_on_a_short_panel_are_the_spread_of_the_estimate():
    row = chd.monte_carlo("firms", "double_selection", n=300, p=2, replications=300, n_jobs=1).iloc[0]
    assert row.std_error == pytest.approx(row.sd, rel=0.12)  # plain HC3 is 22% too large


@pytest.mark.parametrize("method", ["double_selection", "partialling_out", "debiased_lasso"])
def test_published_errors_count_the_absorbed_parameters(data, method):
    result = chd.fit("y ~ d | x1 + x2", data, method, absorb="firm + year", published=True, **KEPT)
    expected = least_squares(data, "firm + year", None, cov_type="HC1")
    assert result.params.d == pytest.approx(expected.params.d)
    assert result.bse.d == pytest.approx(expected.bse.d, rel=0.04)  # without them it is 13% too small


@pytest.mark.parametrize(("cluster", "nested"), [("firm", 49), ("other", 0)])
def test_the_cluster_sandwich_does_not_count_effects_nested_in_the_clusters(data, cluster, nested):
    result = chd.fit(
        "y ~ d | x1 + x2", data, "double_selection", absorb="firm + year", cluster=cluster, small_sample=False, **KEPT
    )
    expected = least_squares(data, "firm + year", None, cov_type="cluster", cov_kwds={"groups": data[cluster]})
    assert result.bse.d == pytest.approx(expected.bse.d * np.sqrt(expected.df_resid / (expected.df_resid + nested)))


@pytest.mark.parametrize(
    ("absorb", "cluster", "within"), [("firm", "firm", 0.01), ("firm + year", "firm", 0.01), ("firm", "other", 0.03)]
)
def test_default_cluster_errors_are_near_the_jackknife_s_where_clusters_are_many(data, absorb, cluster, within):
    result = chd.fit("y ~ d | x1 + x2", data, "double_selection", absorb=absorb, cluster=cluster, weights="w", **KEPT)
    model = least_squares(data, absorb, "w").model
    x, y, j = model.wexog, model.wendog, model.exog_names.index("d")
    left_out = [np.linalg.lstsq(x[rest], y[rest])[0][j] for k in set(data[cluster]) for rest in [data[cluster] != k]]
    spread = np.sqrt(np.mean((np.array(left_out) - result.params.d) ** 2))
    assert result.bse.d == pytest.approx(np.sqrt(len(left_out) - 1) * spread, rel=within)


@pytest.mark.parametrize(
    ("formula", "method", "options", "within"),
    [
        ("y ~ d | x1 + x2 {} | z", "lasso_iv", {}, 1e-6),
        ("y ~ d | x1 + x2 {} | z", "lasso_iv", {"weights": "w"}, 1e-6),
        ("y ~ C(arm) | x1 + x2 {}", "double_selection", {}, 1e-6),
        ("y ~ d + z | x1 + x2 {}", "debiased_lasso", {}, 0.3),
        ("y ~ d | x1 + x2 {}", "dml", {}, 0.3),
        ("y ~ C(arm) | x1 + x2 {}", "dml", {}, 0.3),
    ],
)
def test_other_models_agree_with_kept_dummies(data, formula, method, options, within):
    result = chd.fit(formula.format(""), data, method, absorb="firm + year", **KEPT, **options)
    terms, exact = dummies("firm + year"), method if method == "lasso_iv" else "double_selection"
    expected = chd.fit(formula.format(f"+ {terms}"), data, exact, keep=f"x1 + x2 + {terms}", **options)
    assert (np.abs(result.params - expected.params) <= within * expected.bse).all()
    assert result.bse.tolist() == pytest.approx(expected.bse.tolist(), rel=within / 5)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.lists(st.integers(1, 25), min_size=1, max_size=3))
def test_the_projection_its_rank_and_its_leverage(seed, sizes):
    rng = np.random.default_rng(seed)
    factors = [pd.factorize(rng.integers(size, size=50))[0] for size in sizes]
    weights, y = rng.uniform(0.2, 2, 50), rng.standard_normal(50)
    effects, root = FixedEffects(factors, weights), np.sqrt(weights)
    x = root[:, None] * np.hstack([np.eye(codes.max() + 1)[codes] for codes in factors])
    hat = x @ np.linalg.pinv(x, rcond=1e-10)
    assert effects.remove(y) == pytest.approx(y - hat @ (root * y) / root, abs=1e-8)
    assert effects.leverage() + weights / weights.sum() == pytest.approx(hat.diagonal(), abs=1e-8)
    assert effects.rank + 1 == round(hat.trace())


def test_singletons_and_absorbed_columns(data):
    more = pd.concat([data, data[:1].assign(firm=-1)]).assign(size=lambda t: t.firm**2)
    result = chd.fit("y ~ d | x1 + size", more, "double_selection", absorb="firm")
    assert result.nobs == len(data)
    assert result.params.d == pytest.approx(chd.fit("y ~ d | x1", data, "double_selection", absorb="firm").params.d)
    with pytest.raises(chd.CausalError, match="does not vary within"):
        chd.fit("y ~ size | x1", more, "double_selection", absorb="firm")


@pytest.mark.parametrize(
    ("absorb", "terms"),
    [
        ("C(other // 10)", "C(other // 10)"),
        ("I(w > 1)", "I(w > 1)"),
        (["year", "arm"], "C(year) + C(arm)"),
        ("i.year arm", "C(year) + C(arm)"),
        ("year^arm", "C(year):C(arm)"),
        ("year:arm", "C(year):C(arm)"),
        ("i.year#i.arm", "C(year):C(arm)"),
        ("arm:I(w > 1)", "C(arm):C(w > 1)"),
        ("arm + C(arm):other", "C(arm) + C(arm):other"),
        ("arm[[other]]", "C(arm):other"),
        ("arm + year + C(arm):year", "C(arm) + C(year) + C(arm):year"),
        ("arm:w", "C(arm):w"),
        ("arm##c.other", "C(arm) + C(arm):other"),
        ("arm[w, I(w**2)] + year", "C(arm) + C(arm):w + C(arm):I(w**2) + C(year)"),
        ("year^arm[w] + other[[w]]", "C(year):C(arm) + C(year):C(arm):w + C(other):w"),
        ("firm[date] + year", "C(firm) + C(firm):year + C(year)"),
    ],
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_expressions_crossings_and_slopes_equal_their_dummies(data, absorb, terms, weights):
    data = data.assign(date=1e9 + data.year)
    result = chd.fit("y ~ d | x1 + x2", data, "double_selection", absorb=absorb, weights=weights, **KEPT)
    with warnings.catch_warnings(action="ignore"):  # the dummies are collinear
        expected = smf.wls(f"y ~ d + x1 + x2 + {terms}", data, weights=data[weights] if weights else 1).fit()
    assert result.nobs == len(data)
    assert result.params.d == pytest.approx(expected.params.d)
    assert result.design.absorbed.rank == expected.df_model - 3


def test_a_product_that_could_be_a_slope_or_a_crossing_says_so(data):
    crossed = chd.fit("y ~ d", data, absorb="arm:year")
    assert any("For slopes write arm[year]" in note for note in crossed.notes)
    sloped = follow("y ~ d", data.assign(year=data.year / 4), absorb="arm:year", match="could mean a slope")
    assert_same(sloped, chd.fit("y ~ d", data, absorb="arm[year]"))


def test_two_rows_are_fitted_exactly_by_a_level_and_a_slope(data):
    more = pd.concat([data, data[:2].assign(firm=-1, year=[0, 1])])
    assert_same(*(chd.fit("y ~ d", rows, absorb="firm[year]", cluster="firm") for rows in (more, data)))


@pytest.mark.parametrize("options", [{}, {"cluster": "c"}, {"small_sample": False}])
def test_absorbed_pairs_do_not_exaggerate_how_groups_differ(options):
    rng, rows = np.random.default_rng(0), np.arange(4000)
    data = pd.DataFrame({"c": rows, "pair": rows // 2, "d": rows % 2, "g": rows // 2 % 2})
    data["y"] = data.d * (1 + 2 * data.g) + 0.1 * rng.normal(size=4000)
    groups = chd.fit("y ~ d", data, absorb="pair", **options).group_effects(data.g)
    assert groups.params.tolist() == pytest.approx([1, 3], abs=0.02)
