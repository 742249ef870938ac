"""Rows that lack a control or the outcome."""

from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import causalhd as chd
from causalhd.inference.rubin import pool
from causalhd.results.pooled import _pooled_notes
from tests.cohorts import cohort
from tests.refusals import follow

matplotlib.use("agg")


def with_gaps(data, name, chance, seed=1):
    return data.assign(**{name: data[name].mask(np.random.default_rng(seed).random(len(data)) < chance)})


WHOLE = cohort().assign(size=lambda t: np.exp(t.z), high=lambda t: 1 * (t.y > 1))
DATA = with_gaps(with_gaps(with_gaps(WHOLE, "x", 0.2), "site", 0.1, 2), "size", 0.1, 3)
FORMULA = "y ~ d | x * log(size) + site"
RESULT = chd.fit(FORMULA, DATA, "aipw", missing="impute")


def test_rubins_rules_are_those_of_mice():
    params, variances = np.array([[1, 1.3, 0.8, 1.1]]).T, np.array([0.04, 0.05, 0.045, 0.06])[:, None, None]
    for complete, df in ((29, 5.88283162), (np.inf, 10.83)):
        found = pool(params, variances, np.full((4, 1), complete))
        assert_allclose([own.item() for own in found[:3]], [1.05, 0.102916667, df], rtol=1e-7)


def test_imputing_undoes_the_bias_of_gaps_that_go_with_the_outcome():
    whole = cohort(8000)
    data = with_gaps(whole, "x", expit(whole.y - 1.5))
    full, result = chd.fit("y ~ d | x + z", whole, "aipw"), chd.fit("y ~ d | x + z", data, "aipw", missing="impute")
    assert abs(result.params - full.params).d < 2 * result.bse.d
    assert abs(chd.fit("y ~ d | x + z", data, "aipw").params - full.params).d > 8 * result.bse.d
    slopes = result.best_linear_projection("x")  # the effect is 1 + x
    assert abs(slopes.params.iloc[1] - 1) < 3 * slopes.bse.iloc[1] < 0.2


def test_a_factor_is_imputed_from_what_predicts_it():
    whole = cohort(4000).assign(site=lambda t: pd.cut(t.x, [-9, -0.5, 0.5, 9], labels=["mid", "a", "z"]))
    whole["y"] += 3 * (whole.site == "a") * whole.d
    data = with_gaps(whole, "site", expit(whole.y - 3))
    full, result = (chd.fit("y ~ d | site + z", own, "aipw", missing="impute") for own in (whole, data))
    assert abs(result.params - full.params).d < result.bse.d


def test_imputed_values_are_observed_ones_and_products_follow_them():
    fit = RESULT.imputations[0]
    x, size, product = (fit.design.in_own_units(fit.design.names.index(k)) for k in ("x", "log(size)", "x:log(size)"))
    assert_allclose(product, x * size, atol=1e-8)
    assert set(fit.design.variables["size"]) == set(DATA["size"].dropna())
    assert set(fit.design.variables["site"]) == set("abc")
    assert RESULT.nobs == 600 and DATA.x.isna().any()


def test_order_names_and_units_change_nothing():
    other = DATA.sample(frac=1, random_state=0).rename(columns={"x": "z z", "site": "a"})
    other["z z"] *= 1000
    result = chd.fit("y ~ d | a + log(size) * `z z`", other, "aipw", missing="impute")
    assert_allclose([result.params, result.bse], [RESULT.params, RESULT.bse], rtol=1e-6)
    assert chd.fit(FORMULA, DATA, "aipw", missing="impute", seed=1).params.d != RESULT.params.d


def test_own_imputations_are_pooled():
    frames = [DATA.assign(x=DATA.x.fillna(WHOLE.x.shift(k, fill_value=0))) for k in range(1, 4)]
    result, each = chd.fit("high ~ d | x", frames, "aipw"), [chd.fit("high ~ d | x", own, "aipw") for own in frames]
    estimates = [own.params.d for own in each]
    assert result.params.d == pytest.approx(np.mean(estimates))
    assert result.bse.d**2 == pytest.approx(np.mean([own.bse.d**2 for own in each]) + np.var(estimates, ddof=1) * 4 / 3)
    assert np.log(result.ratio().params.d) == pytest.approx(np.mean([np.log(own.ratio().params.d) for own in each]))
    assert result.e_value().frame.risk_ratio.d == pytest.approx(result.ratio().params.d)
    assert result.table_one().missing.x == DATA.x.isna().sum()
    assert chd.compare("high ~ d | x", frames, ["aipw"]).params.aipw == result.params.d
    with pytest.raises(chd.CausalError, match="differ in their number of rows"):
        chd.fit("y ~ d | x", [WHOLE, WHOLE[1:]])


