"""Sampling weights, repeated cross-sections, cohort columns, windows and leads."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import causalhd as chd
from tests import reference
from tests.estimators.panels.test_did import TWO, castle, fit, headline
from tests.refusals import follow

GROUPS = {"group": "g", "time": "t"}


@pytest.mark.parametrize(("formula", "nuisance"), [("y ~ d", "auto"), (TWO, "parametric"), (TWO, "calibrated")])
def test_a_weight_is_that_many_copies_of_a_unit_in_one_cluster(formula, nuisance):
    data = reference.data("did").eval("w = 1 + unit % 3").eval("original = unit")
    copies = data.loc[data.index.repeat(data.w)]
    copies = copies.assign(unit=3 * copies.unit + copies.groupby(level=0).cumcount())
    options = {"cluster": "original", "small_sample": False, "nuisance": nuisance}
    weighted, copied = fit(formula, data, weights="w", **options), fit(formula, copies, **options)
    assert headline(weighted) == pytest.approx(headline(copied))
    assert headline(weighted.by_group().overall) == pytest.approx(headline(copied.by_group().overall))


@pytest.mark.parametrize("never", [0, np.nan, np.inf, 9999, -1])
def test_a_cohort_column_stands_for_the_treatment(never):
    data = reference.data("did")
    data = data.assign(start=np.where(data.first_treat > 0, data.first_treat, never), y=data.y.mask(data.time == 3))
    assert headline(fit("y ~ start", data)) == pytest.approx(headline(fit("y ~ d", data)))


def test_a_cohort_column_of_dates():
    data = reference.data("did")
    dates = {k: pd.Timestamp(2000, k, 1) for k in range(1, 6)}
    dated = data.assign(time=data.time.map(dates), start=data.first_treat.map(dates))
    assert headline(fit("y ~ start", dated)) == pytest.approx(headline(fit()))


def test_a_dose_is_no_cohort():
    with pytest.raises(chd.CausalError, match="continuous"):
        fit("y ~ dose", reference.data("did").eval("dose = first_treat / 1.7"))


def survey(starts, periods=2, n=2000):
    rng, starts = np.random.default_rng(0), np.array(starts)
    g, t = rng.integers(len(starts), size=n), rng.integers(periods, size=n)
    d, x = (t >= starts[g]) * 1, rng.standard_normal(n) + (starts[g] < periods)
    return pd.DataFrame(
        {"g": g, "t": t, "d": d, "x": x, "y": d + g + rng.standard_normal(n), "w": rng.uniform(1, 3, n)}
    )


def test_the_two_by_two_is_the_regressions_interaction():
    data = survey([1, 9])
    peer = smf.wls("y ~ d + g + t", data, weights=data.w).fit(cov_type="HC0")
    assert headline(chd.fit("y ~ d", data, weights="w", **GROUPS)) == pytest.approx((peer.params.d, peer.bse.d))


def test_many_groups_are_a_panel_of_their_means():
    data = survey([1] * 4 + [2] * 4 + [9] * 8, periods=3)
    data = data[(data.g != 0) | (data.t == 0) | (data.index % 4 == 0)]  # one group's sample shrinks
    means = data.assign(size=data.groupby("g").y.transform("size")).groupby(["g", "t"], as_index=False).mean()
    result, panel = chd.fit("y ~ d", data, **GROUPS), chd.fit("y ~ d", means, unit="g", time="t", weights="size")
    assert (*headline(result), result.df_resid) == pytest.approx((*headline(panel), panel.df_resid))


@pytest.mark.parametrize("nuisance", ["parametric", "calibrated", "crossfit"])
def test_controls_remove_a_trend_from_cross_sections(nuisance):
    data = survey([1, 9]).eval("y = y + 2 * x * t")
    estimate, error = headline(chd.fit("y ~ d | x", data, nuisance=nuisance, **GROUPS))
    assert abs(estimate - 1) < 3 * error < 0.6


def test_refusals_of_cross_sections():
    data = survey([1, 9, 9, 9])
    assert "by row" in follow("y ~ d", data, match="only one treated group", **GROUPS).summary().as_text()
    assert follow("y ~ d", survey([1, 9]), "did", unit="g", time="t", match="more than one row").nobs == 2000
    with pytest.raises(chd.CausalError, match="g 0 has both treated and untreated rows in t 1"):
        chd.fit("y ~ d", data.assign(d=data.d * (data.x > 0)), **GROUPS)


def test_a_window_limits_the_table_and_the_overall_effect():
    result = castle("l_homicide ~ law")
    whole, part = result.event_study(), result.event_study(window=(-3, 2))
    pd.testing.assert_frame_equal(part.summary_frame(), whole.summary_frame().loc[-3:2])
    assert part.overall.params.iloc[0] == pytest.approx(whole.params.loc[0:2].mean())
    assert result.event_study(window=1).params.index.tolist() == [-1, 0, 1]
    for window in ((-3, -2), "3", (1, 2, 3), 1.5):
        with pytest.raises(chd.CausalError, match="window="):
            result.event_study(window=window)


def test_chosen_leads_are_tested_as_the_event_study_would():
    result = castle("l_homicide ~ law")
    study, test = result.event_study(), result.pretrend_test([-3, -2])
    rows = np.eye(len(study.params))[study.params.index.isin([-3, -2])]
    assert test.statistic == pytest.approx(study.wald_test(rows).statistic)
    assert test == result.pretrend_test(leads=2)
    for leads in ([-1], [0], 99, 0, []):
        with pytest.raises(chd.CausalError, match="leads="):
            result.pretrend_test(leads)
