"""Doubly robust means of several arms, with controls chosen by the group lasso."""

from causalhd.design import Design
from causalhd.errors import CausalError, require_between
from causalhd.inference import Estimate
from causalhd.learners.completion import Choice
from causalhd.learners.group_lasso import GroupFit, assignment_group_lasso, outcome_group_lasso
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.refit import Fit
from causalhd.learners.samples import arm_sample, whole_sample
from causalhd.learners.union import capped_union
from causalhd.registry import register
from causalhd.scores.doubly_robust import Nuisances
from causalhd.scores.outcomes import Family, family_of, outcome_models
from causalhd.scores.propensity import Arms, inverse_probability, logit_propensity
from causalhd.scores.reporting import propensity_table, target_notes, with_selection


@register(
    "farrell",
    title="Doubly robust group lasso",
    estimands=("ate", "att", "atc"),
    treatments=("binary", "categorical"),
    supports=("cluster", "weights", "keep", "propensity", "sparse"),
    published={"c": 1.1, "pooled_lasso": False, "leverage_correction": False},
    selects=True,
    use_when="Several treatment levels, and many controls of which the same few matter in each.",
    citation="Farrell (2015)",
)
def farrell(
    design: Design,
    *,
    estimand: str,
    c: float = 0.8,
    gamma: float | None = None,
    max_rounds: int = 15,
    outcome_penalty: float | None = None,
    treatment_penalty: float | None = None,
    pooled_lasso: bool = True,
    family: Family | None = None,
    clip: float | None = None,
    top_up: bool = True,
) -> Estimate:
    """Select controls for all arms together, refit the outcome and the propensities, and average the score.

    Args:
        c: The plug-in penalty's constant.
        gamma: Its tail probability; 0.1 / log(n) by default.
        max_rounds: The most updates of the penalty's loadings.
        outcome_penalty: A fixed penalty for the outcome's group lasso, on standardised controls.
        treatment_penalty: Likewise for the multinomial logit.
        pooled_lasso: Also take the controls that predict the outcome over all arms, which finds more confounders.
        family: The outcome model; by default a logit for a binary outcome.
        clip: The least probability that a weight divides by.
        top_up: Rebalance the controls that were not selected.
    """
    for option, level in (("outcome_penalty", outcome_penalty), ("treatment_penalty", treatment_penalty)):
        if level is not None:
            require_between(option, level, 0)
    arms, sample, family = Arms.of(design, estimand), whole_sample(design), family_of(design, family)
    if arms.known and treatment_penalty is not None:
        raise CausalError("With propensity= there is no treatment model to penalise. Leave treatment_penalty= out.")
    samples = [arm_sample(design, k) for k in range(arms.count)]
    fits: dict[str, Fit | GroupFit] = {}

    def select(rule: PlugIn) -> list[Fit | GroupFit]:
        fits["outcome"] = outcome_group_lasso(sample, samples, design.y, rule, design.kept, outcome_penalty)
        if not arms.known:
            fits["treatment"] = assignment_group_lasso(sample, arms.arm, rule, design.kept, treatment_penalty)
        if pooled_lasso:
            fits["pooled"] = plug_in_lasso(sample, design.events, rule, logistic=family == "binomial", kept=design.kept)
        return list(fits.values())

    selected = capped_union(select, PlugIn(c, gamma, True, max_rounds), design.kept, min(own.n for own in samples))
    choice = Choice.of(design, selected, complete=top_up, by_arm=True)
    outcomes = outcome_models(design, arms, choice.columns, family=family)
    probability = logit_propensity(design, choice.columns)
    weighting = inverse_probability(arms, probability, clip)
    nuisances = Nuisances(arms, outcomes, weighting.weights, probability, clip)
    effect = (nuisances.topped_up(design) if top_up else nuisances).effects()
    sets = {f"{name}_selected": design.named(fit.selected) for name, fit in fits.items()}
    notes = target_notes(design, arms.target) + weighting.notes
    effect = effect.described(notes, {}, propensity=propensity_table(design, probability), **sets)
    return with_selection(effect, design, choice)
