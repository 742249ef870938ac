"""The doubly robust estimator with lasso-selected nuisances."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.selection.quantile_effects import quantile_effects
from causalhd.inference import Estimate
from causalhd.learners.completion import Choice
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.samples import arm_sample
from causalhd.learners.union import assignment_lasso, union_of_controls
from causalhd.registry import register
from causalhd.scores.distribution import EventEffects
from causalhd.scores.doubly_robust import Nuisances, contrasts
from causalhd.scores.instrument import both_effects, complier_effect
from causalhd.scores.outcomes import Family, family_of, outcome_models
from causalhd.scores.propensity import Arms, inverse_probability, logit_propensity
from causalhd.scores.reporting import with_selection


@register(
    "lasso_aipw",
    title="Doubly robust lasso",
    estimands=("ate", "att", "atc", "overlap", "late", "latt", "qte", "lqte"),
    instrument="optional",
    supports=("cluster", "weights", "keep", "propensity", "sparse"),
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
    family: Family | None = None,
    clip: float | None = None,
    top_up: bool = True,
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
        top_up: Rebalance the controls that were not selected.
    """
    arms, rule = Arms.of(design, estimand), PlugIn(c, gamma, True, max_rounds)
    _refuse_unused(estimand, family=family, quantiles=quantiles, grid=grid)
    family = family_of(design, family)
    logistic = family == "binomial"
    chosen = _together(design, rule, top_up) if refit == "union" else _separately(design, arms, rule, logistic)

    probability = logit_propensity(design, chosen.for_propensity)
    weighting = inverse_probability(arms, probability, clip)
    outcomes = outcome_models(design, arms, chosen.for_outcome, family=family)
    nuisances = Nuisances(arms, outcomes, weighting.weights, probability, clip)
    nuisances = nuisances.topped_up(design) if top_up else nuisances

    if estimand.endswith("qte"):
        events = EventEffects(arms, outcomes.projections, nuisances.weights, nuisances.final)
        effect = quantile_effects(design, events, quantiles, grid, seed).described(outcomes.notes)
    elif design.instrument:
        take_up = outcome_models(design, arms, chosen.for_take_up, y=design.d, family="binomial")
        first_stage = contrasts(replace(nuisances, outcomes=take_up).means())
        effect = complier_effect(both_effects(nuisances.effects(), first_stage, design.sampling), arms, design.sampling)
    else:
        effect = nuisances.effects()
    effect = with_selection(effect, design, chosen.choice)
    return effect.described(weighting.notes, propensity=design.on_index(probability))


def _refuse_unused(estimand: str, **options: object) -> None:
    for option in ("family",) if estimand.endswith("qte") else ("quantiles", "grid"):
        if options[option] is not None:
            raise CausalError(
                f"{option}= does not apply to the estimand {estimand!r}. Leave it out, or set estimand=.",
                *({"estimand": name} for name in ("qte", "lqte") if option != "family"),
                {option: None},
            )


class _Chosen(NamedTuple):
    """The controls of each model; those of the outcome and of take-up by arm."""

    choice: Choice
    for_propensity: Array
    for_outcome: dict[int, Array]
    for_take_up: dict[int, Array]


def _together(design: Design, rule: PlugIn, complete: bool) -> _Chosen:
    choice = union_of_controls(design, rule, complete=complete)
    both_arms = dict.fromkeys((0, 1), choice.columns)
    return _Chosen(choice, choice.columns, both_arms, both_arms)


def _separately(design: Design, arms: Arms, rule: PlugIn, logistic: bool) -> _Chosen:
    for_propensity = assignment_lasso(design, rule).selected
    for_outcome = _by_arm(design, design.events, rule, logistic)
    for_take_up = _by_arm(design, design.d, rule, logistic=True) if design.instrument else for_outcome
    used = np.unique(
        np.concatenate([for_propensity, *(own[k] for own in (for_outcome, for_take_up) for k in arms.modelled)])
    )
    return _Chosen(Choice(used, used), for_propensity, for_outcome, for_take_up)


def _by_arm(design: Design, response: Array, rule: PlugIn, logistic: bool) -> dict[int, Array]:
    """Each arm's own selection. The two share the penalty's tail probability."""
    halved = replace(rule, gamma=(rule.gamma or 0.1 / np.log(design.n)) / 2)
    return {
        k: plug_in_lasso(arm_sample(design, k), response, halved, logistic=logistic, kept=design.kept).selected
        for k in (0, 1)
    }
