"""The numbers are those of R's survival, cmprsk and grf on the same cohorts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import causalhd as chd
from causalhd.censoring.cox import RiskSets, cox
from tests.cohorts import cohort

DATA = cohort()
HORIZONS = {"time": 3, "month": 12}


def unadjusted(time, event="event", **arguments):
    return chd.fit(f"Surv({time}, {event}) ~ d", DATA, horizon=HORIZONS[time], small_sample=False, **arguments)


@pytest.mark.parametrize(
    ("time", "means", "errors"),
    [
        ("time", [2.26355135, 2.36195278, 0.407712327, 0.366907021], [0.07117051, 0.06251780, 0.03694915, 0.03518522]),
        ("month", [8.93869444, 9.38455148, 0.39804886, 0.371846608], [0.29192054, 0.25478045, 0.03638778, 0.03554730]),
    ],
)
def test_no_controls_give_kaplan_meier_and_greenwood(time, means, errors):
    result = unadjusted(time)
    assert_allclose(result.arm_means().params, means, rtol=1e-8)
    assert_allclose(result.arm_means().bse, errors, rtol=1e-6 if time == "month" else 1e-3)
    assert list(result.params.index) == ["rmst", "risk"]
    assert_allclose(result.params, np.diff(means)[::2], rtol=1e-6)


@pytest.mark.parametrize(
    ("time", "lost", "incidence", "errors"),
    [
        ("time", [0.701859834, 0.581279197], [0.37383522, 0.318292895], [0.0337457201, 0.0302573954]),
        ("month", [2.93104632, 2.41052643], [0.368371022, 0.324551807], [0.0334663022, 0.0305661795]),
    ],
)
def test_competing_events_give_aalen_johansen(time, lost, incidence, errors):
    means = unadjusted(time, "status", cause=1).arm_means()
    assert_allclose(means.params, [*(HORIZONS[time] - np.array(lost)), *incidence], rtol=1e-8)
    assert_allclose(means.bse[2:], errors, rtol=1e-6 if time == "month" else 1e-3)


def test_sampling_weights_give_the_weighted_curve():
    means = unadjusted("month", weights="w")["risk"].arm_means()
    assert_allclose(means.params, [0.378168482, 0.379558758], rtol=1e-8)
    assert_allclose(means.bse, [0.0380479753, 0.0395397953], rtol=1e-6)


def test_curves_are_kaplan_meier_with_its_numbers_at_risk():
    frame = unadjusted("month").survival_curves([4]).frame
    assert_allclose(frame.estimate, [0.762267732, 0.60195114, 0.807900018, 0.628153392], rtol=1e-8)
    assert_allclose(frame.std_err, [0.0279822327, 0.0363877752, 0.0239581089, 0.0355473001], rtol=1e-6)
    assert frame.at_risk.tolist() == [155, 78, 187, 79]
    assert ((frame.band_lower < frame.ci_lower) & (frame.ci_upper < frame.band_upper)).all()


def test_the_hazard_ratio_is_a_weighted_cox_model_with_efrons_ties():
    ratio = chd.fit("Surv(month, event) ~ d | x", cohort(informative=0), "ipw", horizon=12).ratio("hazard")
    assert_allclose([np.log(ratio.params), ratio.bse / ratio.params], [[-0.595346063], [0.149987417]], rtol=1e-6)


def test_hazard_ratios_of_three_arms():
    ratio = chd.fit("Surv(time, event) ~ site", DATA, horizon=3).ratio("hazard")
    assert_allclose(np.log(ratio.params), [0.174454727, 0.1197631], rtol=1e-6)
    assert_allclose(ratio.bse / ratio.params, [0.194888065, 0.191623371], rtol=1e-6)


def test_the_cox_solver():
    rows = DATA.sort_values(["month", "event"], ascending=[True, False])
    sets = RiskSets(*(rows[name].to_numpy(float) for name in ("month", "event", "w")))
    coef = cox([(sets, rows[["x", "z"]].to_numpy().T)], np.zeros(2), 0)
    assert_allclose(coef, [0.760024632, 0.016538959], atol=1e-4)


def test_a_forest_is_within_one_standard_error_of_grfs():
    result = chd.fit("Surv(time, event) ~ d | x + z", cohort(3000), "causal_forest", horizon=2, num_trees=300)
    theirs, errors = np.array([0.14524363, -0.118857329]), np.array([0.025306329, 0.0213692935])
    assert (np.abs(result.params - theirs) < errors).all()
    assert_allclose(result.bse, errors, rtol=0.2)
