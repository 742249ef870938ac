"""Augmented inverse probability weighting with parametric models."""

from dataclasses import replace
from typing import Literal

import numpy as np

from causalhd.design import Design
from causalhd.estimators.classical.stacking import fit_logit, stacked_weights
from causalhd.inference import Estimate
from causalhd.registry import register
from causalhd.scores.doubly_robust import Nuisances, with_means
from causalhd.scores.outcomes import Family, family_of, outcome_models
from causalhd.scores.propensity import Arms


@register(
    "aipw",
    title="Augmented inverse probability weighting",
    estimands=("ate", "att", "atc", "overlap"),
    supports=("cluster", "weights", "keep", "propensity"),
    published={"leverage_correction": False, "variance": "score"},
    use_when="Few controls, and you trust either a linear outcome model or a logit for the treatment.",
    citation="Robins, Rotnitzky and Zhao (1994)",
)
def aipw(
    design: Design,
    *,
    estimand: str,
    family: Family = "gaussian",
    variance: Literal["stacked", "score"] = "stacked",
    clip: float | None = None,
) -> Estimate:
    """Outcome regression in each arm, corrected by the inverse-propensity-weighted residuals.

    Args:
        family: Least squares, a logit for a binary outcome, or a log-linear mean for counts or amounts.
        variance: "stacked" holds if either model is right; "score" needs both.
        clip: The least probability that a weight divides by.
    """
    arms, family = Arms.of(design, estimand), family_of(design, family)
    outcomes = outcome_models(design, arms, np.arange(design.p), family=family)
    logit = fit_logit(design, arms, clip)
    weights = logit.weighting.weights
    nuisances = Nuisances(arms, outcomes, weights, logit.probability, clip)
    effect = nuisances.effects()
    if variance == "stacked":
        means = replace(nuisances, exact=stacked_weights(nuisances.arms, outcomes, weights)).means()
        influence = means.influence
        if logit.index is not None:
            terms = [weights * (arms.arm == k) * (design.y - outcomes.fitted[k]) for k in (0, 1)]
            if arms.overlap:  # a row's share of the target is its weight squared, so it moves with the logit too
                target = nuisances.arms.target_shares
                terms = [terms[k] + 2 * target * (outcomes.fitted[k] - means.params[k]) for k in (0, 1)]
            influence = influence + np.column_stack([logit.index(own * logit.slope) for own in terms])
        effect = with_means(effect, influence=influence, residuals=means.residuals, explained=means.explained)
    return effect.described(logit.weighting.notes, propensity=design.on_index(logit.probability))
