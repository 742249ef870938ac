import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression

import causalhd as chd
from causalhd import CausalError
from tests import reference

TWO = "y ~ d | x1 + x2"


def fit(formula="y ~ d", data=None, **options):
    data = reference.data("did") if data is None else data
    return chd.fit(formula, data, "did", unit="unit", time="time", **options)


def castle(formula, **options):
    return chd.fit(formula, chd.datasets.load("castle"), "did", unit="sid", time="year", **options)


def two_periods():
    return reference.data("did").query("first_treat in (0, 3) and time in (2, 3)")


def headline(result):
    return result.params.iloc[0], result.bse.iloc[0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("did_2x2_dr", {"nuisance": "parametric"}),
        ("did_2x2_calibrated", {"nuisance": "calibrated"}),
        ("did_2x2_lasso", {"folds": "fold", "outcome_penalty": 0.1, "propensity_penalty": 0.03, "clip": 0.01}),
    ],
)
def test_two_periods_match_drdid_and_doubleml(name, options):
    case = reference.case("designs", name)
    result, expected = fit(reference.formula(case), two_periods(), **options), case["expected"]
    assert headline(result) == pytest.approx((expected["estimate"], expected["std_error"]), rel=case["rtol"])
    assert result.details["n_units"] == expected["n"]
    scores, _ = result.unit_scores()
    assert np.linalg.norm(scores.influence) / expected["n"] == pytest.approx(result.bse.iloc[0])
    assert len(scores.riesz.residual) == expected["n"]


@pytest.mark.parametrize("name", ["did_staggered_never", "did_staggered_not_yet", "did_staggered_no_controls"])
def test_staggered_adoption_matches_r(name):
    case = reference.case("designs", name)
    result, expected = fit(reference.formula(case), **case["settings"]), case["expected"]
    assert headline(result) == pytest.approx((expected["estimate"], expected["std_error"]))
    assert result.pretrend_test().statistic == pytest.approx(expected["pretrend_wald"])
    for verb in ("group_time", "event_study", "by_group"):
        effects, table = pickle.loads(pickle.dumps(getattr(result, verb)())), expected[verb]
        frame = effects.summary_frame().reset_index()
        for level in effects.params.index.names:
            assert list(frame[level]) == table[level]
        assert frame.coef.to_numpy() == pytest.approx(table["att"])
        assert frame.std_err.to_numpy() == pytest.approx(np.array(table["std_error"], float), nan_ok=True)
        assert max(map(len, effects.summary().as_text().splitlines())) <= 80
        if "overall" in table:
            assert headline(effects.overall) == pytest.approx((table["overall"], table["overall_std_error"]))


def drifting(data):
    return data.assign(x1=data.x1 + 0.5 * np.sin(data.unit * data.time))


@pytest.mark.parametrize(
    ("change", "options", "expected"),
    [
        (None, {"anticipation": 1}, (1.277913505, 0.1050624332, 1.42283303, 0.1138238532)),
        (
            None,
            {"anticipation": 1, "comparison": "never", "base": "varying"},
            (1.276736198, 0.1050336541, 1.422049454, 0.1143431185),
        ),
        (drifting, {}, (1.540767407, 0.0940913292, 1.714518633, 0.1044287483, 14.41041278)),
        (drifting, {"base": "varying"}, (1.540767407, 0.0940913292, 1.714518633, 0.1044287483, 13.13933)),
        (lambda t: t[t.first_treat > 0], {}, (1.499360043, 0.1330182088, 1.592489429, 0.1419819295)),
    ],
)
def test_anticipation_drifting_controls_and_no_untreated_unit_match_r(change, options, expected):
    """R's did 2.5.1: the simple and dynamic aggregates with their errors, and the pre-trend statistic."""
    result = fit(TWO, change and change(reference.data("did")), **options)
    ours = (*headline(result), *headline(result.event_study().overall), result.pretrend_test().statistic)
    assert ours[: len(expected)] == pytest.approx(expected)


