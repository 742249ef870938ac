"""What estimating the parametric models adds to the influence values (the stacked sandwich)."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.scores.augmented import OutcomeModels
from causalhd.scores.checks import arm_name, require_room
from causalhd.scores.propensity import Arms, Weighting, inverse_probability, logit_propensity
from causalhd.solvers.projection import Projection


@dataclass(frozen=True)
class Logit:
    """The propensity model on all controls, and its weights."""

    probability: Array
    weighting: Weighting
    tangent: Projection | None  # least squares weighted by its curvature; None if the propensity is known


def fit_logit(design: Design, arms: Arms, clip: float | None) -> Logit:
    sizes = np.bincount(arms.arm)
    arm = min(arms.modelled, key=sizes.__getitem__)
    if design.propensity is None and design.p >= sizes[arm] // 2:
        rank = design.p + 1 if design.p > 2 * sizes[arm] else Projection(design.x, design.weights).rank
        require_room(design, rank, int(sizes[arm]), arm_name(design, arm))
    probability = logit_propensity(design, np.arange(design.p))
    curvature = design.weights * np.maximum(probability * (1 - probability), 1e-12)
    tangent = Projection(design.x, curvature) if design.propensity is None else None
    return Logit(probability, inverse_probability(arms, probability, clip), tangent)


def propensity_influence(design: Design, arms: Arms, model: Logit, terms: Array) -> Array:
    """The logit's part in the influence of sums of `terms` (n x k), each a row's weight times something."""
    if model.tangent is None:
        return np.zeros_like(terms)
    m, sign = model.probability, 2.0 * arms.arm - 1
    # The slope of a row's log weight in the logit index.
    slope = m - arms.arm if arms.target is None else -sign * (arms.arm != arms.target)
    pull = np.column_stack([model.tangent.smoothed(own * slope * ~model.weighting.bounded) for own in terms.T])
    return pull * (design.weights * (arms.arm - m) / np.mean(design.weights * m * (1 - m)))[:, None]


def stacked_weights(arms: Arms, models: OutcomeModels, weights: Array) -> Array:
    """Each residual's weight once its pull on the fitted coefficients is counted."""
    stacked, target = weights.copy(), arms.target_shares
    for k in arms.modelled:
        own = arms.arm == k
        slope = models.slopes.get(k, 1.0)
        stacked[own] = (models.tangents[k].exact_weights(weights * own * slope, target * slope) / slope)[own]
    return stacked
