import numpy as np
import pandas as pd
import pytest

from causalhd import CausalError
from causalhd.registry import ESTIMANDS
from tests.contract.cases import adding, adjusts, assert_same, every, first, once, two_arms
from tests.refusals import pasted

BAD_ROLES = {
    "infinite outcome": (lambda t: t.assign(y=first(t.y, 2, np.inf)), "'y' is infinite.* 2 rows"),
    "constant outcome": (lambda t: t.assign(y=3.0), "'y' is 3 in all"),
    "text outcome": (lambda t: t.assign(y=np.where(t.y > 0, "up", "down")), "'y' holds text"),
    "decimal commas": (lambda t: t.assign(y=t.y.astype(str).str.replace(".", ",")), "'y' is text.*decimal"),
    "constant treatment": (lambda t: t.assign(d=1), "'d' is 1 in all"),
    "two spellings": (lambda t: t.assign(d=np.resize(["Yes", "yes ", "No"], len(t))), "'Yes' and 'yes '"),
    "mostly missing": (lambda t: t.assign(y=first(t.y, 0.6 * len(t), np.nan)), r"missing values: y \("),
    "duplicate name": (lambda t: pd.concat([t, t.y], axis=1), "more than one column named 'y'"),
    "mistyped name": (lambda t: t.rename(columns={"y": "y "}), "no column 'y'.*Did you mean 'y '"),
    "no rows": (lambda t: t.iloc[:0], "no rows"),
}
BAD_CONTROLS = {
    "infinite": (lambda t: first(t.x1, 1, -np.inf), "bad", "'bad' has infinite"),
    "log of zero": (lambda t: first(t.x4, 3, 0), "log(bad)", r"log\(bad\) is infinite or undefined in 3"),
    "stray text": (lambda t: first(t.x1.astype(str), 1, "n/a"), "bad", "'bad' is text.*'n/a'"),
    "an id": (lambda t: [f"id{i}" for i in range(len(t))], "bad", "'bad'.*looks like an id"),
    "dates": (lambda t: pd.Timestamp("2020-01-01"), "bad", "'bad' holds datetime"),
    "complex": (lambda t: t.x1 + 1j, "bad", "'bad' holds complex"),
    "copy of the treatment": (lambda t: 5 - 2 * t.d, "bad", "'bad' reproduces 'd'"),
    "copy of the outcome": (lambda t: 100 * t.y, "bad", "'bad' reproduces 'y'"),
    "treatment as control": (lambda t: 0, "d:x1", "'d' is the treatment"),
    "bare power": (lambda t: 0, "x1^2", r"Write I\(x1\*\*2\)"),
}


@once()
@pytest.mark.parametrize("fault", BAD_ROLES)
def test_bad_outcomes_treatments_and_frames(case, fault):
    spoil, message = BAD_ROLES[fault]
    with pytest.raises(CausalError, match=message):
        case.fit(spoil(case.data))


@once(lambda case: case.has_controls)
@pytest.mark.parametrize("fault", BAD_CONTROLS)
def test_bad_controls(case, fault):
    values, term, message = BAD_CONTROLS[fault]
    with pytest.raises(CausalError, match=message):
        case.fit(case.data.assign(bad=values), adding(case, term))


@once()
def test_what_a_method_lacks_is_refused_not_ignored(case):
    data = case.data.assign(c=1.0)
    with pytest.raises(CausalError, match="no option 'colour'"):
        case.fit(colour="red")
    for feature, value in {
        "cluster": "c",
        "weights": "c",
        "keep": "x1",
        "absorb": "c",
        "propensity": 0.5,
    }.items():
        if feature not in case.method.supports:
            with pytest.raises(CausalError, match=f"does not take {feature}="):
                case.fit(data, **{feature: value})
    for estimand in set(ESTIMANDS) - set(case.method.estimands):
        with pytest.raises(CausalError, match="does not estimate"):
            case.fit(estimand=estimand)


@once()
def test_nonsense_for_any_option_is_refused(case):
    for option in case.method.options:
        for nonsense in ("nonsense", -3.5, np.nan):
            with pytest.raises(CausalError):
                case.fit(**{option: nonsense})


@once(lambda case: adjusts(case) and "continuous" not in case.method.treatments)
def test_a_continuous_treatment_is_never_binarised(case):
    with pytest.raises(CausalError, match=r"continuous treatment.*would work"):
        case.fit(case.data.assign(d=lambda t: t.d + t.x3**2))


