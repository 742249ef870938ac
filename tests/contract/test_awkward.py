"""Awkward data that deserve an answer, and what the answer must say of them."""

import numpy as np
import pandas as pd
import pytest

from causalhd import CausalError
from tests.contract.cases import CONTROLS, adding, adjusts, assert_same, every, first, once, two_arms


def said(result, text):
    return any(text in note for note in result.notes)


def supports(feature):
    return lambda case: adjusts(case) and feature in case.method.supports


@once(adjusts)
def test_missing_values_are_dropped_by_position_and_counted(case):
    data = case.data.assign(w=1.0, c=np.arange(400) % 60)
    roles = {role: name for role, name in (("weights", "w"), ("cluster", "c")) if role in case.method.supports}
    holed = data.convert_dtypes().set_axis(pd.MultiIndex.from_arrays([data.c % 3, data.c % 2]))
    used = ["y", "d", *roles.values()]
    for row, name in enumerate(used):
        holed.iloc[row, holed.columns.get_loc(name)] = pd.NA
    result = case.fit(holed, **roles)
    assert_same(result, case.fit(data.iloc[len(used) :], **roles))
    assert all(said(result, f"{name} (1)") for name in used)
    if result.has_weights:
        assert result.weights.index.equals(holed.index)
        assert result.weights.isna().tolist() == [row < len(used) for row in range(400)]
    with pytest.raises(CausalError, match="missing='drop'"):
        case.fit(holed, missing="raise", **roles)


@once(lambda case: case.has_controls)
def test_narrow_integers_do_not_overflow(case):
    data = case.data
    data = data.assign(age=(40 + 9 * data.x1).round(), educ=(20 + 3 * data.x2).round())
    formula = adding(case, "age:educ + I(age**2)")
    assert_same(case.fit(data.astype({"age": "int8", "educ": "uint8"}), formula), case.fit(data, formula), within=0)


@once(lambda case: case.has_controls)
def test_odd_names_enter_through_the_dot(case):
    names = {"x1": "a b", "x2": "class", "x3": "größe.$_", "x4": "__import__('os')"}
    data = case.data.rename(columns=names)
    assert_same(case.fit(data, case.formula.replace(CONTROLS, ".")), case.baseline())


@once(lambda case: case.has_controls)
def test_unused_and_respelt_levels_of_a_control(case):
    data = case.data
    assert_same(case.fit(data.assign(g=pd.Categorical(data.g, ["c", "unused", "a", "b"]))), case.baseline())
    assert said(case.fit(data.assign(g=data.g.mask((data.g == "a") & (data.x3 > 0), "A "))), "'A ' and 'a'")


@once(two_arms)
def test_two_other_codes_give_the_later_less_the_earlier(case):
    for low, high in ((1, 2), (-1, 1), ("drug", "placebo")):
        result = case.fit(case.data.assign(d=lambda t, levels=(low, high): np.take(levels, t.d)))
        assert_same(result, case.baseline(), within=0)
        assert result.params.index[0] == f"d[{high} - {low}]"


@once(two_arms)
def test_a_boolean_outcome_is_zero_or_one(case):
    event = case.data.y > 0.5
    assert_same(case.fit(case.data.assign(y=event)), case.fit(case.data.assign(y=event * 1.0)), within=0)


@once(two_arms)
def test_controls_of_pure_noise_leave_about_the_difference_in_means(case):
    noise = np.random.default_rng(6).standard_normal((4, 400))
    data = case.data.assign(g="a", **{f"x{j}": column for j, column in enumerate(noise, 1)})
    result = case.fit(data)
    assert_same(result, case.fit(formula="y ~ d"), within=1.0)
    assert result.details.get("selected", True) or said(result, "selected no control")


@once(lambda case: two_arms(case) and "att" in case.method.estimands)
def test_the_att_of_a_rare_treatment_has_no_floor_on_its_propensities(case):
    rng = np.random.default_rng(7)
    x = rng.standard_normal((2, 6000))
    d = (1.5 * x[0] + rng.logistic(size=6000) > 5.6) * 1
    data = {"y": d + 2 * x[0] + rng.standard_normal(6000), "d": d, "x1": x[0], "x2": x[1]}
    result = case.fit(data, "y ~ d | x1 + x2", estimand="att")
    assert d.mean() < 0.015
    assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0] < 1.2


