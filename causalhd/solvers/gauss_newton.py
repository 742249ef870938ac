"""A problem for the engine whose objective is a squared norm of moments, not a sum over rows.

Such criteria are not convex, so the minimum found is the one downhill from the start.
"""

from typing import Protocol

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import ConvergenceError
from causalhd.solvers.descent import descend
from causalhd.solvers.penalty import Penalty

_STEPS = 500  # more than Newton needs, since these steps converge only linearly
_REACH = 2.0  # the most that a step moves any row's index
_NEAR = 0.3  # after a step that moves no index by more, the curvature is updated instead of recomputed


class Criterion(Protocol):
    def at(self, index: Array) -> tuple[float, Array]:
        """Its value, and its derivative in each row's index."""

    def curvature(self, index: Array, columns: Array) -> Array:
        """J'J, where J is the Jacobian of the weighted moments in the coefficients of `columns`."""


class GaussNewton:
    """A criterion of the index `x @ coef`. An intercept is a column of x."""

    intercept_gradient = 0.0

    def __init__(self, x: Array, criterion: Criterion, start: Array) -> None:
        self._x, self._criterion = x, criterion
        self.coef, self.index = start[:, None].copy(), x @ start
        self.value, slope = criterion.at(self.index)
        self.gradient = (slope @ x)[:, None]
        # With a typical curvature as the unit, the tolerance is about a step in the coefficients.
        self.scale = float(criterion.curvature(self.index, x[:, :4]).diagonal().mean())

    def solve_on(self, working: Array, penalty: Penalty, tolerance: float) -> None:
        columns, coef, gradient = self._x[:, working], self.coef[working], self.gradient[working]
        hessian, slope = None, None
        for _ in range(_STEPS):
            worst = penalty.violations(coef, gradient).max()
            if worst <= 0.9 * tolerance and slope is not None:
                self.coef[working], self.gradient = coef, (slope @ self._x)[:, None]
                return
            if hessian is None:
                hessian = self._criterion.curvature(self.index, columns)
            damped = hessian + 1e-3 * min(worst, self.scale) * np.eye(len(working))
            before, previous = self.index, gradient
            step, slope = self._search(
                columns, coef, gradient, penalty, descend(damped, gradient, coef, penalty, worst / 100)
            )
            coef, gradient = coef + step, (slope @ columns)[:, None]
            near = np.abs(self.index - before).max() < _NEAR
            hessian = _secant_update(hessian, step[:, 0], (gradient - previous)[:, 0]) if near else None
        raise _stalled()

    def _search(
        self, columns: Array, coef: Array, gradient: Array, penalty: Penalty, goal: Array
    ) -> tuple[Array, Array]:
        """Move towards `goal` as far as Armijo's rule allows. Returns the step and the new slope."""
        step, cost = goal - coef, penalty.value(coef)
        direction, gain = columns @ step[:, 0], float(gradient[:, 0] @ step[:, 0]) + penalty.value(goal) - cost
        objective = self.value + cost + 1e-14 * (1 + abs(self.value) + cost)  # rounding hides the last gains
        length = _REACH / max(np.abs(direction).max(), _REACH)
        for _ in range(40):
            index = self.index + length * direction
            with np.errstate(all="ignore"):
                value, slope = self._criterion.at(index)
            if value + penalty.value(coef + length * step) <= objective + 1e-4 * length * gain:
                self.index, self.value = index, value
                return length * step, slope
            length /= 2
        raise _stalled()


def _secant_update(hessian: Array, step: Array, change: Array) -> Array:
    """Powell's damped BFGS update. It learns the curvature that J'J lacks when the moments cannot all be met."""
    predicted = hessian @ step
    expected, seen = step @ predicted, step @ change
    if not expected > 0:
        return hessian
    if seen < 0.2 * expected:
        change = predicted + 0.8 * expected / (expected - seen) * (change - predicted)
    return hessian + np.outer(change, change) / (step @ change) - np.outer(predicted, predicted) / expected


def _stalled() -> ConvergenceError:
    return ConvergenceError(
        "The propensity's balance criterion has no minimum that could be found, which points to poor overlap. "
        "Use fewer controls, or a convex method.",
        {"method": "sbw"},
        {"method": "arb"},
    )
