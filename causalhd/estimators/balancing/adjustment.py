"""From weights to an effect: as they are, or augmented by an outcome model in each arm."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.balancing.lassos import Lasso, Tuning, outcome_lasso
from causalhd.estimators.balancing.reporting import by_arm
from causalhd.inference import Estimate
from causalhd.inference.estimate import Riesz
from causalhd.inference.variance import Sampling
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.samples import arm_sample
from causalhd.learners.union import union_of_controls
from causalhd.overlap import propensities
from causalhd.scores.augmented import OutcomeModels, augmented, exact_weights, outcome_models
from causalhd.scores.checks import arm_name, require_room
from causalhd.scores.doubly_robust import doubly_robust, riesz
from causalhd.scores.propensity import Arms
from causalhd.scores.reporting import with_selection
from causalhd.solvers.projection import Projection

MOST_LEVERAGE = 0.99
_MOST_REFITTED = 100  # beyond this many controls, topping up a selected few is quicker and more precise


def few_controls(design: Design, arms: Arms) -> bool:
    """Whether every weighted arm has five rows for each parameter."""
    return 5 * (design.p + 1) <= np.bincount(arms.arm)[arms.modelled].min()


def wants_top_up(top_up: bool | None, possible: bool, needs: str) -> bool:
    """The top-up is on wherever it can be, and is refused where it was asked for and cannot."""
    if top_up and not possible:
        raise CausalError(f"top_up=True needs {needs}. Leave top_up= out.")
    return possible if top_up is None else top_up


def with_regression(
    design: Design, arms: Arms, weights: Array, seed: int, *, small_sample: bool, top_up: bool
) -> Estimate:
    """Augmented by least squares on all the controls if they are few, and otherwise after a lasso."""
    if few_controls(design, arms) and (design.p <= _MOST_REFITTED or not top_up):
        models = outcome_models(design, arms, np.arange(design.p), leverage_correction=small_sample)
        implied = exact_weights(arms, models.projections, weights)
        effect = augmented(design, arms, models, implied if small_sample else weights, top_up=False)
        return _refitted(design, arms, replace(effect, weights=weights), models, "least squares")
    if top_up:
        return topped_up(design, arms, weights, union_models(design, arms, small_sample=small_sample))
    lassos = {k: outcome_lasso(design, k, Tuning(seed)) for k in arms.modelled}
    return with_lassos(design, arms, weights, lassos, power=small_sample)


def union_models(
    design: Design, arms: Arms, *, small_sample: bool, logistic: bool = False, y: Array | None = None
) -> OutcomeModels:
    """Each arm's refit on the controls that predict the outcome or the treatment."""
    union = union_of_controls(design, PlugIn()).columns
    return outcome_models(design, arms, union, y=y, logistic=logistic, leverage_correction=small_sample)


def topped_up(design: Design, arms: Arms, weights: Array, models: OutcomeModels) -> Estimate:
    """Augmented by `union_models`, with the other controls rebalanced."""
    effect = _refitted(design, arms, augmented(design, arms, models, weights, top_up=True), models, "refit, topped up")
    return with_selection(effect, design, union_of_controls(design, PlugIn()))


def _refitted(design: Design, arms: Arms, effect: Estimate, models: OutcomeModels, label: str) -> Estimate:
    return replace(effect, riesz=sensitivity_parts(design, arms, models.fitted)).described(
        facts={"Outcome model": label}
    )


def sensitivity_parts(design: Design, arms: Arms, fitted: Mapping[int, Array]) -> Riesz | None:
    """They are properties of the population, so the overlap check's propensity serves every method."""
    return riesz(arms, design.y, fitted, propensities(design)[:, 1], None) if len(fitted) == 2 else None


