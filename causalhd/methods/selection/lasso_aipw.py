"""The doubly robust estimator with lasso-selected nuisances."""

from dataclasses import replace
from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.inference import Estimate
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.samples import arm_sample
from causalhd.learners.union import assignment_lasso, union_of_controls
from causalhd.registry import register
from causalhd.scores.augmented import augmented, is_logistic, outcome_models
from causalhd.scores.doubly_robust import riesz
from causalhd.scores.propensity import Arms, inverse_probability, logit_propensity
from causalhd.scores.reporting import with_selection


@register(
    "lasso_aipw",
    title="Doubly robust lasso",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "weights", "keep", "propensity"),
    published={"c": 1.1, "refit": "separate", "leverage_correction": False},
    use_when="Many controls of which few matter, a binary treatment, and effects that may vary.",
    citation="Belloni, Chernozhukov, Fernandez-Val and Hansen (2017)",
)
def lasso_aipw(
    design: Design,
    *,
    estimand: str,
    c: float = 0.8,
    gamma: float | None = None,
    max_rounds: int = 15,
    refit: Literal["union", "separate"] = "union",
    family: Literal["gaussian", "binomial"] | None = None,
    clip: float | None = None,
    leverage_correction: bool = True,
    top_up: bool = True,
) -> Estimate:
    """Select controls by the plug-in lasso, refit the outcome and the propensity, and average the score.

    Args:
        c: The plug-in penalty's constant.
        gamma: Its tail probability; 0.1 / log(n) by default.
        max_rounds: The most updates of the penalty's loadings.
        refit: Refit every model on the "union" of the selected controls, or each on its own.
        family: The outcome model; by default a logit for a 0/1 outcome.
        clip: The least probability that a weight divides by.
        leverage_correction: Use leave-one-out residuals in the standard error.
        top_up: Rebalance the controls that were not selected.
    """
    arms, rule, logistic = (
        Arms.of(design, estimand),
        PlugIn(c, gamma, True, max_rounds),
        is_logistic(design, family),
    )
    if refit == "union":
        for_propensity = union_of_controls(design, rule)
        for_outcome = dict.fromkeys((0, 1), for_propensity)
    else:
        for_propensity = assignment_lasso(design, rule).selected
        for_outcome = _by_arm(design, design.y, rule, logistic)
    probability = logit_propensity(design, for_propensity)
    weighting = inverse_probability(arms, probability, clip)
    models = outcome_models(design, arms, for_outcome, logistic=logistic, leverage_correction=leverage_correction)
    effect = augmented(design, arms, models, weighting.weights, top_up=top_up)
    effect = replace(effect, riesz=riesz(arms, design.y, models.fitted, probability, clip))
    selected = np.unique(np.concatenate([for_propensity, *(for_outcome[k] for k in arms.modelled)]))
    return with_selection(effect, design, selected).described(weighting.notes, propensity=design.on_index(probability))


def _by_arm(design: Design, response: Array, rule: PlugIn, logistic: bool) -> dict[int, Array]:
    """Each arm's own selection. The two share the penalty's tail probability."""
    halved = replace(rule, gamma=(rule.gamma or 0.1 / np.log(design.n)) / 2)
    return {
        k: plug_in_lasso(arm_sample(design, k), response, halved, logistic=logistic, kept=design.kept).selected
        for k in (0, 1)
    }
