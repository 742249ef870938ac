"""The top-up: weights are nudged to balance the controls that selection left out.

Intervals after selection undercover because of moderate confounders that the lasso missed, not because
the error is too small. For any estimate w'y this lowers the imbalance of each omitted column towards
0.6 of its chance standard deviation, and leaves the balance of the fitted columns exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import ConvergenceError
from causalhd.reuse import reused
from causalhd.solvers import passes
from causalhd.solvers.descent import solve_semidefinite
from causalhd.solvers.engine import minimise
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.projection import Projection
from causalhd.solvers.quadratic import Quadratic
from causalhd.solvers.sample import Sample

ALLOWED = 0.6  # imbalance that is left alone, in chance standard deviations
RIDGE = 0.1  # without it the program can be unbounded when columns outnumber rows
_LEAST_SD, _FLOOR_SD = 1e-4, 0.1
_TOLERANCE, _STEPS = 1e-8, 100


@reused
def top_up(sample: Sample, refits: Sequence[Projection], weights: Array, imbalance: Array | None = None) -> Array:
    """New weights for the estimate `weights @ y`. Only the rows of `sample` move.

    The `refits` share those rows out among them. The imbalance of a column is `weights @ x`, unless it is given.
    """
    # The width is compared first, since a sample of terms forms its x only on demand.
    if all(fit.spanned is not None and fit.spanned.shape[1] == sample.p and fit.spanned is sample.x for fit in refits):
        return weights
    parts = [sample.moments(fit) * np.sqrt(sample.shares @ (fit.shares > 0)) for fit in refits]
    explained = np.vstack(parts)
    left = np.sqrt(np.maximum(sample.sd**2 - np.einsum("kj,kj->j", explained, explained), 0))
    unit = (left > _LEAST_SD) / np.maximum(left, _FLOOR_SD)
    if not unit.any():
        return weights
    size = np.linalg.norm(weights[sample.rows])
    program = _Program(sample, refits, unit, (weights @ sample.x if imbalance is None else imbalance) * unit / size)
    # It has an unknown for each column and its dual one for each row: solve the quicker.
    move = program.by_columns(explained) if np.count_nonzero(unit) <= 1.5 * sample.n else program.by_rows()
    return weights - size * sample.shares * move


@dataclass(frozen=True)
class _Program:
    """Zb, for b minimising b'(Z'Z/m + RIDGE)b/2 - pull'b + ALLOWED |b|_1. Z holds residual columns times `unit`."""

    sample: Sample
    refits: Sequence[Projection]
    unit: Array
    pull: Array

    def _residual(self, values: Array) -> Array:
        return sum((fit.residual(values).T * (fit.shares > 0)).T for fit in self.refits)

    def by_columns(self, explained: Array) -> Array:
        gram = explained.T @ explained
        np.subtract(self.sample.whole_covariance(), gram, out=gram)
        gram *= self.unit
        gram *= self.unit[:, None]
        problem = Quadratic(gram.__getitem__, self.pull)
        minimise(problem, Penalty(np.full(len(gram), ALLOWED), RIDGE), _TOLERANCE)
        return self._residual(self.sample.combine(problem.coef[:, 0] * self.unit))

    def _dual(self, move: Array) -> tuple[float, Array]:
        """Its value, and the imbalance that each column has left beyond the allowance."""
        gap = self.sample.cross(move) * self.unit - self.pull
        excess = gap - gap.clip(-ALLOWED, ALLOWED)
        return excess @ excess + RIDGE * self.sample.shares @ move**2, excess

    def by_rows(self) -> Array:
        """Newton's method on the dual, which is piecewise quadratic in Zb itself. Z is never formed."""
        sample, rows, move = self.sample, self.sample.rows, np.zeros(len(self.sample.x))
        root, (value, excess) = np.sqrt(sample.shares[rows]), self._dual(move)
        outer, counted = np.zeros((sample.n, sample.n)), np.zeros(sample.p, dtype=bool)
        bases = np.hstack([fit.basis_at(rows) * np.sqrt(fit.shares[rows])[:, None] for fit in self.refits])
        for _ in range(_STEPS):
            gradient = RIDGE * move + self._residual(sample.combine(excess * self.unit))
            if np.abs(gradient).max() <= _TOLERANCE:
                return move
            for sign, changed in ((1, (excess != 0) & ~counted), (-1, (excess == 0) & counted)):
                for part in passes.slices(len(columns := changed.nonzero()[0]), sample.n):
                    block = passes.gather(sample.x, columns[part], rows, sample.mean[columns[part]], root)
                    block -= block @ bases @ bases.T
                    block *= self.unit[columns[part], None]
                    outer += sign * (block.T @ block)
            step, counted = np.zeros(len(move)), excess != 0
            step[rows] = -solve_semidefinite(outer, root * gradient[rows], RIDGE) / root
            step = self._residual(step)
            for length in 0.5 ** np.arange(30):
                if (found := self._dual(move + length * step))[0] <= value * (1 + 1e-13):
                    break
            move, (value, excess) = move + length * step, found
        raise ConvergenceError(
            "The top-up of the weights did not converge. Use fewer controls, or do without it.", {"top_up": False}
        )