def test_clusters_match_r_but_for_the_small_sample_factor():
    result = fit(TWO, cluster="cluster", small_sample=False)
    assert (*headline(result), result.df_resid) == pytest.approx((1.46704366, 0.09930778018 * np.sqrt(50 / 49), 49))


def test_castle():
    result = castle("l_homicide ~ law")
    assert headline(result) == pytest.approx((0.10935, 0.03917), abs=1e-5)
    assert headline(result.by_group().overall) == pytest.approx((0.10753, 0.03727), abs=1e-5)
    assert headline(castle("l_homicide ~ law", comparison="never")) == pytest.approx((0.11038, 0.03872), abs=1e-5)
    assert headline(castle("l_homicide ~ post")) == pytest.approx((0.0174, 0.0396), abs=1e-4)
    assert result.pretrend_test().df == 5
    assert 20 < result.df_resid < 40
    assert castle("l_homicide ~ law", small_sample=False).df_resid == np.inf
    assert any("fewer than 5 units: 2005, 2007, 2008, 2009" in note for note in result.notes)
    assert castle("l_homicide ~ law | poverty").details["nuisance"] == "by size"


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([0.05, 0.3]))
def test_with_holes_a_cell_compares_the_units_seen_in_both_periods(seed, holes):
    data = chd.datasets.simulate("staggered", 200, 1, seed, holes=holes)
    data.attrs = {}
    y, d = (data.pivot(index="unit", columns="time", values=name) for name in ("y", "d"))
    cells = fit(data=data, small_sample=False).group_time().summary_frame().dropna()
    for (g, t), cell in cells.iterrows():
        change, member = y[t] - y[g - 1], (d[g] == 1) & (d[g - 1] == 0)
        groups = change[member].dropna(), change[~member & (d[max(t, g - 1)] == 0)].dropna()
        assert cell.coef == pytest.approx(groups[0].mean() - groups[1].mean())
        assert cell.std_err**2 == pytest.approx(sum(group.var(ddof=0) / len(group) for group in groups))


def test_the_band_lies_between_pointwise_and_bonferroni():
    study = fit().event_study()
    critical = ((study.conf_int(joint=True)[1] - study.params) / study.bse).dropna()
    assert critical.between(2.3, 2.64).all()
    assert "Simultaneous 95% band" in study.summary().as_text()
    assert study.t_test([[0, 0, 0, 0, -1, 1, 0]]).effect == pytest.approx(study.params.loc[1] - study.params.loc[0])


@pytest.mark.parametrize("cluster", [None, "cluster"])
def test_cross_fitting_is_free_of_labels_order_and_workers(cluster):
    data = two_periods().assign(y=lambda t: (t.y > 1) * 1.0)  # many units tie on the outcome
    renamed = data.assign(unit="id" + (999 - data.unit).astype(str), cluster=-data.cluster)
    renamed["time"] = pd.to_datetime((2000 + data.time).astype(str), format="%Y")
    options = {"nuisance": "crossfit", "cluster": cluster, "repeats": 1}
    moved = fit(TWO, renamed.sample(frac=1, random_state=0), n_jobs=2, **options)
    assert headline(moved) == pytest.approx(headline(fit(TWO, data, **options)))


def test_many_controls_are_cross_fitted_with_little_seed_noise():
    data = chd.datasets.simulate("staggered", 300, 400).query("time in (2, 3)")
    data.attrs = {}
    results = [fit("y ~ d | .", data, seed=seed) for seed in range(6)]
    assert results[0].details["nuisance"] == "crossfit"
    assert abs(results[0].params.iloc[0] - 1) < 3 * results[0].bse.iloc[0] < 1
    assert np.std([result.params.iloc[0] for result in results], ddof=1) < 0.2 * results[0].bse.iloc[0]


def test_a_users_learners_come_close_to_the_same_parametric_models():
    own = fit(TWO, two_periods(), outcome_learner=LinearRegression(), propensity_learner=LogisticRegression(C=1e4))
    assert headline(own) == pytest.approx(headline(fit(TWO, two_periods())), abs=0.03)


