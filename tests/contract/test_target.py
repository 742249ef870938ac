"""target="sample" leaves the variation of effects between rows out of every average effect's interval."""

import numpy as np
import pytest

import causalhd as chd
from causalhd.registry import AVERAGES
from tests.contract.cases import every, two_arms

STEEP = 10  # the slope of the effect in x3, which is otherwise nearly noise


def varying(case):
    data = case.data
    return data.assign(y=data.y + STEEP * (data.d > 0) * data.x3)


def has_target(case):
    return "target" in case.method.options and case.kind in ("binary", "categorical") and case.method.unconfounded


def averages(case):
    offered = case.method.estimands_for(case.baseline().design)
    return [name for name in offered if name in AVERAGES]


@every(has_target)
def test_the_estimate_stays_and_the_error_shrinks(case):
    for estimand in averages(case):
        asked = {"estimand": estimand} | ({"treated": "2"} if (estimand, case.kind) == ("att", "categorical") else {})
        sample, whole = (case.fit(varying(case), **asked, target=own) for own in ("sample", "population"))
        assert sample.params.to_numpy() == pytest.approx(whole.params.to_numpy(), rel=1e-9)
        assert (sample.bse < whole.bse).all(), estimand
        assert (sample.target, whole.target) == ("sample", "population")
        assert "sample's average effect" in sample.notes[0]


@every(lambda case: two_arms(case) and case.name in ("regression", "lasso_aipw", "arb"))
@pytest.mark.parametrize("estimand", ["ate", "att", "atc"])
@pytest.mark.parametrize("sampling", [{}, {"weights": "w"}, {"cluster": "c"}, {"strata": "g", "weights": "w"}])
def test_an_effect_that_the_model_fits_adds_nothing_to_the_error(case, estimand, sampling):
    rows = np.arange(len(case.data))
    data, keep = varying(case).assign(w=1 + rows % 3, c=rows // 8), "x1 + x2 + x3 + x4 + g"
    steep, flat = (
        case.fit(own, estimand=estimand, target="sample", keep=keep, **sampling)
        for own in (data, data.assign(y=case.data.y))
    )
    assert steep.bse.iloc[0] == pytest.approx(flat.bse.iloc[0], rel=0.02)
    assert steep.arm_means().bse.to_numpy() == pytest.approx(flat.arm_means().bse.to_numpy(), rel=0.02)


@every(lambda case: "target" not in case.method.options)
def test_other_methods_refuse_it_with_a_call_that_works(case):
    with pytest.raises(chd.CausalError, match=r"target.* Try: "):
        case.fit(target="sample")


@every(lambda case: case.name in ("aipw", "ipw", "calibration", "matching", "dml", "causal_forest") and two_arms(case))
@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_a_constant_effect_has_about_the_same_error_for_both_targets(case, estimand):
    sample, whole = (case.fit(estimand=estimand, target=own).bse.iloc[0] for own in ("sample", "population"))
    assert sample == pytest.approx(whole, rel=0.1)
