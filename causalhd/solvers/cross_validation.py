"""The one cross-validation routine, for any loss and penalty of the engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import ConvergenceError
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Loss
from causalhd.solvers.newton import problem_for
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.sample import Sample


@dataclass(frozen=True)
class Curve:
    """Held-out loss along the part of a falling grid that was tried."""

    grid: Array
    loss: Array
    error: Array  # the standard error of `loss`
    held_out: Array  # each row's index from the fit without its fold, at the best level

    @property
    def best(self) -> float:
        return float(self.grid[self.loss.argmin()])


def cross_validate(
    sample: Sample,
    training: Sequence[Sample],
    loss: Loss,
    penalty_at: Callable[[Sample, float], Penalty],
    grid: Array,
    *,
    patience: int,
    tolerance: float,
) -> Curve:
    """Run the `training` samples down the grid in step, with warm starts.

    Stops `patience` levels past the best, or at the first level where some fold has no optimum.
    """
    problems = [problem_for(part, loss) for part in training]
    held = [np.flatnonzero((sample.shares > 0) & (part.shares == 0)) for part in training]
    sizes = np.array([sample.shares[rows].sum() for rows in held])
    tests = [(rows, sample.shares[rows] / size) for rows, size in zip(held, sizes)]
    means, errors, best = list[float](), list[float](), np.zeros(len(sample.x))
    for level in grid:
        try:
            for problem in problems:
                minimise(problem, penalty_at(problem.sample, level), tolerance)
        except ConvergenceError:
            if not means:
                raise
            break
        indices = [problem.index[rows] for problem, rows in zip(problems, held)]
        with np.errstate(over="ignore", invalid="ignore"):
            losses = np.array([shares @ loss.at(index, rows)[0] for index, (rows, shares) in zip(indices, tests)])
            means.append(np.nan_to_num(sizes @ losses, nan=np.inf, posinf=np.inf))
            errors.append(np.sqrt(sizes @ (losses - means[-1]) ** 2 / (len(losses) - 1)))
        behind = len(means) - 1 - int(np.argmin(means))
        if behind == 0:
            best[np.concatenate(held)] = np.concatenate(indices)
        if behind >= patience:
            break
    return Curve(grid[: len(means)], np.array(means), np.array(errors), best)
