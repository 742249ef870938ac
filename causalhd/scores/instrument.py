"""An effect as the ratio of an instrument's effects on the outcome and on the treatment."""

from dataclasses import replace

import numpy as np

from causalhd.errors import CausalError
from causalhd.inference.anderson_rubin import WEAK_F, AndersonRubin
from causalhd.inference.estimate import Estimate, side_by_side
from causalhd.inference.variance import Sampling


def instrumented(reduced_form: Estimate, first_stage: Estimate, sampling: Sampling) -> Estimate:
    """The ratio of an instrument's two effects, with the Anderson-Rubin test if the first stage is weak."""
    both = replace(side_by_side([reduced_form, first_stage]), slope=first_stage.slope)
    top, bottom = both.params
    if bottom == 0:
        raise CausalError("The instrument does not move the treatment at all. Use another instrument.")
    test = AndersonRubin(top, bottom, sampling.covariance(both))
    ratio = both.combined(np.array([[1 / bottom, -top / bottom**2]]))
    assert first_stage.influence is not None
    # The score's slope in the effect is each row's part of the first stage.
    slope = None if both.slope is None else both.slope.ravel() + first_stage.influence[:, 0] / bottom
    return replace(
        ratio,
        params=np.array([top / bottom]),
        slope=slope,
        weak=test if test.first_stage_f < WEAK_F else None,
        facts={"First-stage F": f"{test.first_stage_f:,.1f}"},
        details={"first_stage": bottom, "first_stage_f": test.first_stage_f, "reduced_form": top},
    )
