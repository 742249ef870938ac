"""From weights to an effect: as they are, or augmented by an outcome model in each arm."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.balancing.lassos import Lasso, Penalties, outcome_lasso
from causalhd.estimators.balancing.reporting import by_arm
from causalhd.inference import Estimate
from causalhd.inference.corrections import covariance_of
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.samples import arm_sample
from causalhd.learners.union import union_of_controls
from causalhd.overlap import propensities
from causalhd.scores.checks import arm_name, require_room
from causalhd.scores.doubly_robust import Nuisances, with_means
from causalhd.scores.outcomes import Family, OutcomeModels, outcome_models
from causalhd.scores.propensity import Arms
from causalhd.scores.reporting import with_selection
from causalhd.solvers.projection import Projection

_MOST_REFITTED = 100  # beyond this many controls, topping up a selected few is quicker and more precise


def few_controls(design: Design, arms: Arms) -> bool:
    """Whether every weighted arm has five rows for each parameter."""
    return 5 * (design.p + 1) <= np.bincount(arms.arm)[arms.modelled].min()


def wants_top_up(top_up: bool | None, possible: bool, needs: str) -> bool:
    """The top-up is on wherever it can be, and is refused where it was asked for and cannot."""
    if top_up and not possible:
        raise CausalError(f"top_up=True needs {needs}. Leave top_up= out.")
    return possible if top_up is None else top_up


def with_regression(design: Design, arms: Arms, weights: Array, seed: int, *, top_up: bool) -> Estimate:
    """Augmented by least squares on all the controls if they are few, and otherwise after a lasso."""
    if few_controls(design, arms) and (design.p <= _MOST_REFITTED or not top_up):
        nuisances = nuisances_for(design, arms, outcome_models(design, arms, np.arange(design.p)), weights)
        nuisances = nuisances.made_exact() if design.sampling.small_sample else nuisances
        return nuisances.effects().described(facts={"Outcome model": "least squares"})
    if top_up:
        return with_top_up(design, arms, weights, union_models(design, arms))
    return with_lassos(design, arms, weights, {k: outcome_lasso(design, k, Penalties(seed)) for k in arms.modelled})


def nuisances_for(design: Design, arms: Arms, outcomes: OutcomeModels, weights: Array) -> Nuisances:
    """A sensitivity analysis is about the population, so the overlap check's propensity serves every method."""
    return Nuisances(arms, outcomes, weights, propensities(design)[:, 1])


def union_models(design: Design, arms: Arms, *, family: Family = "gaussian", y: Array | None = None) -> OutcomeModels:
    """Each arm's refit on the controls that predict the outcome or the treatment."""
    return outcome_models(design, arms, union_of_controls(design, PlugIn()).columns, y=y, family=family)


def with_top_up(design: Design, arms: Arms, weights: Array, outcomes: OutcomeModels) -> Estimate:
    """Augmented by `union_models`, with the other controls rebalanced."""
    effect = nuisances_for(design, arms, outcomes, weights).topped_up(design).effects()
    effect = effect.described(facts={"Outcome model": "refit, topped up"})
    return with_selection(effect, design, union_of_controls(design, PlugIn()))


def mean_leverage(design: Design, lassos: Mapping[int, Lasso]) -> Array:
    """In each arm, its lasso's parameters over its rows."""
    leverage = np.zeros(design.n)
    for k, lasso in lassos.items():
        sample, parameters = arm_sample(design, k), len(lasso.selected) + 1
        require_room(design, parameters, sample.n, arm_name(design, k))
        leverage[sample.rows] = parameters / sample.n
    return leverage


def with_lassos(design: Design, arms: Arms, weights: Array, lassos: Mapping[int, Lasso]) -> Estimate:
    """Augmented by shrunken fits, as the papers do."""
    fitted = {k: lasso.fitted for k, lasso in lassos.items()}
    outcomes = OutcomeModels(design.y, fitted, mean_leverage=mean_leverage(design, lassos))
    effect = nuisances_for(design, arms, outcomes, weights).effects()
    return with_lasso_details(effect, design, lassos).described(facts={"Outcome model": "penalised"})


def with_lasso_details(effect: Estimate, design: Design, lassos: Mapping[int, Lasso]) -> Estimate:
    selected = {f"selected_{('control', 'treated')[k]}": design.named(fit.selected) for k, fit in lassos.items()}
    levels = by_arm(design, {k: lasso.level for k, lasso in lassos.items()})
    return effect.described((), None, outcome_penalty=levels, **selected)


def calibration_score(design: Design, arms: Arms, weights: Array, curvature: Array) -> Estimate:
    """The sandwich of balancing weights: residuals from least squares weighted by the dual's curvature."""
    sizes = np.bincount(arms.arm)
    # The target's own fit only serves a sensitivity analysis, so it may be left out.
    fitted_arms = [k for k in (0, 1) if k != arms.target or 2 * design.p < sizes[k]]
    fits = {k: Projection(design.x, design.weights * curvature * (arms.arm == k)) for k in fitted_arms}
    outcomes = OutcomeModels(design.y, {k: fit.fitted(design.y) for k, fit in fits.items()}, tangents=fits)
    return nuisances_for(design, arms, outcomes, weights).effects()


def weighted_means(design: Design, arms: Arms, weights: Array) -> Array:
    return np.bincount(arms.arm, arms.normalised(weights) * design.y)


def as_plain(design: Design, arms: Arms, effect: Estimate) -> Estimate:
    """The difference of weighted means, with the standard error of `effect`."""
    assert effect.weights is not None
    plain = with_means(effect, params=weighted_means(design, arms, effect.weights), slope=None)
    return replace(plain, final_weights=None, riesz=None, facts=effect.facts | {"Outcome model": "none"})


def beside_augmented(design: Design, plain: Estimate, adjusted: Estimate) -> Estimate:
    """The plain estimate, with a note where the imbalance that is left has moved it."""
    value, error = adjusted.params[0], np.sqrt(covariance_of(adjusted, design.sampling)[0, 0])
    biased = plain.influence is None or abs(plain.params[0] - value) > error / 4
    note = (
        "These weights leave an imbalance, whose bias no standard error covers. "
        f"Augmented by an outcome model, the estimate is {value:.4g} (standard error {error:.3g})."
    )
    return plain.described(
        [note] if biased else [],
        {"Outcome model": "none", "If augmented": f"{value:.4g}"},
        augmented_estimate=float(value),
    )


def without_interval(effect: Estimate) -> Estimate:
    return with_means(effect, influence=None, shift=None, residuals=None)