def test_table_one_describes_what_was_observed():
    for result in (RESULT, chd.fit(FORMULA, DATA, "aipw", missing="indicator")):
        table = result.table_one()
        assert table.missing.to_dict() == DATA[["x", "size", "site"]].isna().sum().to_dict()
        assert_allclose(table.frame.loc["x"]["before"]["mean"], DATA.groupby("d").x.mean())


def test_every_verb_pools_or_refuses():
    pooled = {"arm_means", "balance", "best_linear_projection", "e_value", "group_effects", "ratio", "table_one"}
    pooled |= {"has_weights", "model", "target", "estimand_shown"}
    for name in set(dir(chd.Results)) - set(dir(chd.PooledResults)) - pooled:
        if not name.startswith("_"):
            with pytest.raises(chd.CausalError, match="no rule for pooling"):
                getattr(RESULT, name)
    assert np.diff(RESULT.arm_means().params)[0] == pytest.approx(RESULT.params.d)
    for by in ("x", "site", DATA.w):
        groups = RESULT.group_effects(by)
        assert np.average(groups.params, weights=groups.sizes) == pytest.approx(RESULT.params.d, abs=0.02)
        assert groups.equality.df == len(groups.params) - 1
    assert RESULT.group_effects("site").params.index[0] == "site = a"
    assert RESULT.balance().after.x == pytest.approx(np.mean([fit.balance().after.x for fit in RESULT.imputations]))
    for kind in RESULT.plot_kinds():
        assert RESULT.plot(kind).has_data()
    plt.close("all")


@pytest.mark.parametrize(
    ("formula", "arguments"),
    [
        ("y ~ d | x + C(w)", {"cluster": "id", "strata": "site"}),
        ("y ~ d | x", {"weights": "w", "trim": 0.2}),
        ("y ~ d | x", {"method": "ols", "absorb": "id"}),
        ("y ~ C(w) | size", {"keep": "x", "method": "regression"}),
        ("y ~ z | x", {"method": "double_selection"}),
        ("y + high ~ d | x", {"method": "aipw"}),
        ("Surv(time, status) ~ d | x", {"method": "aipw", "cause": 1}),
    ],
)
@pytest.mark.parametrize("missing", ["impute", "indicator"])
def test_designs_keep_their_rows(formula, arguments, missing, tmp_path):
    whole = WHOLE.assign(site=WHOLE.id % 3)
    result = chd.fit(formula, with_gaps(whole, "x", 0.1), missing=missing, **arguments)
    full = chd.fit(formula, whole, **arguments)
    assert result.nobs == pytest.approx(full.nobs, abs=40 if "trim" in arguments else 0)
    assert (np.abs(result.params - full.params) < 1.5 * result.bse).all()
    result.save(tmp_path / "fit")
    assert str(chd.load(tmp_path / "fit")) == str(result)
    assert chd.compare([result]).table().as_text()


def test_a_censored_outcome_pools_its_own_verbs():
    result = chd.fit("Surv(time, event) ~ d | x", DATA, "aipw", horizon=3, missing="impute")
    curves = result.survival_curves([1])
    assert_allclose(1 - curves.frame.estimate.xs(3, level="time"), result["risk"].arm_means().params)
    ratios = [fit.ratio("hazard").params.d for fit in result.imputations]
    assert np.log(result.ratio("hazard").params.d) == pytest.approx(np.log(ratios).mean())
    assert result.e_value().frame.risk_ratio.d == pytest.approx(result.ratio().params.d)
    assert result.table_one().missing.x == DATA.x.isna().sum()


def test_a_forest_predicts_from_every_imputation():
    result = chd.fit("y ~ d | x + z", DATA, "causal_forest", missing="impute", num_trees=20)
    assert_allclose(result.predict(WHOLE[:3]), np.mean([fit.predict(WHOLE[:3]) for fit in result.imputations], axis=0))


