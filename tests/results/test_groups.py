from functools import cache

import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from tests import reference

DATA = reference.data("narrow").assign(high=lambda t: np.where(t.x2 > 0, "yes", "no"), w=lambda t: 1 + t.x3.abs())


@pytest.mark.parametrize("estimand", ["ate", "att"])
@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
def test_in_a_saturated_model_they_are_the_separate_fits(estimand, options):
    options = options | {"estimand": estimand, "published": True}
    groups = chd.fit("y ~ d | high", DATA, "aipw", **options).group_effects("high")
    apart = [chd.fit("y ~ d", part, "aipw", **options) for _, part in DATA.groupby("high")]
    params, errors = (np.array([getattr(fit, name)["d"] for fit in apart]) for name in ("params", "bse"))
    assert list(groups.params.index) == ["high = no", "high = yes"]
    assert groups.params.to_numpy() == pytest.approx(params)
    assert groups.bse.to_numpy() == pytest.approx(errors)
    assert groups.equality.statistic == pytest.approx(np.diff(params)[0] ** 2 / (errors**2).sum())


def test_quartiles_recover_the_known_trend_and_average_to_the_whole():
    data = chd.datasets.simulate("A", 4000, 10)
    result = chd.fit("y ~ d | .", data)
    groups = result.group_effects("x2")
    truth = 1 + 0.5 * np.array([-1.271, -0.325, 0.325, 1.271])  # the means of a normal's quarters
    assert (np.abs(groups.params - truth) < 3 * groups.bse).all()
    assert np.average(groups.params, weights=groups.sizes) == pytest.approx(result.params["d"])
    assert groups.equality.pvalue < 1e-6
    assert groups.params.equals(result.group_effects(data.x2.sample(frac=1, random_state=0)).params)
    assert (groups.conf_int(joint=True)[0] < groups.conf_int()[0]).all()


def test_refusals():
    result = chd.fit("y ~ d | x1 + x2", DATA, cluster="cluster")
    for by, message in (
        ("x9", "not a control"),
        (DATA.y, "outcome"),
        (DATA.d, "has 0 rows"),
        (DATA.high.iloc[:50], "index"),
    ):
        with pytest.raises(chd.CausalError, match=message):
            result.group_effects(by)
    with pytest.raises(chd.CausalError, match="no score"):
        chd.fit("y ~ d | x1", DATA, "ipw").group_effects("x1")


def three_groups(dose=False):
    rng = np.random.default_rng(0)
    g = pd.Series(rng.choice(list("abc"), 1200), name="g")
    d = (rng.exponential(size=1200) if dose else rng.integers(2, size=1200)) * (g != "a")
    data = pd.DataFrame({"x": rng.normal(size=1200), "d": d, "c": rng.integers(60, size=1200), "g": g})
    return data.assign(y=3 * d + rng.normal(size=1200))


@pytest.mark.parametrize("absorb", [None, "c"])
@pytest.mark.parametrize(("treatment", "dose"), [("d", False), ("d", True), ("I(d > 0.5)", False), ("I(d + 2)", True)])
def test_a_group_with_no_treated_row_is_listed_without_an_estimate(treatment, dose, absorb):
    data = three_groups(dose)
    groups = chd.fit(f"y ~ {treatment} | x", data, "double_selection", absorb=absorb).group_effects(data.g)
    frame = groups.summary_frame(joint=True)
    assert frame.loc["g = a"].isna().all()
    assert ((frame.coef - 3).abs() < 3 * frame.std_err).iloc[1:].all()
    assert groups.equality.df == 1
    assert "No estimate for g = a" in groups.summary().as_text()


def test_a_group_whose_treatment_is_fixed_within_units_has_no_estimate():
    data = three_groups().assign(g=lambda t: t.c < 20, d=lambda t: t.d.mask(t.c < 20, t.c % 2))
    groups = chd.fit("y ~ d | x", data, absorb="c").group_effects(data.g)
    assert groups.params.isna().tolist() == [False, True]
    assert np.isnan(groups.equality.pvalue)


@pytest.mark.parametrize(("rare", "why"), [(DATA.index < 8, "an interval needs 10"), (DATA.cluster < 4, "clusters")])
def test_one_small_group_leaves_the_others_their_estimates(rare, why):
    result = chd.fit("y ~ d | x1 + x2", DATA, cluster="cluster")
    groups, without = (result.group_effects(DATA.high.mask(rare, label)) for label in ("rare", None))
    pd.testing.assert_frame_equal(groups.summary_frame().dropna(), without.summary_frame())
    assert groups.equality.pvalue == pytest.approx(without.equality.pvalue)
    assert any("high = rare" in note and why in note for note in groups.notes)


@cache
def forest(effect="0"):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(4, size=(800, 4))).add_prefix("x")
    data = data.assign(d=rng.integers(2, size=800), e=rng.normal(size=800), side=rng.choice(["l", "r"], 800))
    data = data.eval(f"y = d * ({effect}) + e")
    return chd.fit("y ~ d | x0 + x1 + x2 + x3", data, "causal_forest", propensity=0.5, num_trees=200), data


CUTS = {
    "itself": lambda p, t: -10 * p,
    "median": lambda p, t: (p > p.median()).rename("high"),
    "words": lambda p, t: pd.qcut(p.rank(method="first"), 3, labels=["mid", "a", "z"]).astype(str),
    "tails": lambda p, t: (p - p.median()).abs() > p.std(),
    "ends": lambda p, t: (p > p.median()).astype(float).mask(p.between(*p.quantile([0.3, 0.7]))),
    "rounded": lambda p, t: p.round(1),
    "crossed": lambda p, t: (p > p.median()).astype(str) + t.side,
    "within a control": lambda p, t: (p > p.median()) & (t.x0 > 1),
}


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("source", [lambda r, t: r.predict(), lambda r, t: r.predict(t), lambda r, t: r.scores()])
def test_groups_from_the_fits_own_predictions_are_refused(source, cut):
    result, data = forest()
    with pytest.raises(chd.CausalError, match=r"own predictions.*rank_average_effect\(\)"):
        result.group_effects(CUTS[cut](source(result, data), data))


def test_nor_may_they_be_ranked_by_or_projected_on():
    result = forest()[0]
    for verb in (result.rank_average_effect, result.best_linear_projection):
        for values in (result.predict().rank(), result.predict() > result.predict().median()):
            with pytest.raises(chd.CausalError, match="own predictions"):
                verb(values)


@pytest.mark.parametrize(
    "rule", ["x0 > 1", "(x0 > 1) & (x1 > 1)", "(x0 > 2) | (x1 > 2)", "x0 + x1 > 3", "(x0 == 0) | (x0 == 3)"]
)
def test_a_rule_in_the_controls_is_answered_however_well_the_forest_found_it(rule):
    result, data = forest(f"8 * ({rule})")
    assert result.group_effects(data.eval(rule)).params.to_numpy() == pytest.approx([0, 8], abs=0.4)


def test_a_score_of_two_controls_is_answered():
    result, data = forest("3 * (x0 + x1)")
    assert result.group_effects(data.x0 + data.x1).params.to_numpy() == pytest.approx(3 * np.arange(7), abs=1)
