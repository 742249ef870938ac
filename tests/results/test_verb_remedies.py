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
    result = chd.fit("l_homicide ~ law", chd.datasets.load("castle"), "did", unit="sid", time="year")
    assert follow_verb(result, lambda r: r.pretrend_test()).title == "Event study"
