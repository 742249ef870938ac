"""A logit propensity as weights, and what estimating it adds to their error.

The index is the log odds of the focal arm: the target arm if there is one, else the treated.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.inference import Estimate
from causalhd.scores.propensity import Arms, logit_propensity
from causalhd.scores.weighting import weighted_difference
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


def logit_difference(
    design: Design, arms: Arms, index: Array, influence: Callable[[Array], Array], leverage: Array
) -> Estimate:
    """The difference of weighted means. `influence(v)` is that of the fitted index on `v @ index`."""
    weights, slope = logit_weights(arms, index)
    return weighted_difference(design, arms, weights, slope, influence, leverage)


def even_leverage(design: Design, parameters: int) -> Array:
    """That under which leaving a row out multiplies the variance by n / (n - parameters)."""
    return np.full(design.n, 1 - np.sqrt(1 - parameters / design.n))


def with_propensity(effect: Estimate, design: Design, arms: Arms, intercept: float, slopes: Array) -> Estimate:
    """Record the probability of treatment, and its logit's coefficients in the controls' own units."""
    sign, controls = -1 if arms.target == 0 else 1, design.controls
    raw = slopes / controls.scale
    order = np.argsort(controls.positions)
    coef = pd.Series([intercept - raw @ controls.centre, *raw[order]], ["Intercept", *design.named(order)])
    probability = design.on_index(expit(sign * (intercept + design.x @ slopes)))
    return effect.described(propensity=probability, propensity_coef=sign * coef)
