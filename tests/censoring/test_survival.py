"""A censored outcome, from its spellings to its verbs."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import causalhd as chd
from causalhd.estimators import load_methods
from causalhd.registry import REGISTRY
from tests.cohorts import cohort
from tests.refusals import follow, pasted

matplotlib.use("agg")
load_methods()
DATA = cohort()
FORMULA = "Surv(time, event) ~ d | x + z + site"
RESULT = chd.fit(FORMULA, DATA, horizon=3)
METHODS = [name for name, method in REGISTRY.items() if method.unconfounded and method.instrument != "required"]


def assert_same(result, other=RESULT, scale=1):
    assert_allclose([result.params, result.bse], np.array([other.params, other.bse]) * scale, rtol=1e-6)


@pytest.mark.parametrize("shape", ["linear", "square", "opposite"])
def test_informative_censoring_is_adjusted_for(shape):
    rng, n = np.random.default_rng(1), 30_000
    x = rng.uniform(-1.7, 1.7, (n, 3))
    d = rng.random(n) < expit(0.5 * x[:, 0])
    index = x[:, 1] ** 2 - 1 if shape == "square" else x[:, 1]
    rates = 0.4 * np.exp(0.9 * index - 0.5 * np.array([[0], [1]]))
    leaving = 0.5 * np.exp(0.7 * index * (2 * d - 1 if shape == "opposite" else d))
    time, end = rng.exponential(1 / rates[1 * d, np.arange(n)]), rng.exponential(1 / leaving)
    data = pd.DataFrame(x, columns=list("abc")).assign(d=d, time=np.minimum(time, end), event=time <= end)
    truth = [np.diff((-np.expm1(-2 * rates) / rates).mean(axis=1))[0], np.diff(-np.expm1(-2 * rates).mean(axis=1))[0]]
    result = chd.fit("Surv(time, event) ~ d | .", data, "lasso_aipw", horizon=2)
    assert (np.abs(result.params - truth) < 3 * result.bse).all()
    ignoring = chd.fit("Surv(time, event) ~ d | a", data, "lasso_aipw", horizon=2)
    assert abs(ignoring.params["risk"] - truth[1]) > 4 * result.bse["risk"]
    uncensored = data.assign(time=time, event=1)
    hazard, wanted = result.ratio("hazard"), chd.fit("Surv(time, event) ~ d | .", uncensored, "ipw", horizon=2)
    assert abs(hazard.params - wanted.ratio("hazard").params).iloc[0] < 2 * hazard.bse.iloc[0]


@pytest.mark.parametrize("method", METHODS)
def test_every_unconfounded_method_takes_it(method):
    result = chd.fit("Surv(time, event) ~ d | x + z", DATA, method, horizon=3)
    assert (np.abs(result.params - RESULT.params) < RESULT.bse).all()
    assert_allclose(result.bse, RESULT.bse, rtol=0.4)
    assert result.cov_params().iloc[0, 1] < 0
    assert "Horizon" in str(result)


@pytest.mark.parametrize(
    ("outcome", "column"),
    [
        ("Surv(time, e)", DATA.event == 1),
        ("Surv(time, e)", DATA.event + 1),
        ("Surv(time, e)", 2 * DATA.event),
        ("Surv(time, e)", DATA.event.astype("category")),
        ("Surv(time, e)", DATA.event.astype("boolean")),
        ("Surv(time, e)", DATA.event.map({0: "No", 1: "Yes"})),
        ("Surv(time, e)", DATA.event.map({0: "Censored", 1: "Dead"}).astype("category")),
        ("Surv(time, e == 'died')", DATA.event.map({0: "left", 1: "died"})),
        ("Surv(time, 1 - e)", 1 - DATA.event),
        ("Surv(time, e, censored=1)", 1 - DATA.event),
        ("Surv(time, e, censored=c(0, 2))", DATA.status),
        ("survival::Surv(event = e, time = time)", DATA.event),
        ("Surv(e - w, event)", DATA.time + DATA.w),
    ],
)
def test_spellings_of_the_event(outcome, column):
    assert_same(chd.fit(f"{outcome} ~ d | x + z + site", DATA.assign(e=column), horizon=3))


def test_order_names_and_units_change_nothing():
    data = DATA[["month", "event", "d", "site"]]
    other = data.sample(frac=1, random_state=0).assign(month=lambda t: t.month * 0.1 + 7 - 7)
    other.columns = ["my time", "e.1", "d", "C"]
    result = chd.fit("Surv(month, event) ~ d | site", data, "dml", horizon=12)
    assert_same(chd.fit("Surv(`my time`, e.1) ~ d | .", other, "dml", horizon=1.2), result, [0.1, 1])
    chosen = chd.fit("Surv(`my time`, e.1) ~ d | .", other)
    assert chosen.horizon == pytest.approx(0.1 * chd.fit("Surv(month, event) ~ d | site", data).horizon)
    assert f"No horizon was given, so it is {chosen.horizon:g}" in " ".join(chosen.notes)


def test_with_none_censored_before_the_horizon_the_outcomes_are_the_plain_ones():
    data = DATA.assign(time=DATA.month.clip(upper=8), event=DATA.month < 8 + DATA.id % 2)
    result = chd.fit(FORMULA, data, "aipw", horizon=8)
    assert_same(result["risk"], chd.fit("event ~ d | x + z + site", data, "aipw"))
    assert_same(result["rmst"], chd.fit("time ~ d | x + z + site", data, "aipw"))


@pytest.mark.parametrize(
    ("formula", "changes", "arguments", "match"),
    [
        (FORMULA, {}, {"horizon": 14}, "still followed|No row is followed"),
        (FORMULA, {}, {"horizon": 1826}, "No row is followed"),
        (FORMULA, {}, {"horizon": 0.001}, "have had the event"),
        (FORMULA, {}, {"horizon": "3"}, "must be a number"),
        (FORMULA, {"time": DATA.time - 0.01}, {}, "negative or infinite"),
        (FORMULA, {"event": DATA.status}, {}, "2 kinds of event"),
        (FORMULA, {"event": DATA.status}, {"cause": 3}, "3 is not one"),
        (FORMULA, {"event": DATA.event + 1}, {"cause": 2}, "means censoring"),
        (FORMULA, {"event": DATA.event.map({0: "A", 1: "B"})}, {}, "means censoring"),
        ("Surv(event, time) ~ d | x", {}, {}, "The time comes first"),
        ("Surv(w, stop, event) ~ d | x", {"stop": DATA.w + DATA.time}, {}, "delayed entry"),
        ("Surv(time, event) ~ d | x + time", {}, {}, "part of the outcome"),
        ("y ~ d | x", {}, {"horizon": 3}, "belongs to a censored outcome"),
        (FORMULA, {}, {"method": "lasso_aipw", "estimand": "qte"}, "not its quantiles"),
        (FORMULA, {}, {"method": "ols", "absorb": "w"}, "absorbed groups"),
        (FORMULA, {}, {"method": "rd", "running": "y"}, "takes no censored outcome"),
    ],
)
def test_a_refusal_ends_with_a_call_that_works(formula, changes, arguments, match):
    assert (follow(formula, DATA.assign(**changes), match=match, **arguments).bse > 0).all()


def test_a_condition_that_hides_a_competing_event_is_noted():
    result = chd.fit("Surv(time, status == 1) ~ d | x + z + site", DATA, horizon=3)
    assert_same(result)
    assert "status is 0, 2 all count as censored" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("right", "arguments"),
    [
        ("d | x", {"cluster": "id", "weights": "w"}),
        ("d | x", {"cluster": "id + month"}),
        ("d | x", {"strata": "site", "estimand": "att"}),
        ("d | x", {"trim": 0.25}),
        ("d | x", {"estimand": "overlap", "keep": "z"}),
        ("site | x", {}),
    ],
)
def test_designs_reach_every_verb(right, arguments):
    result = chd.fit(f"Surv(time, status) ~ {right}", DATA, horizon=3, cause=1, **arguments)
    curves = result.survival_curves([0, 1, 2])
    assert_allclose(curves.frame.estimate.xs(3, level="time"), result["risk"].arm_means().params)
    assert (curves.frame.estimate.xs(0, level="time") == 0).all()
    for table in (result.ratio("hazard"), result.ratio("odds"), result.ratio("rmst"), result.group_effects("x")):
        assert (table.bse > 0).all()
    assert_allclose(result.e_value().frame.risk_ratio, result.ratio().params)
    assert result.ratio().title == "Risk ratio"
    assert "x" in result.balance().index and "x" in result.table_one().frame.index


def test_doses_and_instruments():
    data = DATA.assign(dose=DATA.d + DATA.z, offer=np.where(DATA.id % 4, DATA.d, 1 - DATA.d))
    for right in ("dose | x", "d | x | offer"):
        result = chd.fit(f"Surv(time, event) ~ {right}", data, horizon=3)
        assert (result.bse > 0).all()
        with pytest.raises(chd.CausalError, match="hazard ratio needs"):
            result.ratio("hazard")


def test_verbs_that_a_method_lacks_offer_another():
    result = chd.fit(FORMULA, DATA, "double_selection", horizon=3)
    for verb in (result.survival_curves, lambda: result.ratio("hazard"), result.e_value):
        with pytest.raises(chd.CausalError) as refusal:
            verb()
        assert pasted(str(refusal.value), DATA).summary()
    with pytest.raises(chd.CausalError, match="would not be exact"):
        RESULT.randomization_test()


def test_a_forest_predicts_each_outcome():
    result = chd.fit(FORMULA, DATA, "causal_forest", horizon=3, num_trees=100)
    assert_allclose(result.predict(DATA[:5]), result["rmst"].predict(DATA[:5]))
    assert result.predict().mean() > 0 > result["risk"].predict().mean()


def test_beside_other_outcomes_and_methods():
    both = chd.fit(f"y + {FORMULA}", DATA, horizon=3)
    assert_same(both["Surv(time, event)"])
    assert_allclose(both.bse[1:], RESULT.bse)
    table = chd.compare(FORMULA, DATA, ["auto", "aipw"], horizon=3)
    assert_same(table["auto"])
    assert "Horizon" in table.table().as_text() and "aipw: risk" in str(table)
    assert len(chd.compare([RESULT, both]).params) == 5
    assert_allclose(chd.compare(f"y + {FORMULA}", DATA, ["auto"], horizon=3).params, both.params)


def test_saved_and_plotted(tmp_path):
    RESULT.save(tmp_path / "fit")
    loaded = chd.load(tmp_path / "fit")
    assert str(loaded) == str(RESULT)
    assert_same(loaded.ratio("hazard"), RESULT.ratio("hazard"))
    written = [text.get_text() for text in loaded.plot().texts]
    assert written[:3] == ["At risk", "d = 0", str((DATA.d == 0).sum())]
    for kind in RESULT.plot_kinds()[1:]:
        assert RESULT.plot(kind).has_data()
    plt.close("all")


def test_a_group_with_few_events_has_no_risk_estimate():
    data = DATA.assign(event=DATA.event * ((DATA.site != "a") | (DATA.d == 0)))
    groups = chd.fit(FORMULA, data, horizon=3)["risk"].group_effects("site")
    assert groups.params.isna().tolist() == [True, False, False]


def test_an_arm_with_no_events_still_has_an_uncertain_risk():
    data = DATA.assign(event=DATA.event * (1 - DATA.d))
    result = chd.fit(FORMULA, data, "aipw", horizon=2)
    followed = ((data.d == 1) & (data.time >= 2)).sum()
    assert result.arm_means().conf_int().loc["risk: d = 1", 1] > 3 / followed  # the rule of three
    assert result.ratio().params.d == 0 < result.ratio().conf_int().loc["d", 1] < 0.2
    assert result.survival_curves([1]).frame.estimate["d = 1"].tolist() == [1, 1]


def test_sparse_controls_beside_imputed_ones():
    codes = sparse.random(len(DATA), 40, density=0.05, random_state=0, format="csr")
    columns = dict(DATA[["time", "event", "d"]].items()) | {"x": DATA.x.mask(DATA.z > 1.5)}
    few, dense = (
        chd.fit(
            "Surv(time, event) ~ d | x + codes", columns | {"codes": own}, "lasso_aipw", horizon=3, missing="impute"
        )
        for own in (codes, codes.toarray())
    )
    assert_same(few, dense)
    assert (np.abs(few.params - RESULT.params) < RESULT.bse).all()
