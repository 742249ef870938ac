"""Proximal Newton for any loss in a linear index."""

import math
from copy import copy
from typing import cast

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.errors import ConvergenceError
from causalhd.matrices import passes
from causalhd.solvers.curves import row_loss
from causalhd.solvers.descent import descend
from causalhd.solvers.engine import TOLERANCE
from causalhd.solvers.hessian import Hessian
from causalhd.solvers.losses import Loss, Squared
from causalhd.solvers.penalty import Penalty, cost, violations
from causalhd.solvers.quadratic import LeastSquares
from causalhd.solvers.sample import Sample

_STEPS = 200  # a fit with an optimum takes far fewer, so one that uses them all is running off to infinity
_MANY_ENTERING = 10  # columns; as many as `minimise` admits to an empty working set
_CHEAP_HESSIAN = 16  # columns up to which a new Hessian costs less than another step
_PROGRESS = 0.3  # a stale Hessian serves while each step cuts the violation to this share


class Unbounded(ConvergenceError):
    """The objective has no minimum: the classes are separated, or no weights can balance the columns."""

    def __init__(self, coef: Array | None = None) -> None:
        super().__init__(
            "A fit has no optimum, because the controls separate the groups. Use fewer controls, fewer in keep=, "
            "or a larger penalty.",
            {"keep": None},
        )
        self.coef = coef  # its largest entries point to the columns at fault


@kernel
def _evaluate(
    loss: tuple[int, Array, Array, float, float], rows: Array, shares: Array, index: Array, derivatives: Array
) -> tuple[float, float]:
    """The mean loss and its slope in the intercept. Each row's two derivatives are stored, times its share."""
    (curve, own, target, low, high), value, total = loss, 0.0, 0.0
    for i in rows:
        height, slope, bend = row_loss(curve, own[i], target[i], low, high, index[i])
        derivatives[0, i], derivatives[1, i] = shares[i] * slope, shares[i] * bend
        value += shares[i] * height
        total += shares[i] * slope
    return value, total


@kernel
def _search(
    loss: tuple[int, Array, Array, float, float],
    rows: Array,
    shares: Array,
    penalty: tuple[Array, Array, float],
    start: tuple[Array, Array, float],
    step: tuple[Array, Array, float],
    coef: Array,
    index: Array,
    derivatives: Array,
) -> tuple[float, float, float]:
    """Halve a step until Armijo's rule holds; at worst to nothing. Returns its length and what `_evaluate` does.

    `start` and `step` each hold coefficients, an index and the loss, the last to first order. The point
    reached is written to `coef` and `index`.
    """
    levels, ridge, squared_l1 = penalty
    before, length, gain = cost(start[0], levels, ridge, squared_l1), 1.0, 0.0
    # Rounding hides the last gains. Equal rows round alike, so their errors add up and do not cancel.
    objective = start[2] + before + (1e-14 + 1e-16 * len(rows)) * (1 + abs(start[2]) + before)
    while True:
        for j in range(len(coef)):
            coef[j, 0] = start[0][j, 0] + length * step[0][j, 0]
        for i in range(len(index)):
            index[i] = start[1][i] + length * step[1][i]
        after, (value, slope) = cost(coef, levels, ridge, squared_l1), _evaluate(loss, rows, shares, index, derivatives)
        if length == 1:
            gain = step[2] + after - before
        if value + after <= objective + 1e-4 * length * gain or length == 0:
            return length, value, slope
        length = length / 2 if length > 1e-12 else 0.0


