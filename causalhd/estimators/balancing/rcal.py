"""Regularised calibrated estimation."""

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.balancing.adjustment import (
    as_plain,
    beside_augmented,
    nuisances_for,
    wants_top_up,
    with_lassos,
    without_interval,
)
from causalhd.estimators.balancing.lassos import Penalties, Tuned, outcome_lasso
from causalhd.estimators.balancing.odds import known_log_odds, odds_weights
from causalhd.estimators.balancing.programs import Solver, infeasible, solve
from causalhd.estimators.balancing.reporting import by_arm, with_diagnostics
from causalhd.inference import Estimate
from causalhd.learners.completion import Choice
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.refit import projection_on
from causalhd.learners.samples import arm_sample, whole_sample
from causalhd.learners.union import union_of_controls
from causalhd.registry import register
from causalhd.scores.checks import arm_name
from causalhd.scores.outcomes import Family, family_of, outcome_models
from causalhd.scores.propensity import Arms
from causalhd.scores.reporting import with_selection
from causalhd.solvers.losses import Calibrated
from causalhd.solvers.newton import Unbounded


@register(
    "rcal",
    title="Regularised calibrated estimation",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "weights", "keep", "propensity", "sparse"),
    published={"refit": False},
    selects=True,
    use_when="Many controls, and you want an interval that survives a wrong propensity or a wrong outcome model.",
    citation="Tan (2020)",
)
def rcal(
    design: Design,
    *,
    estimand: str,
    seed: int,
    family: Family | None = None,
    propensity_penalty: float | None = None,
    outcome_penalty: float | None = None,
    folds: int | None = None,
    refit: bool = True,
    augment: bool = True,
    top_up: bool | None = None,
    solver: Solver = "dual",
) -> Estimate:
    """Fit each arm's propensity by a lasso on the calibration loss, and its outcome weighted by the fitted odds.

    Args:
        family: The outcome model; by default a logit for a binary outcome, and otherwise linear.
        propensity_penalty: The largest imbalance left; by default it is cross-validated.
        outcome_penalty: Of the weighted outcome lassos. By default it is cross-validated, or with `refit`
            the plug-in lassos alone choose the controls.
        folds: Of the cross-validation; 5 by default.
        refit: Refit the weighted outcome model without a penalty, on the controls that predict the
            outcome or the treatment.
        augment: False gives regularised inverse probability weighting, which has the lasso's bias and
            no interval.
        top_up: With `refit`, rebalance the controls that it leaves out (the default).
        solver: "cvxpy" solves the propensity's primal program, at the chosen penalty, instead of its dual.
    """
    arms, model = Arms.of(design, estimand), family_of(design, family)
    penalties = Penalties(seed, folds, propensity_penalty, outcome_penalty)
    penalties.refuse_idle_folds(propensity=not arms.known, outcome=not refit)
    top_up = wants_top_up(top_up, refit and augment, "refit=True and augment=True")
    odds, details = _odds(design, arms, penalties, solver)
    weights, lassos = odds_weights(design, arms, odds), {}
    if not refit or outcome_penalty is not None:
        lassos = {k: outcome_lasso(design, k, penalties, model, row_weights=odds) for k in arms.modelled}
    if refit:
        own = [Choice(lasso.selected, lasso.selected) for lasso in lassos.values()]
        columns = Choice.joined([union_of_controls(design, PlugIn()), *own])
        effect = _refitted(design, arms, weights, odds, columns, model, top_up or not augment)
    else:
        effect = with_lassos(design, arms, weights, lassos)
    if not augment:
        effect = beside_augmented(design, without_interval(as_plain(design, arms, effect)), effect)
    return with_diagnostics(effect.described((), None, **details), design, arms)


def _odds(design: Design, arms: Arms, penalties: Penalties, solver: Solver) -> tuple[Array, dict[str, object]]:
    """Against each row's own arm, from a separate fit for each weighted arm; 1 in a target arm."""
    if (known := known_log_odds(design, penalties)) is not None:
        return np.where(arms.arm == arms.target, 1, np.exp((1 - 2 * design.d) * known)), {}
    sample, odds, levels, selected = whole_sample(design), np.ones(design.n), {}, {}
    for k in arms.modelled:
        loss = Calibrated(arms.arm != k)
        model = Tuned(design, sample, loss, design.d)
        try:
            levels[k] = penalties.propensity_penalty or model.best_level(penalties)
            solution = solve(sample, loss, model.penalty(sample, levels[k]), solver)
        except Unbounded as error:
            remedy = "Use a larger propensity_penalty=, fewer keep= terms, or another method."
            subject = f"{arm_name(design, k)} with the other"
            raise infeasible(design, loss, error, subject, remedy, levels.get(k, np.inf)) from None
        odds[loss.rows], selected[k] = np.maximum(solution.weights, 1e-300), design.named(solution.coef.nonzero()[0])
    return odds, {"propensity_penalty": by_arm(design, levels), "selected_propensity": by_arm(design, selected)}


def _refitted(
    design: Design, arms: Arms, weights: Array, odds: Array, choice: Choice, family: Family, top_up: bool
) -> Estimate:
    """The error uses the weights that the refit implies: the lasso's own are shrunken, and understate it."""
    outcomes = outcome_models(design, arms, choice.columns, family=family, row_weights=odds)
    nuisances = nuisances_for(design, arms, outcomes, weights).made_exact()
    if top_up:
        nuisances = nuisances.topped_up(
            design, {k: projection_on(arm_sample(design, k), choice.columns) for k in arms.modelled}
        )
    effect = nuisances.effects().described(facts={"Outcome model": "refit, topped up" if top_up else "refit"})
    return with_selection(effect, design, choice)
