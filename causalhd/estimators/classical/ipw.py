"""Inverse probability weighting."""

from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.classical.stacking import fit_logit, propensity_influence
from causalhd.inference import Estimate
from causalhd.learners.refit import projection_on
from causalhd.learners.samples import arm_sample
from causalhd.registry import register
from causalhd.scores.augmented import exact_weights
from causalhd.scores.doubly_robust import contrasts
from causalhd.scores.propensity import Arms
from causalhd.solvers.projection import MOST_LEVERAGE


@register(
    "ipw",
    title="Inverse probability weighting",
    estimands=("ate", "att", "atc"),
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
    leverage_correction: bool = True,
) -> Estimate:
    """Weight each arm by its inverse logit propensity. The error allows for estimating the logit.

    Args:
        normalize: Scale each arm's weights to sum to 1. Without it the answer depends on the outcome's origin.
        clip: The least probability that a weight divides by. With no outcome model to repair it, any
            bound is a bias, so there is none by default.
        leverage_correction: Inflate each row's influence by its share of its arm's weight, and count the
            imbalance that the weights leave in the error.
    """
    arms = Arms.of(design, estimand)
    model = fit_logit(design, arms, clip)
    weights = arms.normalised(model.weighting.weights) if normalize else model.weighting.weights
    by_arm = weights[:, None] * (arms.arm[:, None] == np.arange(2))
    means = design.y @ by_arm
    terms = by_arm * (design.y[:, None] - means * normalize)
    influence = design.n * terms + propensity_influence(design, arms, model, terms)
    if not normalize:
        influence -= design.n * np.outer(arms.target_shares, means)
    effect = Estimate(means, influence)
    if leverage_correction:
        units = np.arange(design.n)
        if design.clusters is not None:  # a target arm's clusters are left to `Sampling`
            units = np.where(arms.arm == arms.target, units, design.n + 2 * design.clusters + arms.arm)
        leverage = np.bincount(units, arms.normalised(weights))[units] + (
            model.tangent.leverage if model.tangent else 0
        )
        influence /= 1 - np.minimum(leverage, MOST_LEVERAGE)[:, None]
        effect = Estimate(means, influence, shift=None if arms.known else _imbalance(design, arms, weights))
    effect = replace(contrasts(effect), weights=weights)
    return effect.described(model.weighting.notes, propensity=design.on_index(model.probability))


def _imbalance(design: Design, arms: Arms, weights: Array) -> Array:
    """How far a regression would move each arm's mean.

    A sample that lacks its share of rare, heavily weighted rows errs with too small a sandwich, but it shows here.
    """
    projections = {k: projection_on(arm_sample(design, k), np.arange(design.p)) for k in arms.modelled}
    shares = arms.normalised(weights)
    return np.bincount(arms.arm, (exact_weights(arms, projections, shares) - shares) * (design.y - design.y.mean()))
