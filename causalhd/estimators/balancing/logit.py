"""A logit propensity as weights, and what estimating it adds to their error.

The index is the log odds of the focal arm: the target arm if there is one, else the treated.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.balancing.adjustment import amended
from causalhd.inference import Estimate
from causalhd.scores.doubly_robust import contrasts
from causalhd.scores.propensity import Arms, logit_propensity
from causalhd.solvers.distances import Entropy
from causalhd.solvers.losses import Balancing, Calibrated, expit
from causalhd.solvers.projection import Projection


def focal(arms: Arms) -> Array:
    return (arms.arm == (arms.target != 0)).astype(float)


def cbps_loss(arms: Arms) -> Balancing:
    """Its first-order conditions say that the inverse probability weights balance the arms."""
    member = focal(arms)
    return Balancing(Entropy(), 1 - 2 * member, 2 * member - 1) if arms.target is None else Calibrated(member)


def logit_weights(arms: Arms, index: Array) -> tuple[Array, Array]:
    """Weights that sum to 1 in each arm, and the slope of their logarithm in the index, before that scaling."""
    other = 1 - focal(arms)
    if arms.target is None:
        sign = 2 * other - 1
        return arms.normalised(arms.weights * (1 + np.exp(sign * index))), sign * expit(sign * index)
    return arms.normalised(arms.weights * np.exp(other * index)), other


def likelihood_index(design: Design, arms: Arms) -> Array:
    """Of the plain logit on every control."""
    chance = logit_propensity(design, np.arange(design.p)).clip(1e-12, 1 - 1e-12)
    return np.log(chance / (1 - chance)) * (-1 if arms.target == 0 else 1)


def coordinates(projection: Projection, index: Array) -> Array:
    """Of an index, in the orthonormal basis."""
    return (projection.shares * index) @ projection.basis


def weighted_difference(design: Design, arms: Arms, index: Array, influence: Callable[[Array], Array]) -> Estimate:
    """The difference of weighted means. `influence(v)` is that of the fitted index on `v @ index`."""
    weights, slope = logit_weights(arms, index)
    by_arm = weights[:, None] * (arms.arm[:, None] == np.arange(2))
    means = design.y @ by_arm
    terms = by_arm * (design.y[:, None] - means)
    stacked = design.n * terms + np.column_stack([influence(own * slope) for own in terms.T])
    return replace(contrasts(Estimate(means, stacked)), weights=weights)


def with_degrees_of_freedom(effect: Estimate, parameters: int) -> Estimate:
    """Its variance times n / (n - parameters)."""
    assert effect.arm_means is not None and effect.arm_means.influence is not None
    influence = effect.arm_means.influence
    return amended(effect, influence=influence * np.sqrt(len(influence) / (len(influence) - parameters)))


def with_propensity(effect: Estimate, design: Design, arms: Arms, intercept: float, slopes: Array) -> Estimate:
    """Record the probability of treatment, and its logit's coefficients in the controls' own units."""
    sign, controls = -1 if arms.target == 0 else 1, design.controls
    raw = slopes / controls.scale
    order = np.argsort(controls.positions)
    coef = pd.Series([intercept - raw @ controls.centre, *raw[order]], ["Intercept", *design.named(order)])
    probability = design.on_index(expit(sign * (intercept + design.x @ slopes)))
    return effect.described(propensity=probability, propensity_coef=sign * coef)