def test_indicators_are_the_usual_recoding():
    data = with_gaps(DATA, "w", 0.1, 4)[["y", "d", "x", "site", "w"]]
    by_hand = data.fillna({"x": 0, "site": "none", "w": 9}).assign(gap=data.x.isna())
    result, wanted = (
        chd.fit("y ~ d | . - w + C(w)", own, "regression", missing="indicator") for own in (data, by_hand)
    )
    assert_allclose([result.params, result.bse], [wanted.params, wanted.bse])
    assert "w = 2" in result.table_one().frame.index
    forest = chd.fit("y ~ d | .", data, "causal_forest", missing="indicator", num_trees=20)
    assert forest.predict(data).notna().all()


@pytest.mark.parametrize("missing", ["impute", "indicator"])
@pytest.mark.parametrize("outcome", ["y", "high"])
def test_missing_outcomes_are_adjusted_for(missing, outcome):
    whole = cohort(20_000).assign(high=lambda t: 1 * (t.y > 1))
    data, formula = with_gaps(whole, outcome, expit(whole.x + whole.d - 1.2)), f"{outcome} ~ d | x + z"
    full, result = chd.fit(formula, whole, "ipw"), chd.fit(formula, data, "ipw", missing=missing)
    assert result.nobs == 20_000 and abs(result.params - full.params).d < 2 * result.bse.d
    assert abs(chd.fit(formula, data, "ipw").params - full.params).d > 4 * result.bse.d
    if outcome == "high":
        assert result.ratio("odds").params.d > result.ratio().params.d > 1
        assert result.e_value().frame.risk_ratio.d == pytest.approx(result.ratio().params.d)


def test_missing_outcomes_without_controls_give_the_observed_means():
    data = with_gaps(WHOLE.assign(word=np.where(WHOLE.high, "yes", "no")), "word", 0.3 * WHOLE.d)
    result = chd.fit("word ~ d", data, missing="impute")
    assert_allclose(result.arm_means().params, data.dropna().groupby("d").high.mean(), rtol=1e-6)


def test_missing_times_and_events_are_censored_at_the_start():
    data = with_gaps(with_gaps(WHOLE, "time", 0.1), "event", 0.1, 2)
    kept, dropped = (chd.fit("Surv(time, event) ~ d", data, horizon=3, missing=how) for how in ("impute", None))
    assert kept.nobs == 600 > dropped.nobs
    assert_allclose(kept.params, dropped.params)


def test_the_default_names_the_other_ways():
    assert "missing='impute'" in " ".join(chd.fit(FORMULA, DATA).notes)
    assert "missing='impute'" not in " ".join(chd.fit("y ~ d | x", with_gaps(WHOLE, "d", 0.1)).notes)
    with pytest.raises(chd.CausalError, match="missing='impute'"):
        chd.fit("y ~ d | x", with_gaps(WHOLE, "x", 0.6))


@pytest.mark.parametrize(
    ("data", "arguments", "match"),
    [
        (DATA, {"missing": "imputed"}, "must be"),
        (DATA.assign(x=np.nan), {"missing": "impute"}, "missing in every row"),
        (with_gaps(WHOLE, "x", WHOLE.d), {"missing": "impute"}, "missing throughout d = 1"),
        ([WHOLE, WHOLE], {"missing": "impute"}, "imputed already"),
        (with_gaps(WHOLE, "y", 0.1), {"missing": "impute", "absorb": "w"}, "absorbed groups"),
    ],
)
def test_a_refusal_ends_with_a_call_that_works(data, arguments, match):
    assert follow("y ~ d | x + z", data, "ols", match=match, **arguments).bse.d > 0


def test_a_baseline_in_the_outcome_is_imputed_from_its_other_column():
    whole = cohort(5000).assign(after=lambda t: t.d + 2 * t.x + t.z)
    full, result = (
        chd.fit("I(after - x) ~ d | x", own, "ols", missing="impute") for own in (whole, with_gaps(whole, "x", 0.4))
    )
    assert abs(result.params - full.params).d < 2 * result.bse.d


def test_a_note_that_few_imputations_drew_is_left_with_them():
    fits = [SimpleNamespace(notes=["In all.", *(["Seldom seen here."] if k == 0 else [])]) for k in range(4)]
    notes = _pooled_notes(fits)
    assert notes[0] == "In all." and "Seldom" not in " ".join(notes) and ".imputations" in notes[1]
