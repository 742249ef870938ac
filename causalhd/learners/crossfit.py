"""Cross-fitting: each row's nuisances are predicted by models that never saw it, or its cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.learners.folds import draw_folds
from causalhd.learners.refit import is_constant_on
from causalhd.parallel import generator, parallel_map
from causalhd.reuse import Answers, current_answers, once, reusing
from causalhd.solvers.sample import Cells, Sample

TUNING_FOLDS = 5  # held-out loss is flat near its minimum, so more would cost time and choose much the same level


@dataclass(frozen=True, eq=False)
class Split:
    """Rows to learn from and rows to predict. Nuisances share a split, and so its covariances."""

    training: Sample
    held: Array
    seed: int
    cell: tuple[Cells, int] | None = None  # the partition and the held fold, if the other folds serve for tuning

    def within(self, rows: Array) -> "Split":
        if not rows[self.training.rows].any():
            raise CausalError(
                "One fold holds every row of an arm, so nothing is left to learn it from. Change folds=.",
                {"folds": None},
            )
        return Split(self.training.within(rows), self.held, self.seed)

    def tuning_folds(self, strata: Array | None = None) -> Array:
        return draw_folds(self.training, TUNING_FOLDS, generator(self.seed), strata)

    @cached_property
    def tuning_samples(self) -> tuple[Sample, list[Sample]]:
        """The training rows with their covariances, and those rows less each tuning fold."""
        if self.cell is None:
            return self.training, self.training.training_samples(self.tuning_folds(), covariances=True)
        cells, held = self.cell
        inner = [cells.without([held, other], covariances=True) for other in cells.labels if other != held]
        return cells.without([held], covariances=True), inner


class Learner(Protocol):
    def __call__(self, split: Split, y: Array, binary: bool) -> Array:
        """Predictions for the held rows; with `binary`, the probabilities that y is 1."""


@dataclass(frozen=True, eq=False)
class Nuisance:
    """A response to learn from the training rows, or from those of them in the mask `rows`."""

    name: str
    y: Array
    learner: Learner
    binary: bool = False
    rows: Array | None = None

    def predict(self, split: Split) -> Array:
        split = split if self.rows is None else split.within(self.rows)
        if is_constant_on(split.training, self.y):
            return np.full(len(split.held), float(self.y[split.training.rows[0]]))
        if split.training.p == 0:
            return np.full(len(split.held), split.training.shares @ self.y)
        inputs = (self.name, split.training, split.seed, self.y, self.binary)  # a name has one learner in a call
        return once(inputs, lambda: self.learner(split, self.y, self.binary))

    def quality(self, predicted: Array, weights: Array) -> tuple[str, float]:
        """The log loss of out-of-fold probabilities, or the R-squared of other predictions."""
        weights = weights if self.rows is None else weights * self.rows
        if self.binary:
            chance = np.where(self.y == 1, predicted, 1 - predicted).clip(1e-15, 1)
            return "log loss", abs(float(np.average(np.log(chance), weights=weights)))
        total = weights @ (self.y - np.average(self.y, weights=weights)) ** 2
        return "R-squared", float(1 - weights @ (self.y - predicted) ** 2 / total) if total > 0 else 1.0


@dataclass(frozen=True)
class Separately:
    """Some nuisances, each by its own learner."""

    nuisances: Sequence[Nuisance]

    @property
    def effort(self) -> float:
        """Roughly, its cost against a lasso's."""
        return max(getattr(nuisance.learner, "effort", 1) for nuisance in self.nuisances)

    def __call__(self, split: Split) -> Array:
        return np.column_stack([nuisance.predict(split) for nuisance in self.nuisances])


def cross_fit(sample: Sample, partitions: Sequence[Array], predict: Callable[[Split], Array], seed: int) -> list[Array]:
    """For each partition into folds, the n x k out-of-fold predictions; 0 on rows outside the sample.

    `predict(split)` gives the held rows of all k nuisances, as `Separately` does.
    """
    folds = [(r, k, np.flatnonzero(own == k)) for r, own in enumerate(partitions) for k in range(own.max() + 1)]
    seeds = generator(seed).integers(2**31 - 1, size=len(folds)).tolist()
    # On tall data products dominate, and tuning on the other folds shares them among all the splits.
    tall = sample.n >= max(4, len(partitions)) * sample.p
    shared = {r: Cells(sample, own) for r, own in enumerate(partitions) if tall and 4 <= own.max() < 10}
    tasks = [(held, own, (shared[r], k) if r in shared else None) for (r, k, held), own in zip(folds, seeds)]
    # Small fits are mostly Python, which threads cannot share.
    cells = sample.n * max(sample.p, 1) * getattr(predict, "effort", 1)
    seconds = 2e-8 * cells * len(tasks) if cells > 200_000 else 0
    fitted = parallel_map(_fold, tasks, sample, predict, current_answers(), seconds=seconds, label="Folds")
    predictions: dict[int, Array] = {}
    for (r, _, held), values in zip(folds, fitted):
        if r not in predictions:
            predictions[r] = np.zeros((len(sample.x), values.shape[1]), order="F")
        predictions[r][held] = values
    return list(predictions.values())


def _fold(
    task: tuple[Array, int, tuple[Cells, int] | None],
    sample: Sample,
    predict: Callable[[Split], Array],
    answers: Answers | None,
) -> Array:
    held, seed, cell = task
    outside = np.ones(len(sample.x))
    outside[held] = 0
    with reusing(answers):
        return predict(Split(sample.within(outside), held, seed, cell))
