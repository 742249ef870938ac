"""The doubly robust estimator with lasso-selected nuisances."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.selection.quantile_effects import quantile_effects
from causalhd.inference import Estimate
from causalhd.inference.variance import Sampling
from causalhd.learners.completion import Choice
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.samples import arm_sample
from causalhd.learners.union import assignment_lasso, union_of_controls
from causalhd.registry import register
from causalhd.scores.augmented import augmented, augmented_means, is_logistic, outcome_models, topped_up_weights
from causalhd.scores.distribution import EventEffects
from causalhd.scores.doubly_robust import contrasts, riesz
from causalhd.scores.instrument import both_effects, complier_effect
from causalhd.scores.propensity import Arms, inverse_probability, logit_propensity
from causalhd.scores.reporting import with_selection


@register(
    "lasso_aipw",
    title="Doubly robust lasso",
    estimands=("ate", "att", "atc", "late", "latt", "qte", "lqte"),
    instrument="optional",
    supports=("cluster", "weights", "keep", "propensity"),
    published={"c": 1.1, "refit": "separate", "leverage_correction": False},
    selects=True,
    use_when="Many controls of which few matter, a binary treatment, and average, complier or quantile effects.",
    citation="Belloni, Chernozhukov, Fernandez-Val and Hansen (2017)",
)
def lasso_aipw(
    design: Design,
    *,
    estimand: str,
    seed: int,
    quantiles: Sequence[float] | float | None = None,
    grid: Sequence[float] | None = None,
    c: float = 0.8,
    gamma: float | None = None,
    max_rounds: int = 15,
    refit: Literal["union", "separate"] = "union",
    family: Literal["gaussian", "binomial"] | None = None,
    clip: float | None = None,
    leverage_correction: bool = True,
    top_up: bool = True,
    small_sample: bool = True,
) -> Estimate:
    """Select controls by the plug-in lasso, refit the outcome and the propensity, and average the score.

    Args:
        quantiles: For "qte" and "lqte"; the nine deciles by default.
        grid: The thresholds at which those estimate the distribution functions; by default 40 or more
            quantiles of each arm.
        c: The plug-in penalty's constant.
        gamma: Its tail probability; 0.1 / log(n) by default.
        max_rounds: The most updates of the penalty's loadings.
        refit: Refit every model on the "union" of the selected controls, or each on its own.
        family: The outcome model; by default a logit for a binary outcome.
        clip: The least probability that a weight divides by.
        leverage_correction: Use leave-one-out residuals in the standard error.
        top_up: Rebalance the controls that were not selected.
        small_sample: False gives clusters the plain sandwich.
    """
    arms, rule, quantile = Arms.of(design, estimand), PlugIn(c, gamma, True, max_rounds), estimand.endswith("qte")
    for option, value in ({"family": family} if quantile else {"quantiles": quantiles, "grid": grid}).items():
        if value is not None:
            raise CausalError(f"{option}= does not apply to the estimand {estimand!r}. Leave it out, or set estimand=.")
    logistic, sampling = is_logistic(design, family), Sampling(design.weights, design.clusters, small_sample)
    if refit == "union":
        choice = union_of_controls(design, rule, complete=top_up)
        for_propensity = choice.columns
        for_outcome = for_take_up = dict.fromkeys((0, 1), for_propensity)
    else:
        for_propensity = assignment_lasso(design, rule).selected
        for_outcome = for_take_up = _by_arm(design, design.events, rule, logistic)
        if design.instrument:
            for_take_up = _by_arm(design, design.d, rule, logistic=True)
        sets = [for_propensity, *(own[k] for own in (for_outcome, for_take_up) for k in arms.modelled)]
        choice = Choice.of(design, np.unique(np.concatenate(sets)), complete=False)
    probability = logit_propensity(design, for_propensity)
    weighting = inverse_probability(arms, probability, clip)
    weights = weighting.weights
    models = outcome_models(design, arms, for_outcome, logistic=logistic, leverage_correction=leverage_correction)
    if quantile:
        final = topped_up_weights(design, arms, models.projections, weights) if top_up else None
        events = EventEffects(arms, models.projections, weights, final, design.clusters, leverage_correction)
        effect = quantile_effects(design, events, sampling, quantiles, grid, seed).described(models.notes)
    elif design.instrument:
        reduced_form = augmented(design, arms, models, weights, top_up=top_up)
        take_up = outcome_models(
            design, arms, for_take_up, y=design.d, logistic=True, leverage_correction=leverage_correction
        )
        first_stage = augmented_means(arms, take_up, weights, reduced_form.final_weights if top_up else None)
        effect = complier_effect(both_effects(reduced_form, contrasts(first_stage)), arms, sampling)
    else:
        effect = augmented(design, arms, models, weights, top_up=top_up)
        effect = replace(effect, riesz=riesz(arms, design.y, models.fitted, probability, clip))
    effect = with_selection(effect, design, choice)
    return effect.described(weighting.notes, propensity=design.on_index(probability))


def _by_arm(design: Design, response: Array, rule: PlugIn, logistic: bool) -> dict[int, Array]:
    """Each arm's own selection. The two share the penalty's tail probability."""
    halved = replace(rule, gamma=(rule.gamma or 0.1 / np.log(design.n)) / 2)
    return {
        k: plug_in_lasso(arm_sample(design, k), response, halved, logistic=logistic, kept=design.kept).selected
        for k in (0, 1)
    }
