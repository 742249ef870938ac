"""The logit propensity on every control, and what estimating the outcome models adds to the error."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.inference.stacking import FittedIndex
from causalhd.reuse import reused
from causalhd.scores.checks import arm_name, require_room
from causalhd.scores.outcomes import OutcomeModels
from causalhd.scores.propensity import Arms, Weighting, inverse_probability, logit_propensity
from causalhd.solvers.projection import Projection


@dataclass(frozen=True)
class Logit:
    probability: Array
    weighting: Weighting
    index: FittedIndex | None  # None if the propensity is known
    slope: Array  # of each row's log weight in the index


def fit_logit(design: Design, arms: Arms, clip: float | None) -> Logit:
    sizes = np.bincount(arms.arm)
    arm = min(arms.modelled, key=sizes.__getitem__)
    if design.propensity is None and design.p >= sizes[arm] // 2:
        rank = design.p + 1 if design.p > 2 * sizes[arm] else Projection(design.x, design.weights).rank
        require_room(design, rank, int(sizes[arm]), arm_name(design, arm))
    chance = logit_propensity(design, np.arange(design.p))
    weighting = inverse_probability(arms, chance, clip)
    index = None if arms.known else reused(FittedIndex.of_logit)(design.x, design.weights, arms.arm, chance)
    slope = chance - arms.arm if arms.target is None else (1.0 - 2 * arms.arm) * (arms.arm != arms.target)
    if arms.overlap:
        slope = 1 - arms.arm - chance
    return Logit(chance, weighting, index, slope * ~weighting.bounded)


def stacked_weights(arms: Arms, models: OutcomeModels, weights: Array) -> Array:
    """Each residual's weight once its pull on the fitted coefficients is counted."""
    stacked, target = weights.copy(), arms.target_shares
    for k in arms.modelled:
        own = arms.arm == k
        slope = models.slopes.get(k, 1.0)
        stacked[own] = (models.tangents[k].exact_weights(weights * own * slope, target * slope) / slope)[own]
    return stacked