@once(two_arms)
def test_small_and_emptied_arms(case):
    data = case.data
    with pytest.raises(CausalError, match="d = 1 has 9 rows"):
        case.fit(data[(data.d == 0) | (data.d.cumsum() < 10)])
    with pytest.raises(CausalError, match=r"there remain .* 0 with d = 1"):
        case.fit(data.assign(y=data.y.where(data.d == 0)), missing="drop")
    for no, yes in ((0, 1), (1, 2)):
        with pytest.raises(CausalError, match="5 events"):
            case.fit(data.assign(y=np.where(data.index < 4, yes, no)))


@once(lambda case: two_arms(case) and "att" in case.method.estimands)
def test_the_att_needs_to_know_who_is_treated(case):
    with pytest.raises(CausalError, match="treated="):
        case.fit(case.data.assign(d=lambda t: t.d + 1), estimand="att")


@once(lambda case: two_arms(case) and "extrapolation" not in case.method.supports)
def test_separated_arms(case):
    with pytest.raises(CausalError, match=r"overlap.*x1"):
        case.fit(case.data.assign(d=lambda t: (t.x1 > 0) * 1))


@once(lambda case: two_arms(case) and {"ate", "att"} <= set(case.method.estimands))
def test_a_level_in_one_arm_stops_the_ate_but_not_the_att(case):
    data = case.data
    data["g"] = data.g.mask((data.d == 0) & (data.index < 60), "only")
    with pytest.raises(CausalError, match=r"g = only.*trim='auto'"):
        case.fit(data)
    result = case.fit(data, estimand="att")
    assert abs(result.params.iloc[0] - 1) < 4 * result.bse.iloc[0]


@every(lambda case: adjusts(case) and case.kind in ("binary", "continuous") and not case.extra)
def test_controls_that_together_reproduce_a_role(case):
    data = case.data
    for role in ("y", "d"):
        with pytest.raises(CausalError):
            case.fit(data.assign(part=data[role] - 0.5 * data.x1), adding(case, "part"))


@once(adjusts)
def test_collinear_controls_give_an_answer_close_to_the_reduced_set(case):
    result = case.fit(case.data.assign(total=lambda t: t.x1 + t.x2), adding(case, "total"))
    assert_same(result, case.baseline(), within=0.75)


@once(two_arms)
def test_no_controls_is_the_difference_in_means(case):
    by_arm = case.data.groupby("d").y
    result = case.fit(formula="y ~ d")
    assert result.params.iloc[0] == pytest.approx(by_arm.mean().diff().iloc[1], abs=1e-6)
    assert result.bse.iloc[0] == pytest.approx(np.sqrt((by_arm.var() / by_arm.size()).sum()), rel=0.02)
    assert any("no controls" in note for note in result.notes)


@once(two_arms)
def test_more_controls_than_rows_is_answered_or_sent_elsewhere(case):
    data = case.data.iloc[:150]
    noise = pd.DataFrame(np.random.default_rng(5).standard_normal((150, 200))).add_prefix("noise")
    data = pd.concat([data, noise], axis=1)
    try:
        result = case.fit(data, "y ~ d | .")
    except CausalError as error:
        result = pasted(str(error), data)
    assert abs(result.params.iloc[0] - 1) < 4 * result.bse.iloc[0] < 4


@once(lambda case: "cluster" in case.method.supports and adjusts(case))
def test_too_few_clusters(case):
    data = case.data
    with pytest.raises(CausalError, match="3 clusters of 'c'"):
        case.fit(data.assign(c=data.index % 3), cluster="c")
    with pytest.raises(CausalError, match="one or two cluster columns"):
        case.fit(data, cluster=["g", "x1", "x2"])


@once(lambda case: "weights" in case.method.supports)
@pytest.mark.parametrize("bad", [-1.0, np.inf, 0.0])
def test_bad_weights(case, bad):
    with pytest.raises(CausalError, match="weights 'w'"):
        case.fit(case.data.assign(w=bad), weights="w")


@every(lambda case: case.instrument)
def test_bad_instruments(case):
    data = case.data
    with pytest.raises(CausalError, match="instrument 'z' is 1 in all"):
        case.fit(data.assign(z=1))
    with pytest.raises(CausalError, match=r"takes|needs 2 instruments"):
        case.fit(data.assign(other=data.d + data.x3**2), case.formula.replace("~ d", "~ d + other"))
    with pytest.raises(CausalError, match="'same' reproduces 'z'"):
        case.fit(data.assign(same=data.z), adding(case, "same"))
