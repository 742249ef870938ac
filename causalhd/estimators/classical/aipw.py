"""Augmented inverse probability weighting with parametric models."""

from dataclasses import replace
from typing import Literal

import numpy as np

from causalhd.design import Design
from causalhd.estimators.classical.stacking import fit_logit, propensity_influence, stacked_weights
from causalhd.inference import Estimate
from causalhd.registry import register
from causalhd.scores.augmented import augmented_means, exact_weights, is_logistic, outcome_models
from causalhd.scores.doubly_robust import contrasts, riesz
from causalhd.scores.propensity import Arms


@register(
    "aipw",
    title="Augmented inverse probability weighting",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "weights", "keep", "propensity"),
    published={"leverage_correction": False, "variance": "score"},
    use_when="Few controls, and you trust either a linear outcome model or a logit for the treatment.",
    citation="Robins, Rotnitzky and Zhao (1994)",
)
def aipw(
    design: Design,
    *,
    estimand: str,
    family: Literal["gaussian", "binomial"] = "gaussian",
    variance: Literal["stacked", "score"] = "stacked",
    clip: float | None = None,
    leverage_correction: bool = True,
) -> Estimate:
    """Outcome regression in each arm, corrected by the inverse-propensity-weighted residuals.

    Args:
        family: Least squares, or a logit for a binary outcome.
        variance: "stacked" holds if either model is right; "score" needs both.
        clip: The least probability that a weight divides by.
        leverage_correction: Use leave-one-out residuals in the standard error.
    """
    arms, logistic = Arms.of(design, estimand), is_logistic(design, family)
    models = outcome_models(
        design, arms, np.arange(design.p), logistic=logistic, leverage_correction=leverage_correction
    )
    model = fit_logit(design, arms, clip)
    weights = model.weighting.weights
    means = augmented_means(arms, models, weights)
    if variance == "stacked":
        stacked = augmented_means(arms, models, stacked_weights(arms, models, weights))
        terms = np.column_stack([weights * (arms.arm == k) * (design.y - models.fitted[k]) for k in (0, 1)])
        assert stacked.influence is not None
        means = replace(means, influence=stacked.influence + propensity_influence(design, arms, model, terms))
    effect = replace(
        contrasts(means),
        weights=weights,
        final_weights=exact_weights(arms, models.projections, weights),
        riesz=riesz(arms, design.y, models.fitted, model.probability, clip),
    )
    return effect.described(models.notes + model.weighting.notes, propensity=design.on_index(model.probability))
