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
from causalhd.solvers.engine import minimise
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.projection import Projection
from causalhd.solvers.quadratic import Quadratic
from causalhd.solvers.sample import Sample

ALLOWED = 0.6  # imbalance that is left alone, in chance standard deviations
RIDGE = 0.1  # without it the program can be unbounded when columns outnumber rows
_LEAST_SD = 1e-4  # that the fitted columns leave of another; with less it is balanced already, but for rounding
_FLOOR_SD = (
    0.1  # what is left of a column is scaled up by at most its inverse, so that a sliver cannot sway the weights
)
_TOLERANCE, _SETTLED = 1e-8, 1e-7  # of the program and of its dual: both far below the noise of the weights
_STEPS = 5000  # only a cap on the time, since the ridge keeps the dual well conditioned
_NARROW = 1000  # columns, beyond which their covariance matrix costs more than the passes of the dual


@reused
def top_up(sample: Sample, refits: Sequence[Projection], weights: Array, imbalance: Array | None = None) -> Array:
    """New weights for the estimate `weights @ y`. Only the rows of `sample` move.

    The `refits` share those rows out among them. The imbalance of a column is `weights @ x`, unless it is given.
    """
    # The width is compared first, since a sample of terms forms its x only on demand.
    if all(fit.spanned is not None and fit.spanned.shape[1] == sample.p and fit.spanned is sample.x for fit in refits):
        return weights
    parts = [sample.moments(fit) * np.sqrt(sample.shares @ (fit.shares > 0)) for fit in refits]
    explained = sum(np.einsum("kj,kj->j", part, part) for part in parts)
    left = np.sqrt(np.maximum(sample.sd**2 - explained, 0))
    unit = (left > _LEAST_SD) / np.maximum(left, _FLOOR_SD)
    if not unit.any():
        return weights
    size = np.linalg.norm(weights[sample.rows])
    program = _Program(sample, refits, unit, (weights @ sample.x if imbalance is None else imbalance) * unit / size)
    # It has an unknown for each column and its dual one for each row: solve the quicker.
    is_narrow = np.count_nonzero(unit) <= min(1.5 * sample.n, _NARROW)
    move = program.by_columns(np.vstack(parts)) if is_narrow and sample.p <= 2 * _NARROW else program.by_rows()
    return weights - size * sample.shares * move


@dataclass(frozen=True)
class _Program:
    """Zb, for b minimising b'(Z'Z/m + RIDGE)b/2 - imbalance'b + ALLOWED |b|_1.

    Z holds what the `refits` leave of the columns, times `unit`.
    """

    sample: Sample
    refits: Sequence[Projection]
    unit: Array
    imbalance: Array  # of each column, in chance standard deviations

    def _residual(self, values: Array) -> Array:
        return sum((fit.residual(values).T * (fit.shares > 0)).T for fit in self.refits)

    def by_columns(self, explained: Array) -> Array:
        gram = explained.T @ explained
        np.subtract(self.sample.whole_covariance(), gram, out=gram)
        gram *= self.unit
        gram *= self.unit[:, None]
        problem = Quadratic(gram.__getitem__, self.imbalance)
        minimise(problem, Penalty(np.full(len(gram), ALLOWED), RIDGE), _TOLERANCE)
        return self._residual(self.sample.combine(problem.coef[:, 0] * self.unit))

    def by_rows(self) -> Array:
        """Conjugate gradients on the dual, (|excess|^2 + RIDGE E move^2) / 2 in the move Zb. Z is never formed."""
        sample, shares = self.sample, self.sample.shares
        move, step, last_gradient = np.zeros((3, len(shares)))
        gap, last_size = -self.imbalance, np.inf
        for _ in range(_STEPS):
            gradient = RIDGE * move + self._residual(sample.combine(_excess(gap) * self.unit))
            size = shares @ gradient**2
            if size <= (_SETTLED * RIDGE) ** 2 * sample.n:  # the weights are within that share of the optimum's length
                return move
            carried = max(size - shares @ (gradient * last_gradient), 0) / last_size  # Polak and Ribiere's rule
            step = carried * step - gradient
            change = sample.cross(step) * self.unit
            length = _best_length(gap, change, shares @ (gradient * step), RIDGE * shares @ step**2)
            move, gap = move + length * step, gap + length * change
            last_gradient, last_size = gradient, size
        raise ConvergenceError(
            "The top-up of the weights did not converge. Use fewer controls, or do without it.", {"top_up": False}
        )


def _excess(gap: Array) -> Array:
    """The imbalance that each column has beyond the allowance."""
    return gap - gap.clip(-ALLOWED, ALLOWED)


def _best_length(gap: Array, change: Array, start: float, bend: float) -> float:
    """The minimum along a step, where the dual's slope is 0. It is `start` at first, and the ridge adds `bend`."""
    from scipy.optimize import brentq  # slow to import

    excess = _excess(gap)

    def slope_at(length: float) -> float:
        # By its change, since near the optimum the slope itself is a difference of large terms.
        return float(start + (_excess(gap + length * change) - excess) @ change + length * bend)

    return float(brentq(slope_at, 0, -2 * start / bend, xtol=1e-300, rtol=1e-6)) if start < 0 else 0.0
