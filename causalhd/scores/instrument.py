"""An effect as the ratio of an instrument's effects on the outcome and on the treatment."""

from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError
from causalhd.inference.anderson_rubin import WEAK_F, AndersonRubin
from causalhd.inference.corrections import covariance_of, side_by_side
from causalhd.inference.estimate import Estimate
from causalhd.scores.propensity import Arms


def both_effects(reduced_form: Estimate, first_stage: Estimate, sampling: Sampling) -> Estimate:
    """An instrument's effects on the outcome and on the treatment, as one estimate."""
    return replace(
        side_by_side([reduced_form, first_stage], sampling),
        slope=first_stage.slope,
        weights=reduced_form.weights,
        final_weights=reduced_form.final_weights,
        notes=(*reduced_form.notes, *first_stage.notes),
    )


def ratio_gradient(params: Array) -> Array:
    top, bottom = params
    if abs(bottom) < 1e-150:
        raise CausalError("The instrument does not move the treatment at all. Use another instrument.")
    return np.array([1 / bottom, -top / bottom**2])


def ratio_of(both: Estimate, sampling: Sampling) -> Estimate:
    """The ratio of `both_effects`, with the Anderson-Rubin test if the first stage is weak."""
    top, bottom = both.params
    ratio = both.combined(ratio_gradient(both.params)[None])
    test = AndersonRubin(top, bottom, covariance_of(both, sampling))
    assert both.influence is not None
    # The score's slope in the effect is each row's part of the first stage.
    slope = None if both.slope is None else both.slope.ravel() + both.influence[:, 1] / bottom
    return replace(
        ratio,
        params=np.array([top / bottom]),
        slope=slope,
        tilt=None,
        weak=test if test.first_stage_f < WEAK_F else None,
        facts={"First-stage F": f"{test.first_stage_f:,.1f}"},
        details={"first_stage": bottom, "first_stage_f": test.first_stage_f, "reduced_form": top},
    )


def instrumented(reduced_form: Estimate, first_stage: Estimate, sampling: Sampling) -> Estimate:
    """The ratio of an instrument's two effects, with the Anderson-Rubin test if the first stage is weak."""
    return ratio_of(both_effects(reduced_form, first_stage, sampling), sampling)


def complier_effect(both: Estimate, arms: Arms, sampling: Sampling) -> Estimate:
    """The LATE, or with a target arm the LATT, from `both_effects` of a binary instrument.

    Each of the two is a doubly robust contrast of the instrument's `arms`, under the same weights.
    """
    effect = ratio_of(both, sampling)
    if arms.target is not None and effect.weak is None and both.params[1] < 0:
        raise CausalError(
            "The instrument lowers take-up, so the compliers among its upper arm are the untreated ones. "
            "For the LATT, recode it so that 1 encourages the treatment.",
            {"estimand": "late"},
        )
    return effect
