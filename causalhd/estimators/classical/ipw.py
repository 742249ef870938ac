"""Inverse probability weighting."""

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.classical.stacking import fit_logit
from causalhd.inference import Estimate
from causalhd.learners.refit import projection_on
from causalhd.learners.samples import arm_sample
from causalhd.registry import register
from causalhd.scores.doubly_robust import with_means
from causalhd.scores.outcomes import exact_weights
from causalhd.scores.propensity import Arms
from causalhd.scores.weighting import weighted_difference


@register(
    "ipw",
    title="Inverse probability weighting",
    estimands=("ate", "att", "atc", "overlap"),
    supports=("cluster", "weights", "keep", "propensity"),
    published={"leverage_correction": False},
    use_when="Few controls, good overlap, and you trust a logit for the treatment or know the propensity.",
    citation="Rosenbaum and Rubin (1983)",
)
def ipw(
    design: Design,
    *,
    estimand: str,
    normalize: bool = True,
    clip: float = 0.0,
) -> Estimate:
    """Weight each arm by its inverse logit propensity. The error allows for estimating the logit.

    Args:
        normalize: Scale each arm's weights to sum to 1. Without it the answer depends on the outcome's origin.
        clip: The least probability that a weight divides by. With no outcome model to repair it, any
            bound is a bias, so there is none by default.
    """
    arms = Arms.of(design, estimand)
    if arms.overlap and not normalize:
        raise CausalError("Overlap weights have no scale of their own. Leave normalize= out.", {"normalize": None})
    model = fit_logit(design, arms, clip)
    weights = arms.normalised(model.weighting.weights) if normalize else model.weighting.weights
    leverage = arms.normalised(weights) + (0 if model.index is None else model.index.tangent.leverage)
    effect = weighted_difference(design, arms, weights, model.slope, model.index, leverage, normalised=normalize)
    if design.sampling.leverage_correction and not arms.known and not arms.overlap:  # no overlap weight is heavy
        effect = with_means(effect, shift=_imbalance(design, arms, weights))
    return effect.described(model.weighting.notes, propensity=design.on_index(model.probability))


def _imbalance(design: Design, arms: Arms, weights: Array) -> Array:
    """How far a regression would move each arm's mean.

    A sample that lacks its share of rare, heavily weighted rows errs with too small a sandwich, but it shows here.
    """
    projections = {k: projection_on(arm_sample(design, k), np.arange(design.p)) for k in arms.modelled}
    shares = arms.normalised(weights)
    return np.bincount(arms.arm, (exact_weights(arms, projections, shares) - shares) * (design.y - design.y.mean()))
