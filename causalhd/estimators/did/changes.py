"""The doubly robust effect on the treated, applied to changes in the outcome."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError, counted, listing
from causalhd.inference import Estimate
from causalhd.inference.stacking import FittedIndex
from causalhd.learners.crossfit import Learner, Separately, cross_fit
from causalhd.overlap import MOST_UNMATCHED
from causalhd.scores.checks import CHANCE
from causalhd.scores.cross_fitted import ArmModels, averaged, by_arm, membership
from causalhd.scores.doubly_robust import Nuisances
from causalhd.scores.outcomes import OutcomeModels
from causalhd.scores.propensity import Arms, inverse_probability
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Calibrated, Logistic, Loss, expit
from causalhd.solvers.newton import Newton, Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample

MOST_PROPENSITY = 0.995  # of a comparison unit that still gets weight
UNITS_PER_CONTROL = 5  # in the smaller group of a cell, for an unpenalised propensity


@dataclass(frozen=True, eq=False)
class Changes:
    """One cohort and its comparison units."""

    name: str
    units: Array
    arms: Arms
    x: Array
    names: Sequence[str]  # of the columns of x
    y: Array  # cells x units
    sensitivity: bool  # also model the treated, as a sensitivity analysis needs
    without_controls: dict[str, object]  # the last remedy
    notes: list[str] = field(default_factory=list)

    def effect(self, y: Array, fitted: dict[int, Array], weights: Array, chance: Array) -> Estimate:
        if self.sensitivity and 1 not in fitted:
            fitted = fitted | {1: Projection(self.x, self.arms.target_shares).fitted(y)}
        outcomes = OutcomeModels(y, fitted)
        return Nuisances(
            self.arms, outcomes, weights, chance if self.sensitivity else None, 1 - MOST_PROPENSITY
        ).effects()

    def no_overlap(self, coef: Array) -> CausalError:
        worst = [self.names[j] for j in np.argsort(-np.abs(coef))[:3] if coef[j]]
        return CausalError(
            f"The controls set {self.name} apart from its comparison units, above all {listing(worst)}, so its "
            "units have no counterparts. Use fewer controls, or drop those units."
        )


Estimator = Callable[[Changes], list[Estimate]]


def unadjusted(changes: Changes) -> list[Estimate]:
    """A difference in means. Only a sensitivity analysis needs it in the form of a model."""
    if changes.sensitivity:
        return regression(changes)
    arm, weights = changes.arms.arm, changes.arms.normalised(changes.arms.weights)
    signed = len(arm) * np.where(arm == 1, weights, -weights)
    means = [np.bincount(arm, weights * y) for y in changes.y]
    return [Estimate(own[1] - own[0], signed * (y - own[arm]), weights=weights) for y, own in zip(changes.y, means)]


def parametric(changes: Changes) -> list[Estimate]:
    """Sant'Anna and Zhao (2020): a logit and least squares, with both fits counted in the error."""
    arms, d = changes.arms, 1.0 * changes.arms.arm
    outcome = _outcome_model(changes, arms.weights * (1 - d))
    index = _propensity_index(changes, Logistic(d))
    chance = expit(index)
    _require_overlap(changes, chance)
    trimmed = (d == 0) & (chance >= MOST_PROPENSITY)
    if trimmed.any():
        changes.notes.append(
            f"For {changes.name}, {counted(int(trimmed.sum()), 'comparison unit')} with a propensity of "
            f"{MOST_PROPENSITY} or more got no weight."
        )
    weights = arms.normalised(arms.weights * np.where(d == 1, 1, np.exp(np.minimum(index, 700)) * ~trimmed))
    own, logit = weights * (1 - d), FittedIndex.of_logit(changes.x, arms.weights, d, chance)
    stacked = outcome.exact_weights(own, arms.target_shares)
    effects = []
    for y in changes.y:
        fitted = outcome.fitted(y)
        fitted += own @ (y - fitted)
        effect, residual = changes.effect(y, {0: fitted}, weights, chance), y - fitted
        assert effect.influence is not None
        from_outcome = len(y) * (stacked - own) * outcome.residual(y)
        influence = effect.influence[:, 0] - from_outcome - logit(own * residual)
        effects.append(replace(effect, influence=influence, weights=weights * d + stacked))
    return effects


def regression(changes: Changes) -> list[Estimate]:
    """Least squares on the comparison units alone, for a cohort too small to have a propensity."""
    arms = changes.arms
    outcome = _outcome_model(changes, arms.weights * (arms.arm == 0))
    weights = arms.target_shares + outcome.exact_weights(np.zeros(len(arms.arm)), arms.target_shares)
    chance = np.full(len(arms.arm), np.average(arms.arm, weights=arms.weights))
    return [changes.effect(y, {0: outcome.fitted(y)}, weights, chance) for y in changes.y]


