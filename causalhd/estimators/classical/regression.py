"""Outcome regression."""

from dataclasses import replace
from typing import Literal

import numpy as np

from causalhd.design import Design
from causalhd.estimators.classical.stacking import stacked_weights
from causalhd.inference import Estimate
from causalhd.registry import register
from causalhd.scores.augmented import augmented_means, is_logistic, outcome_models
from causalhd.scores.doubly_robust import contrasts
from causalhd.scores.propensity import Arms


@register(
    "regression",
    title="Outcome regression",
    estimands=("ate", "att", "atc"),
    treatments=("binary", "categorical"),
    supports=("cluster", "weights", "keep"),
    published={"leverage_correction": False},
    use_when="Few controls, and you trust a linear outcome model in each arm.",
    citation="Rubin (1977); Imbens and Wooldridge (2009)",
)
def regression(
    design: Design,
    *,
    estimand: str,
    family: Literal["gaussian", "binomial"] = "gaussian",
    leverage_correction: bool = True,
) -> Estimate:
    """Fit the outcome on all controls in each arm, and average the fits over the target population.

    Args:
        family: Least squares, or a logit for a binary outcome.
        leverage_correction: Use leave-one-out residuals in the standard error.
    """
    arms, logistic = Arms.of(design, estimand), is_logistic(design, family)
    models = outcome_models(
        design, arms, np.arange(design.p), logistic=logistic, leverage_correction=leverage_correction
    )
    # The residuals are orthogonal to these weights: they leave the estimate alone and carry its error.
    weights = stacked_weights(arms, models, arms.target_shares * (arms.arm == arms.target))
    imputed = augmented_means(arms, models, np.zeros(design.n))
    means = replace(augmented_means(arms, models, weights), params=imputed.params, slope=None)
    return replace(contrasts(means), weights=None if logistic else weights, notes=models.notes)
