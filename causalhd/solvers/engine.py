"""The working-set driver, which stops only on the optimality conditions."""

import math
from typing import Protocol

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.errors import ConvergenceError
from causalhd.solvers.penalty import Penalty, length, violations

TOLERANCE = 1e-9  # in units of the gradient's scale: well above rounding, and far below any standard error
_ROUNDS = 100  # the working set can double in each, so a fit that needs more has stalled
_OUT, _ENTERING, _FREE, _ACTIVE = range(4)


class Problem(Protocol):
    """The smooth part of an objective. It holds its current point, so a second solve starts warm."""

    coef: Array  # p x k
    gradient: Array  # p x k, at `coef`
    scale: float  # the gradient's unit, by which tolerances are multiplied

    @property
    def intercept_gradient(self) -> float:
        """Its size; 0 where the intercept is profiled out."""

    def solve_on(self, working: Array, penalty: Penalty, tolerance: float) -> None:
        """Minimise over the rows `working`, and bring the whole gradient up to date."""


def minimise(problem: Problem, penalty: Penalty, tolerance: float = TOLERANCE) -> Array:
    """Move `problem` to its penalised minimum, and return the positions of the non-zero rows."""
    tolerance *= problem.scale
    violation, states = np.empty(len(penalty.levels)), np.empty(len(penalty.levels), dtype=np.int8)
    for _ in range(_ROUNDS):
        coef, gradient = np.ascontiguousarray(problem.coef), np.ascontiguousarray(problem.gradient)
        worst, settled, entering = _survey(coef, gradient, *penalty.terms, violation, states)
        if (worst := max(worst, problem.intercept_gradient)) <= tolerance:
            return (states == _ACTIVE).nonzero()[0]
        if not math.isfinite(worst):
            break
        if entering > (room := max(10, settled)):
            waiting = (states == _ENTERING).nonzero()[0]
            states[waiting[(-violation[waiting]).argpartition(room)[room:]]] = _OUT
        working = states.nonzero()[0]
        problem.solve_on(working, penalty.on(working), tolerance)
    raise ConvergenceError(
        f"The penalised fit did not converge: its optimality conditions are off by {worst / problem.scale:.1e}. "
        "Use a larger penalty, or remove nearly collinear controls."
    )


@kernel
def _survey(
    coef: Array, gradient: Array, levels: Array, ridge: Array, squared_l1: float, violation: Array, states: Array
) -> tuple[float, int, int]:
    """The worst violation, how many rows must be in the working set, and how many more might."""
    worst, settled, entering = violations(coef, gradient, levels, ridge, squared_l1, violation), 0, 0
    for j in range(len(states)):
        if length(coef, j) > 0:
            states[j] = _ACTIVE
        elif levels[j] + squared_l1 == 0:
            states[j] = _FREE
        else:  # rows close to their threshold come in too, which usually saves a round (the strong rule)
            states[j] = _ENTERING if violation[j] > -0.1 * levels[j] else _OUT
        settled += states[j] > _ENTERING
        entering += states[j] == _ENTERING
    return worst, settled, entering