def by_size(changes: Changes) -> list[Estimate]:
    """Doubly robust where both groups are large enough for a logit."""
    if np.bincount(changes.arms.arm).min() >= UNITS_PER_CONTROL * len(changes.names):
        return parametric(changes)
    return regression(changes)


def calibrated(changes: Changes) -> list[Estimate]:
    """Their improved estimator: the odds balance the controls exactly, so neither fit adds to the error."""
    arms, d = changes.arms, 1.0 * changes.arms.arm
    index = _propensity_index(changes, Calibrated(d))
    weights = arms.normalised(arms.weights * np.exp(index * (1 - d)))
    outcome = _outcome_model(changes, weights * (1 - d))
    return [changes.effect(y, {0: outcome.fitted(y)}, weights, expit(index)) for y in changes.y]


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """Chang (2020), with normalised weights. Each partition gives a fold to every unit of the panel."""

    outcome_learner: Learner
    propensity_learner: Learner
    partitions: list[Array]
    clusters: Array | None
    clip: float
    seed: int

    def __call__(self, changes: Changes) -> list[Estimate]:
        arms, modelled = changes.arms, [0, 1] if changes.sensitivity else [0]
        outcomes = [by_arm(arms, "outcome", y, self.outcome_learner, False, modelled) for y in changes.y]
        models = ArmModels(arms, outcomes, membership(arms, "propensity", self.propensity_learner))
        partitions = [np.unique(folds[changes.units], return_inverse=True)[1] for folds in self.partitions]
        sample = Sample(changes.x, arms.weights, None if self.clusters is None else self.clusters[changes.units])
        repeats, bounded = [], np.zeros(len(arms.arm), dtype=bool)
        for predictions in cross_fit(sample, partitions, Separately(models.nuisances), self.seed):
            fitted, chance = models.unpack(predictions)
            _require_overlap(changes, chance)
            weighting = inverse_probability(arms, chance, self.clip)
            bounded |= weighting.bounded
            weights = arms.normalised(weighting.weights + 1e-300)
            repeats.append([changes.effect(y, own, weights, chance) for y, own in zip(changes.y, fitted)])
        if count := int(bounded.sum()):
            changes.notes.append(f"For {changes.name} the propensity was bounded in {counted(count, 'unit')}.")
        # Means, unlike medians, commute with the sums over cells.
        return [averaged(splits) for splits in zip(*repeats)]


def _propensity_index(changes: Changes, loss: Loss) -> Array:
    whitened = Projection(changes.x, changes.arms.weights)
    problem = Newton(Sample(whitened.basis[:, 1:], changes.arms.weights), loss)
    try:
        minimise(problem, Penalty(np.zeros(whitened.rank - 1)))
    except Unbounded:
        raise changes.no_overlap(whitened.coefficients(problem.index)[1]) from None
    return problem.index


def _outcome_model(changes: Changes, weights: Array) -> Projection:
    """Least squares on the comparison units, which must span the treated units' controls."""
    model, treated = Projection(changes.x, weights), changes.arms.arm == 1
    if model.rank > np.count_nonzero(weights) / 2:
        raise CausalError(
            f"The outcome model has {model.rank} parameters for the {np.count_nonzero(weights):,} units compared with "
            f"{changes.name}; half is the most. Use fewer controls, or cross-fit.",
            {"nuisance": "crossfit"},
            changes.without_controls,
        )
    if model.rank <= changes.x.shape[1]:
        broken, involved, _ = model.off_support(np.flatnonzero(treated))
        if count := int(broken.sum()):
            if len(changes.names) * treated.mean() ** count < CHANCE:
                raise changes.no_overlap(np.isin(np.arange(len(changes.names)), involved) * 1.0)
            changes.notes.append(
                f"In {changes.name}, values of {listing(changes.names[j] for j in involved)} that no comparison "
                f"unit has occur in {counted(count, 'unit')}; the model is extrapolated to them."
            )
    return model


def _require_overlap(changes: Changes, chance: Array) -> None:
    """Most of a cohort lies beyond every comparison unit, and beyond doubt so."""
    treated = changes.arms.arm == 1
    beyond = chance[treated] > min(max(chance[~treated].max(), 0.5), 1 - 1e-6)
    if beyond.mean() > MOST_UNMATCHED:
        raise changes.no_overlap((treated - treated.mean()) @ changes.x)
