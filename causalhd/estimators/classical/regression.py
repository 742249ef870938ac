"""Outcome regression."""

from dataclasses import replace

import numpy as np

from causalhd.design import Design
from causalhd.estimators.classical.stacking import stacked_weights
from causalhd.inference import Estimate
from causalhd.registry import register
from causalhd.scores.doubly_robust import Nuisances, contrasts
from causalhd.scores.outcomes import Family, family_of, outcome_models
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
    family: Family = "gaussian",
) -> Estimate:
    """Fit the outcome on all controls in each arm, and average the fits over the target population.

    Args:
        family: Least squares, a logit for a binary outcome, or a log-linear mean for counts or amounts.
    """
    arms, family = Arms.of(design, estimand), family_of(design, family)
    outcomes = outcome_models(design, arms, np.arange(design.p), family=family)
    # The residuals are orthogonal to these weights: they leave the estimate alone and carry its error.
    weights = stacked_weights(arms, outcomes, arms.target_shares * (arms.arm == arms.target))
    imputed = Nuisances(arms, outcomes, np.zeros(design.n)).means().params
    means = replace(Nuisances(arms, outcomes, weights).means(), params=imputed, slope=None)
    return replace(contrasts(means), weights=weights if family == "gaussian" else None, notes=outcomes.notes)
