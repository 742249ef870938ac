"""The family's lassos. Every penalty is on the scale of the whole sample, also inside an arm or a fold."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, require_between, require_count
from causalhd.learners.crossfit import TUNING_FOLDS
from causalhd.learners.folds import draw_folds
from causalhd.learners.lasso import Path, lasso_penalty
from causalhd.learners.refit import LOG_LINEAR, bounded_mean, is_constant_on
from causalhd.learners.samples import arm_sample
from causalhd.parallel import generator
from causalhd.scores.outcomes import Family
from causalhd.solvers.cross_validation import cross_validate
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Logistic, Loss, Squared, expit
from causalhd.solvers.newton import Newton, Unbounded, problem_for
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.quadratic import LeastSquares
from causalhd.solvers.sample import Sample

# Four levels to each halving of the penalty, down to a thousandth of the largest.
_PATH = Path(size=41, ratio=2**-10, patience=3)


@dataclass(frozen=True)
class Penalties:
    """How penalties are chosen: as given, or else by cross-validation."""

    seed: int
    folds: int | None = None
    propensity_penalty: float | None = None
    outcome_penalty: float | None = None

    def __post_init__(self) -> None:
        if self.folds is not None:
            require_count("folds", self.folds, 2)
        for name in ("propensity_penalty", "outcome_penalty"):
            if getattr(self, name) is not None:
                require_between(name, getattr(self, name), 0)

    def refuse_idle_folds(self, *, propensity: bool, outcome: bool) -> None:
        """Of a method that cross-validates those penalties, unless they are given."""
        is_tuned = (propensity and self.propensity_penalty is None) or (outcome and self.outcome_penalty is None)
        if self.folds is not None and not is_tuned:
            raise CausalError("With these settings no penalty is cross-validated. Leave folds= out.", {"folds": None})


@dataclass(frozen=True)
class Lasso:
    """A penalised model of the outcome in one arm, predicted on every row."""

    fitted: Array
    selected: Array
    level: float


@dataclass(frozen=True)
class Tuned:
    """A loss on a sample. `classes`, if any, are dealt evenly to the folds; `ridge` is per unit of the level."""

    design: Design
    sample: Sample
    loss: Loss
    classes: Array | None = None
    l1_ratio: float = 1.0
    ridge: float = 0.0

    def penalty(self, sample: Sample, level: float) -> Penalty:
        kept = self.design.kept
        levels = lasso_penalty(sample, np.full(sample.p, level * self.l1_ratio), kept).levels
        return Penalty(levels, level * self.ridge * ~kept)

    def best_level(self, penalties: Penalties) -> float:
        """The level of least held-out loss."""
        sample, kept = self.sample, self.design.kept
        folds = draw_folds(sample, penalties.folds or TUNING_FOLDS, generator(penalties.seed), self.classes)
        training = sample.training_samples(folds, covariances=isinstance(self.loss, Squared))
        with np.errstate(divide="ignore"):
            starts = [self.loss.start(part.shares) for part in training]
        if not np.isfinite(starts).all():
            raise CausalError(
                "An arm's events all lie in one row or cluster, so no penalty can be cross-validated. "
                "Use a linear outcome model, or give outcome_penalty=.",
                {"family": "gaussian"},
            )
        null = problem_for(sample, self.loss)
        minimise(null, Penalty(np.where(kept & (sample.sd > 0), 0, np.inf)))
        largest = np.abs(null.gradient[~kept]).max(initial=1e-9 * null.scale) / self.l1_ratio
        grid = _PATH.grid(largest)
        try:
            return cross_validate(
                sample, training, self.loss, self.penalty, grid, patience=_PATH.patience, tolerance=_PATH.tolerance
            ).best
        except Unbounded:  # the search stops where a fold has no optimum, here at its first level
            return float(largest)

    def fit(self, level: float) -> LeastSquares | Newton:
        problem = problem_for(self.sample, self.loss)
        minimise(problem, self.penalty(self.sample, level))
        return problem


def outcome_lasso(
    design: Design,
    arm: int,
    penalties: Penalties,
    family: Family = "gaussian",
    *,
    row_weights: Array | None = None,
    l1_ratio: float = 1.0,
) -> Lasso:
    """With `l1_ratio` under 1, the elastic net, whose ridge is divided by the outcome's sd as in glmnet."""
    sample = arm_sample(design, arm) if row_weights is None else arm_sample(design, arm).within(row_weights)
    y, unit = design.y, 1.0
    if is_constant_on(sample, y):
        return Lasso(np.full(design.n, y[sample.rows[0]]), np.empty(0, np.intp), 0.0)
    if family == "gaussian":
        model = Tuned(design, sample, Squared(y), None, l1_ratio, (1 - l1_ratio) / sample.spread(y))
    elif family == "binomial":
        model = Tuned(design, sample, Logistic(design.events), design.events)
    else:
        unit = float(sample.shares @ y)  # the solver's tolerance suits counts of order 1
        model = Tuned(design, sample, LOG_LINEAR[family](y / unit), y > 0)
    loss_unit = 1.0 if family == "gamma" else unit  # the gamma's loss has no units
    level = model.best_level(penalties) if penalties.outcome_penalty is None else penalties.outcome_penalty / loss_unit
    fit = model.fit(level)
    if family in LOG_LINEAR:
        fitted = bounded_mean(fit.index + np.log(unit), y)
    else:
        fitted = design.outcome_at(expit(fit.index)) if family == "binomial" else fit.index
    return Lasso(fitted, fit.coef[:, 0].nonzero()[0], level * loss_unit)