def test_units_treated_from_the_start_are_dropped_with_a_note():
    data = reference.data("did")
    result = fit(TWO, data.assign(d=data.d.mask(data.unit <= 7, 1)))
    assert headline(result) == pytest.approx(headline(fit(TWO, data[data.unit > 7])))
    assert any("Dropped 7 units" in note for note in result.notes)


def only_treated(data):
    return (data.first_treat == 3) & (data.unit % 3 == 0)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"unit": lambda t: t.index}, {}, "repeated cross-sections"),
        ({"d": lambda t: t.d.mask((t.unit == 1) & (t.time == 4), 0)}, {}, "switches off for unit 1"),
        ({"time": lambda t: t.time.clip(upper=4)}, {}, "unit 1 has more than one row for time 4"),
        ({"d": lambda t: t.time >= 3}, {}, "still untreated"),
        ({"d": lambda t: t.first_treat > 0}, {}, "both before and after"),
        ({"d": lambda t: t.d * (t.unit == 1)}, {}, "only one treated unit.*fspda"),
        ({"y": lambda t: t.unit + t.time + t.d}, {}, "left unexplained"),
        ({}, {"anticipation": 4}, "lower anticipation="),
        ({}, {"cluster": "time"}, "cluster='time' changes within unit 1"),
        ({"c": lambda t: t.first_treat > 0}, {"cluster": "c"}, "only one treated cluster"),
        ({}, {"formula": TWO, "nuisance": "parametric", "folds": 3}, "folds= is for cross-fitting"),
        ({}, {"formula": TWO, "folds": "fold", "repeats": 2}, "same split every time"),
        ({}, {"formula": TWO, "folds": "first_treat"}, "One fold holds every row"),
        ({}, {"formula": TWO, "folds": "fold", "cluster": "cluster"}, "splits a cluster"),
        ({}, {"formula": TWO, "learner": "cv_lasso", "outcome_penalty": 0.1}, "is for the lasso"),
        ({"x1": only_treated}, {"formula": TWO}, "Where x1 .*comparison for cohort 3"),
        *(
            (
                {"x1": lambda t: t.x1 + 20 * (t.first_treat == 3)},
                {"formula": TWO, "nuisance": kind},
                "Where x1 .*comparison for cohort 3",
            )
            for kind in ("parametric", "calibrated", "crossfit")
        ),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(CausalError, match=message):
        fit(data=reference.data("did").assign(**change), **options)


def adopting(starts, periods, seed=0, treated_noise=1):
    rng, starts = np.random.default_rng(seed), np.array(starts)
    unit, time = np.divmod(np.arange(len(starts) * periods), periods)
    x = rng.standard_normal(len(starts))[unit]
    y = rng.standard_normal(len(unit)) * np.where(starts[unit] < periods, treated_noise, 1)
    return pd.DataFrame({"unit": unit, "time": time, "d": (time >= starts[unit]) * 1, "x": x, "y": y})


def test_a_cohort_of_one_has_no_error_of_its_own():
    effects = fit(data=adopting([2] + [1] * 10 + [9] * 49, 3)).by_group()
    assert effects.bse.isna().tolist() == [False, True]
    assert effects.overall.bse.iloc[0] > 0
    assert "rests on one unit" in " ".join(effects.notes)


def test_two_periods_with_few_units_have_welchs_error():
    data = adopting([1] * 3 + [9] * 12, 2)
    change, result = np.diff(data.y.to_numpy().reshape(15, 2))[:, 0], fit(data=data)
    assert result.bse.iloc[0] ** 2 == pytest.approx(change[:3].var(ddof=1) / 3 + change[3:].var(ddof=1) / 12)
    assert result.df_resid == pytest.approx((1 / 3 + 1 / 12) ** 2 / (1 / 18 + 1 / (144 * 11)))