class Newton:
    """E loss(offset + a + x'b) on a sample. Without `intercept`, a stays at 0."""

    scale = 1.0

    def __init__(self, sample: Sample, loss: Loss, offset: Array | None = None, *, intercept: bool = True) -> None:
        self.sample, self._loss, self._offset, self._has_intercept = sample, loss, offset, intercept
        self.coef = np.zeros((sample.p, 1))
        self.intercept = loss.start(sample.shares) if intercept else 0.0
        self._start_at(np.empty(0, np.intp))
        self.gradient = (self._derivatives[0] @ sample.x)[:, None]

    def _start_at(self, active: Array) -> None:
        sample, self._curvature = self.sample, cast(Hessian | None, None)
        self.index = passes.combine(sample.x, active, self.coef[active, 0], self.intercept)
        if self._offset is not None:
            self.index += self._offset
        self._derivatives = np.zeros((2, len(sample.x)))
        self.value, slope = _evaluate(self._loss.terms, sample.rows, sample.shares, self.index, self._derivatives)
        self._intercept_slope = slope * self._has_intercept

    @property
    def intercept_gradient(self) -> float:
        return abs(self._intercept_slope)

    def refitted(self, columns: Array) -> "Newton":
        """A copy at the unpenalised minimum on some columns, reached from here. Its `gradient` is stale."""
        free = copy(self)
        free.coef = np.zeros(self.coef.shape)
        free.coef[columns] = self.coef[columns]
        free._start_at(columns)
        free._iterate(columns, Penalty(np.zeros(len(columns))), free._gradient_on(columns), TOLERANCE, _STEPS)
        return free

    def _gradient_on(self, working: Array) -> Array:
        return passes.dots(self.sample.x, working, self._derivatives[0]).reshape(-1, 1)

    def solve_on(self, working: Array, penalty: Penalty, tolerance: float) -> None:
        gradient, steps = self.gradient[working], _STEPS
        if _MANY_ENTERING <= len(working) < self.sample.p:  # if many enter, more will follow, so one step is enough
            coef = self.coef[working]
            entering = np.count_nonzero((penalty.violations(coef, gradient) > tolerance) & (coef[:, 0] == 0))
            steps = 1 if entering >= _MANY_ENTERING else _STEPS
        self._iterate(working, penalty, gradient, tolerance, steps)
        self.gradient = (self._derivatives[0] @ self.sample.x)[:, None]

    def _iterate(self, working: Array, penalty: Penalty, gradient: Array, tolerance: float, steps: int) -> None:
        coef, previous, violation = self.coef[working], np.inf, np.empty(len(working))
        for taken in range(_STEPS):
            worst = max(violations(coef, gradient, *penalty.terms, violation), self.intercept_gradient)
            if worst <= tolerance * 0.9 or taken == steps:
                return
            fresh = self._curvature is None or worst > _PROGRESS * previous or len(working) <= _CHEAP_HESSIAN
            if fresh:
                self._curvature = Hessian(self.sample.x, self._derivatives[1], working)
            coef, moved = self._step(working, coef, penalty, gradient, worst)
            index = self.index if self._offset is None else self.index - self._offset
            if (fresh and not moved) or self._loss.unbounded(self.sample, index, coef, penalty):
                break
            gradient, previous = self._gradient_on(working), worst
        raise Unbounded(self.coef[:, 0].copy())

    def _step(
        self, working: Array, start: Array, penalty: Penalty, gradient: Array, worst: float
    ) -> tuple[Array, bool]:
        """Minimise the quadratic model, and go as far towards that point as pays."""
        assert self._curvature is not None
        sample, (hessian, centre) = self.sample, self._curvature.on(working)
        if not self._has_intercept:
            hessian += self._curvature.total * np.outer(centre, centre)
        damping, pull = 1e-13 + 1e-3 * min(worst, 1), self._intercept_slope
        hessian.ravel()[:: len(working) + 1] += damping
        profiled = gradient - pull * centre[:, None]
        step = descend(hessian, profiled, start, penalty, 0.01 * worst * min(1, math.sqrt(worst))) - start
        flat = step.ravel()
        lift = -(pull / (self._curvature.total + damping) + centre.dot(flat)) * self._has_intercept
        change = step, passes.combine(sample.x, working, flat, lift), gradient.ravel().dot(flat) + pull * lift
        problem = self._loss.terms, sample.rows, sample.shares, penalty.terms
        here, coef, index = (start, self.index, self.value), np.empty(start.shape), np.empty(len(self.index))
        length, self.value, slope = _search(*problem, here, change, coef, index, self._derivatives)
        self.coef[working], self.index, self._intercept_slope = coef, index, slope * self._has_intercept
        self.intercept += length * lift
        return coef, length > 0


def problem_for(sample: Sample, loss: Loss) -> LeastSquares | Newton:
    """The problem of minimising a loss on a sample."""
    return LeastSquares(sample, loss.target) if isinstance(loss, Squared) else Newton(sample, loss)