def inflated_residuals(design: Design, lassos: Mapping[int, Lasso], power: float) -> Array:
    """Each arm's residuals times (m / (m - df))^power, for the m rows and df parameters of its lasso."""
    residuals = np.zeros(design.n)
    for k, lasso in lassos.items():
        sample, parameters = arm_sample(design, k), len(lasso.selected) + 1
        require_room(design, parameters, sample.n, arm_name(design, k))
        residuals[sample.rows] = (design.y - lasso.fitted)[sample.rows] * (sample.n / (sample.n - parameters)) ** power
    return residuals


def with_lassos(design: Design, arms: Arms, weights: Array, lassos: Mapping[int, Lasso], *, power: float) -> Estimate:
    """Augmented by shrunken fits, as the papers do."""
    fitted = {k: lasso.fitted for k, lasso in lassos.items()}
    effect = doubly_robust(arms, design.y, fitted, weights, inflated_residuals(design, lassos, power))
    effect = amended(effect, jackknifed=False)
    effect = replace(effect, riesz=sensitivity_parts(design, arms, fitted))
    return with_lasso_details(effect, design, lassos).described(facts={"Outcome model": "penalised"})


def with_lasso_details(effect: Estimate, design: Design, lassos: Mapping[int, Lasso]) -> Estimate:
    selected = {f"selected_{('control', 'treated')[k]}": design.named(fit.selected) for k, fit in lassos.items()}
    levels = by_arm(design, {k: lasso.level for k, lasso in lassos.items()})
    return effect.described((), None, outcome_penalty=levels, **selected)


def amended(effect: Estimate, **changes: object) -> Estimate:
    """The same changes to the arms' means and to their contrast."""
    assert effect.arm_means is not None
    means = replace(effect.arm_means, **changes)  # type: ignore[arg-type]
    contrast = means.combined(np.array([[-1.0, 1.0]]))
    shared = {name: getattr(contrast, name) for name in changes}
    return replace(effect, arm_means=means, **shared)


def calibration_score(design: Design, arms: Arms, weights: Array, curvature: Array, *, small_sample: bool) -> Estimate:
    """The sandwich of balancing weights: residuals from least squares weighted by the dual's curvature."""
    fitted, deleted = {}, np.zeros(design.n)
    for k in range(2):
        own = arms.arm == k
        if k == arms.target and 2 * design.p >= own.sum():  # this fit only serves a sensitivity analysis
            continue
        projection = Projection(design.x, design.weights * curvature * own)
        fitted[k] = projection.fitted(design.y)
        deleted[own] = projection.deleted(design.y - fitted[k], design.clusters, MOST_LEVERAGE)[own]
    effect = doubly_robust(arms, design.y, fitted, weights, deleted if small_sample else None)
    return replace(effect, riesz=sensitivity_parts(design, arms, fitted))


def weighted_means(design: Design, arms: Arms, weights: Array) -> Array:
    return np.bincount(arms.arm, arms.normalised(weights) * design.y)


def as_plain(design: Design, arms: Arms, effect: Estimate) -> Estimate:
    """The difference of weighted means, with the standard error of `effect`."""
    assert effect.weights is not None
    plain = amended(effect, params=weighted_means(design, arms, effect.weights), slope=None)
    return replace(plain, final_weights=None, riesz=None, facts=effect.facts | {"Outcome model": "none"})


def beside_augmented(design: Design, plain: Estimate, adjusted: Estimate) -> Estimate:
    """The plain estimate, with a note where the imbalance that is left has moved it."""
    value, error = adjusted.params[0], np.sqrt(Sampling(design.weights, design.clusters).covariance(adjusted)[0, 0])
    biased = plain.influence is None or abs(plain.params[0] - value) > error / 4
    note = (
        "These weights leave an imbalance, whose bias no standard error covers. "
        f"Augmented by an outcome model, the estimate is {value:.4g} (standard error {error:.3g})."
    )
    return plain.described(
        [note] * bool(biased),
        {"Outcome model": "none", "If augmented": f"{value:.4g}"},
        augmented_estimate=float(value),
    )


def without_interval(effect: Estimate) -> Estimate:
    return amended(effect, influence=None, shift=None)