def test_a_small_cohort_is_adjusted_by_the_comparison_units_regression():
    data = adopting([1] * 2 + [9] * 30, 2)
    change, x = np.diff(data.y.to_numpy().reshape(32, 2))[:, 0], data.x.to_numpy()[::2]
    expected = (change - np.polyval(np.polyfit(x[2:], change[2:], 1), x))[:2].mean()
    assert fit("y ~ d | x", data).params.iloc[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("starts", "periods", "noise"), [([2] + [19] * 7 + [99] * 42, 20, 1), ([2, 2, 3] + [9] * 30, 4, 3)]
)
def test_intervals_hold_when_few_units_carry_the_effect(starts, periods, noise):
    pvalues = [fit(data=adopting(starts, periods, seed, noise)).pvalues.iloc[0] for seed in range(100)]
    assert np.mean(np.array(pvalues) < 0.05) < 0.1


def test_units_that_enter_no_effect_are_counted_once():
    data = reference.data("did")
    treated, never = (data.unit[data.first_treat == start].unique() for start in (4, 0))
    gone = data.unit.isin(treated[:5]) & (data.time == 3)  # no base period, though they serve as comparisons
    gone |= data.unit.isin(treated[5:7]) & (data.time < 4)  # never seen untreated
    gone |= data.unit.isin(never[:3]) & (data.time > 1)
    result, ever = fit(data=data[~gone]), data.unit[data.d == 1].nunique()
    assert f"leaves out 7 of the {ever} treated units" in " ".join(result.notes)
    assert "Dropped 3 untreated units" in " ".join(result.notes)
    assert f"Treated units,{ever - 7}" in result.summary().as_csv()


def test_a_cohort_that_follows_a_period_with_no_rows_is_said_to_be_undated():
    result = fit(data=reference.data("did").query("time != 3"))
    assert "No unit is seen between 2 and 4, so cohort 4 holds all that started" in " ".join(result.notes)


@pytest.mark.parametrize("kind", [datetime.date, datetime.datetime])
@pytest.mark.parametrize("first", [1, 1500, 9000])
def test_dates_of_any_century(first, kind):
    data = reference.data("did")
    times = pd.Series([kind(first + 50 * time, 1, 1) for time in data.time], dtype=object)
    result = fit(data=data.assign(time=times))
    assert headline(result) == pytest.approx(headline(fit(data=data)))
    assert "unevenly" not in result.summary().as_text()
    assert f"{first + 150:04}-01-01" in result.by_group().summary().as_text()


@pytest.mark.parametrize("spelling", [lambda time: time, lambda time: "wave " + time.astype(str)])
@pytest.mark.parametrize("formula", ["y ~ d", "y ~ I(d > 0)"])
def test_a_period_without_outcomes_re_dates_no_cohort(formula, spelling):
    data = reference.data("did")
    y, start = data.pivot(index="unit", columns="time", values="y"), data.groupby("unit").first_treat.first()
    holed = data.assign(y=data.y.mask(data.time == 3), time=spelling(data.time))
    result = fit(formula, holed, comparison="never")
    cells = result.group_time().params.rename(lambda period: int(str(period)[-1]))
    assert cells.index.levels[0].tolist() == [3, 4, 5]
    for cohort, base in ((3, 2), (4, 2), (5, 4)):
        change = y[5] - y[base]
        assert cells[cohort, 5] == pytest.approx(change[start == cohort].mean() - change[start == 0].mean())
        assert cells[cohort, base] == 0
    assert result.event_study().params.loc[2] == pytest.approx(cells[3, 5])
    beside = chd.compare(formula, holed, ["did"], unit="unit", time="time", comparison="never")
    assert beside["did"].event_study().params.equals(result.event_study().params)


def test_units_with_no_complete_row_are_counted():
    data = reference.data("did")
    gone = [*data.unit[data.d == 1].unique()[:2], *data.unit[data.first_treat == 0].unique()[:3]]
    result = fit(data=data.assign(y=data.y.mask(data.unit.isin(gone) | (data.time == 1))))
    assert "Dropped 5 units with no complete row (2 treated)" in " ".join(result.notes)
    assert headline(result) == pytest.approx(headline(fit(data=data[~data.unit.isin(gone) & (data.time > 1)])))