@once(two_arms)
def test_trimming_says_how_many_rows_it_dropped(case):
    result = case.fit(trim=0.3)
    assert 200 < result.nobs < 400
    assert said(result, f"dropped {400 - result.nobs} of 400 rows")


@once(lambda case: two_arms(case) and "weights" in case.method.supports and "ate" in case.method.estimands)
def test_weights_that_rest_on_a_few_rows_are_refused(case):
    with pytest.raises(CausalError):
        case.fit(case.data.assign(w=first(np.ones(400), 6, 1e4)), weights="w")


@once(lambda case: supports("cluster")(case) and case.kind == "binary")
def test_clusters_that_cannot_carry_an_interval(case):
    data = case.data
    with pytest.raises(CausalError, match="d = 1 lies in 1 cluster"):
        case.fit(data.assign(c=np.where(data.d == 1, 0, 3 + data.index % 20)), cluster="c")
    with pytest.raises(CausalError, match="'A1 ' and 'a1'"):
        case.fit(data.assign(c=first("a" + (data.index % 30).astype(str), 1, "A1 ")), cluster="c")


@once(supports("absorb"))
def test_absorbing_drops_lone_rows_and_what_is_left_of_nothing(case):
    data = case.data.assign(firm=np.arange(400) // 8).assign(size=lambda t: t.firm % 7)
    lone = pd.concat([data, data.iloc[:1].assign(firm=-1, y=1e6)])
    result = case.fit(lone, adding(case, "size"), absorb="firm")
    assert_same(result, case.fit(data, absorb="firm"))
    assert said(result, "1 row alone")
    assert said(result, "absorbed: size")
    with pytest.raises(CausalError, match="'d' does not vary within"):
        case.fit(data.assign(d=data.firm % 2), absorb="firm")


@every(lambda case: case.instrument)
def test_a_useless_instrument_gives_an_unbounded_interval(case):
    result = case.fit(case.data.assign(z=np.arange(400) % 2))
    assert np.isfinite([result.params.iloc[0], result.bse.iloc[0]]).all()
    assert result.conf_int().iloc[0].tolist() == [-np.inf, np.inf]
    assert "Anderson-Rubin" in result.summary().as_text()


@every(lambda case: case.instrument and case.kind == "binary")
def test_one_sided_compliance(case):
    data = case.data
    result = case.fit(data.assign(d=data.d * data.z, y=data.y - data.d * (1 - data.z)))
    assert abs(result.params.iloc[0] - 1) < 4 * result.bse.iloc[0] < 1.5


@once(lambda case: case.name.endswith(("forest", "sdr")))
def test_new_data_are_matched_by_name_and_checked(case):
    result, new = case.baseline(), case.data.iloc[:4]
    predicted = result.predict(new)
    assert result.predict(new[new.columns[::-1]].drop(columns=["y", "d"])).equals(predicted)
    holed = result.predict(new.assign(x1=first(new.x1, 1, np.nan)))
    assert holed.iloc[1:].to_numpy() == pytest.approx(predicted.iloc[1:].to_numpy())
    assert np.isnan(holed.iloc[0]) != ("missing controls" in case.method.supports)
    with pytest.raises(CausalError, match="level 'new'"):
        result.predict(new.assign(g="new"))


@once(adjusts)
def test_a_subgroup_must_meet_the_limits_of_a_sample(case):
    result, tiny = case.baseline(), pd.Series(case.data.index < 12, name="tiny")
    if result.estimate.slope is None:
        with pytest.raises(CausalError, match="no score to split"):
            result.group_effects(tiny)
    else:
        groups = result.group_effects(tiny)
        assert groups.params.isna().tolist() == [False, True]
        assert "No estimate for tiny = 1" in groups.notes[0]
