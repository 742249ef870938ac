"""Proximal Newton for any loss in a linear index."""

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import ConvergenceError
from causalhd.solvers import passes
from causalhd.solvers.descent import descend
from causalhd.solvers.losses import Loss, Squared
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.quadratic import LeastSquares
from causalhd.solvers.sample import Sample

_STEPS = 200
_CHEAP_HESSIAN = 16  # columns up to which a new Hessian costs less than another step
_PROGRESS = 0.3  # a stale Hessian serves while each step cuts the violation to this share


class Unbounded(ConvergenceError):
    """The objective has no minimum: the classes are separated, or no weights can balance the columns."""

    def __init__(self, coef: Array | None = None) -> None:
        super().__init__(
            "A fit has no optimum, because the controls separate the groups. Use fewer controls, a larger "
            "penalty, or trim=."
        )
        self.coef = coef  # its largest entries point to the columns at fault


class _Curvature:
    """The Hessian at frozen row curvatures, with the intercept profiled out. It grows with the working set."""

    def __init__(self, sample: Sample, weights: Array) -> None:
        self._sample, self._weights = sample, weights
        self._rows = np.flatnonzero(weights)
        self.total = float(weights.sum())
        self._slot = np.full(sample.p, -1)
        self._columns, self._centre, self._matrix = np.empty(0, np.intp), np.empty(0), np.empty((0, 0))

    def on(self, working: Array) -> tuple[Array, Array]:
        """The Hessian, and the curvature-weighted column means that it is centred on."""
        new, known = working[self._slot[working] < 0], len(self._columns)
        if len(new):
            x, rows = self._sample.x, self._rows
            self._slot[new] = np.arange(known, known + len(new))
            self._columns = np.concatenate([self._columns, new])
            centre = passes.dots(x, new, self._weights) / max(self.total, 1e-300)
            self._centre = np.concatenate([self._centre, centre])
            added = passes.products(x, self._columns, self._centre, rows, self._weights[rows], known)
            self._matrix = np.vstack([np.hstack([self._matrix, added[:, :known].T]), added]) if known else added
        slots = self._slot[working]
        return self._matrix.take(slots, axis=0).take(slots, axis=1), self._centre[slots]


class Newton:
    """E loss(offset + a + x'b) on a sample. Without `intercept`, a stays at 0."""

    scale = 1.0

    def __init__(self, sample: Sample, loss: Loss, offset: Array | None = None, *, intercept: bool = True) -> None:
        self.sample = sample
        self._rows = slice(None) if sample.n == len(sample.x) else sample.rows
        self._loss, self._shares = loss.on(sample.rows), sample.shares[sample.rows]
        self._offset = 0.0 if offset is None else offset
        self._has_intercept = intercept
        self._curvature: _Curvature | None = None
        self.coef = np.zeros((sample.p, 1))
        self.intercept = self._loss.start(self._shares) if intercept else 0.0
        self._move_to(np.full(len(sample.x), self.intercept) + self._offset)
        self.gradient = (self._slope @ sample.x)[:, None]

    def _spread(self, values: Array) -> Array:
        """Weighted by the sample's shares, among all the rows of x."""
        spread = np.zeros(len(self.index))
        spread[self._rows] = self._shares * values
        return spread

    def _move_to(self, index: Array, ceiling: float = np.inf) -> bool:
        """Take the new index unless its loss is above `ceiling` or not finite."""
        with np.errstate(all="ignore"):
            values, slope, curvature = self._loss.at(index[self._rows])
            value = float(self._shares @ values)
        if not value <= ceiling:
            return False
        self.index, self.value, self._row_curvature = index, value, curvature
        self._slope = self._spread(slope)
        self._intercept_slope = float(self._slope.sum()) * self._has_intercept
        self.intercept_gradient = abs(self._intercept_slope)
        return True

    def solve_on(self, working: Array, penalty: Penalty, tolerance: float) -> None:
        x, gradient, previous = self.sample.x, self.gradient[working], np.inf
        violations = penalty.violations(self.coef[working], gradient)
        # When many columns are entering, more will follow, so one step on this set is enough.
        entering = np.count_nonzero((violations > tolerance) & (self.coef[working, 0] == 0))
        growing = entering >= 10 and len(working) < self.sample.p
        for steps in range(_STEPS):
            worst = violations.max(initial=self.intercept_gradient)
            if worst <= tolerance * 0.9 or (growing and steps == 1):
                self.gradient = (self._slope @ x)[:, None]
                return
            fresh = self._curvature is None or worst > _PROGRESS * previous or len(working) <= _CHEAP_HESSIAN
            if fresh:
                self._curvature = _Curvature(self.sample, self._spread(self._row_curvature))
            moved = self._step(working, penalty, gradient, worst)
            index = (self.index - self._offset)[self._rows]
            if (fresh and not moved) or self._loss.unbounded(index, self._shares, self.coef[working], penalty):
                break
            gradient, previous = passes.dots(x, working, self._slope)[:, None], worst
            violations = penalty.violations(self.coef[working], gradient)
        raise Unbounded(self.coef[:, 0].copy())

    def _step(self, working: Array, penalty: Penalty, gradient: Array, worst: float) -> bool:
        """Minimise the quadratic model, then halve the step until Armijo's rule holds."""
        assert self._curvature is not None
        hessian, centre = self._curvature.on(working)
        if not self._has_intercept:
            hessian += self._curvature.total * np.outer(centre, centre)
        damping = 1e-13 + 1e-3 * min(worst, 1)
        hessian.flat[:: len(working) + 1] += damping
        start, profiled = self.coef[working], gradient - self._intercept_slope * centre[:, None]
        target = descend(hessian, profiled, start, penalty, 0.01 * worst * min(1, np.sqrt(worst)))
        step = (target - start)[:, 0]
        lift = -(self._intercept_slope / (self._curvature.total + damping) + centre @ step) * self._has_intercept
        direction = passes.combine(self.sample.x, working, step, lift)
        cost = penalty.value(start)
        gain = gradient[:, 0] @ step + self._intercept_slope * lift + penalty.value(target) - cost
        objective = self.value + cost + 1e-14 * (1 + abs(self.value) + cost)  # rounding hides the last gains
        for halvings in range(40):
            length = 0.5**halvings
            coef = start + length * (target - start) if halvings else target
            if self._move_to(self.index + length * direction, objective + 1e-4 * length * gain - penalty.value(coef)):
                self.coef[working] = coef
                self.intercept += length * lift
                return True
        return False


def problem_for(sample: Sample, loss: Loss) -> LeastSquares | Newton:
    """The problem of minimising a loss on a sample."""
    return LeastSquares(sample, loss.y) if isinstance(loss, Squared) else Newton(sample, loss)
