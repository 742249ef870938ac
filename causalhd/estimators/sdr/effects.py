"""From index models to average effects: the doubly robust score, or the papers' imputation."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, require_count
from causalhd.estimators.sdr.fitted import Fitted, Reduction, smallest_arm, with_directions
from causalhd.estimators.sdr.imputation import DRAWS, imputed_means, undersmoothed
from causalhd.inference import Estimate
from causalhd.learners.crossfit import Split, cross_fit
from causalhd.learners.folds import draw_folds
from causalhd.learners.refit import projection_on
from causalhd.learners.samples import arm_sample, whole_sample
from causalhd.parallel import generator
from causalhd.scores.checks import check_support, refuse_reproduced
from causalhd.scores.doubly_robust import Nuisances, contrasts
from causalhd.scores.outcomes import outcome_models
from causalhd.scores.propensity import Arms, bounds, inverse_probability

Estimator = Literal["augmented", "imputation"]


@dataclass(frozen=True, eq=False)
class ConditionalEffect:
    """The treated arm's regression less the control arm's."""

    fitted: Fitted
    own: Array  # at the rows of the fit, each without its own cluster in the kernel regressions
    intercept: float = 0.0  # of the linear correction
    slopes: Array | None = None

    def __call__(self, x: Array | None) -> Array:
        if x is None:
            return self.own
        control, treated = self.fitted.predict(x, count=2)
        linear = 0.0 if self.slopes is None else x[:, self.fitted.selected] @ self.slopes
        return treated - control + self.intercept + linear


def index_effect(
    design: Design,
    estimand: str,
    seed: int,
    reduction: Reduction,
    *,
    folds: int,
    clip: float | None,
    estimator: Estimator = "augmented",
    draws: int | None = None,
    top_up: bool = False,
) -> tuple[Estimate, Array]:
    """The effect, and the columns that the models use."""
    require_count("folds", folds)
    arms, imputing = Arms.of(design, estimand), estimator == "imputation"
    bounds(arms, clip)  # refuses a bad value before the work
    unused = {"clip": clip, "folds": folds if folds > 1 else None, "propensity": design.propensity}
    for option, value in (unused if imputing else {"draws": draws}).items():
        if value is not None:
            raise CausalError(f"{option}= does not apply to estimator={estimator!r}. Leave one of them out.")
    if draws is not None:
        require_count("draws", draws, 20)

    count = 2 if design.propensity is not None or (imputing and not reduction.shared) else 3
    fitted = reduction.fit(design, np.arange(design.n), count)
    notes = _check_arms(design, arms, fitted.selected)
    if imputing:
        fitted = undersmoothed(fitted) if reduction.tuning.bandwidth is None else fitted
        means, own = imputed_means(design, arms, reduction, fitted, draws or DRAWS, seed)
        effect = replace(contrasts(means), predict=ConditionalEffect(fitted, own)).described(notes)
    else:
        predicted = _held_out(design, reduction, fitted, folds, seed)
        effect = _augmented(design, arms, fitted, predicted, clip, top_up)
    return with_directions(effect, design, fitted, reduction), fitted.selected


def _check_arms(design: Design, arms: Arms, columns: Array) -> list[str]:
    notes = []
    for k in arms.modelled:
        projection = projection_on(arm_sample(design, k), columns)
        refuse_reproduced(design, projection, columns, design.y, design.outcome)
        notes += check_support(design, projection, columns, k, arms.target_shares)
    refuse_reproduced(design, projection_on(whole_sample(design), columns), columns, design.d, design.treatment.name)
    return notes


def _held_out(design: Design, reduction: Reduction, fitted: Fitted, folds: int, seed: int) -> Array:
    """Each model at each row, without that row's cluster in the smoother; with folds, in any step."""
    if folds == 1:
        return fitted.predict(design.x, np.arange(design.n) if design.clusters is None else design.clusters)
    sample = whole_sample(design)
    fold = draw_folds(sample, folds, generator(seed), design.treatment.arm)
    return cross_fit(sample, [fold], _Refitted(design, reduction, len(fitted.models)), seed)[0].T


@dataclass(frozen=True, eq=False)
class _Refitted:
    """Every step on the rows outside a fold."""

    design: Design
    reduction: Reduction
    count: int
    effort = 100

    def __call__(self, split: Split) -> Array:
        smallest_arm(self.design, split.training.rows, " outside one fold")
        return self.reduction.fit(self.design, split.training.rows, self.count).predict(self.design.x[split.held]).T


def _augmented(
    design: Design, arms: Arms, fitted: Fitted, predicted: Array, clip: float | None, top_up: bool
) -> Estimate:
    """The doubly robust score, after regressing each arm's residuals on the columns.

    An error in the directions spoils the outcome's model and the propensity together, which the score cannot
    repair. That error is close to linear in the controls, and the regression takes it out.
    """
    curves = predicted[:2].clip(design.y.min(), design.y.max()) if design.binary_outcome else predicted[:2]
    probability = predicted[2] if design.propensity is None else design.propensity
    weighting = inverse_probability(arms, probability, clip)
    residual = design.y - np.where(design.d == 1, curves[1], curves[0])
    linear = outcome_models(design, arms, fitted.selected, y=residual)
    outcomes = linear.added_to(design.y, dict(enumerate(curves)))
    nuisances = Nuisances(arms, outcomes, arms.normalised(weighting.weights), probability, clip).made_exact()
    effect = (nuisances.topped_up(design) if top_up else nuisances).effects()

    control, treated = (linear.projections[k].coefficients(residual) for k in (0, 1))
    own = outcomes.fitted[1] - outcomes.fitted[0]
    effect = replace(effect, predict=ConditionalEffect(fitted, own, treated[0] - control[0], treated[1] - control[1]))
    return effect.described(weighting.notes, propensity=design.on_index(probability))
