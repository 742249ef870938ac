import matplotlib
import matplotlib.pyplot as plt
import pytest

import causalhd as chd
from tests import reference

matplotlib.use("agg")
DATA = reference.data("narrow")


def follow_verb(result, verb, data=DATA):
    """What the call that ends the verb's refusal gives."""
    with pytest.raises(chd.CausalError, match=" Try: ") as refusal:
        verb(result)
    return eval(str(refusal.value).rpartition(" Try: ")[2], {"chd": chd, "data": data, "result": result})


@pytest.mark.parametrize(
    ("formula", "method", "verb", "gives"),
    [
        ("y ~ d | x1", "aipw", lambda r: r.plot("pie"), "Axes"),
        ("y ~ d | x1", "aipw", lambda r: r.plot("balance", most=3), "Axes"),
        ("I(y + 9) ~ d | x1", "aipw", lambda r: r.ratio("odds"), "Ratios"),
        ("I(y + 9) ~ d | x1", "aipw", lambda r: r.ratio("rate"), "Ratios"),
        ("I(y - 9) ~ d | x1", "aipw", lambda r: r.ratio("odds"), "Effects"),
        ("y ~ d | x1 + x2", "causal_forest", lambda r: r.group_effects(r.predict()), "Rate"),
        ("y ~ d", "causal_forest", lambda r: r.get_prediction(), "DataFrame"),
        ("y ~ d | x1 | I(x8 > 0)", "causal_forest", lambda r: r.calibration_test(), "DataFrame"),
    ],
)
def test_another_verb_answers(formula, method, verb, gives):
    assert type(follow_verb(chd.fit(formula, DATA, method), verb)).__name__ == gives
    plt.close("all")


def test_the_event_study_stands_in_for_a_pre_trend_test():
    result = chd.fit(
        "l_homicide ~ law", chd.datasets.load("castle").query("year in (2005, 2006)"), "did", unit="sid", time="year"
    )
    assert follow_verb(result, lambda r: r.pretrend_test()).title == "Event study"


@pytest.mark.parametrize(
    ("formula", "method", "options", "verb", "gives"),
    [
        ("y ~ d | x1", "dml", {"estimand": "coefficient"}, lambda r: r.balance(), "Balance"),
        ("y_arm ~ C(arm) | x1", "double_selection", {}, lambda r: r.weights, "Series"),
        ("y ~ d | x1", "double_selection", {"cluster": "cluster"}, lambda r: r.arm_means(), "Effects"),
        ("y ~ d | x1", "ipw", {"estimand": "att", "clip": 0.01}, lambda r: r.group_effects("x1"), "GroupEffects"),
        ("y ~ d | x1", "matching", {}, lambda r: r.sensitivity(), "Sensitivity"),
        ("y ~ d | x1", "causal_forest", {"estimand": "att", "num_trees": 100}, lambda r: r.scores(), "Series"),
        ("y ~ d | x1 + x2 + x3 + x4", "joint_sdr", {}, lambda r: r.group_effects(r.predict()), "Rate"),
    ],
)
def test_another_fit_answers(formula, method, options, verb, gives):
    assert type(follow_verb(chd.fit(formula, DATA, method, **options), verb)).__name__ == gives


def test_the_other_fit_keeps_the_sampling_and_the_estimand():
    options = {"estimand": "att", "cluster": "cluster", "trim": 0.1}
    found = follow_verb(chd.fit("y ~ d | x1", DATA, "ipw", **options), lambda r: r.group_effects("x1"))
    assert found.bse.equals(chd.fit("y ~ d | x1", DATA, **options).group_effects("x1").bse)


@pytest.mark.parametrize("method", ["auto", "ipw"])
@pytest.mark.parametrize(
    "verb",
    [
        lambda r: r.scores(),
        lambda r: r.policy(1, cost=0.5, on="x1"),
        lambda r: r.ranked_groups(3),
        lambda r: r.rank_average_effect("x1"),
    ],
)
def test_a_verb_that_needs_everyones_scores_is_suggested_as_it_was_asked(method, verb):
    found = follow_verb(chd.fit("y ~ d | x1 + x2", DATA, method, estimand="att"), verb)
    assert repr(found) == repr(verb(chd.fit("y ~ d | x1 + x2", DATA)))


def test_imputations_of_several_outcomes_suggest_one_outcomes_table():
    result = chd.fit("y + x3 ~ d | x1", [DATA, DATA.assign(x1=DATA.x1.mask(DATA.x2 > 1, 0))], "aipw")
    assert repr(follow_verb(result, lambda r: r.table_one())) == repr(result["y"].table_one())
