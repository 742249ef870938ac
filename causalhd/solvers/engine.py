"""The working-set driver, which stops only on the optimality conditions."""

import math
from typing import Protocol

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import ConvergenceError
from causalhd.solvers.penalty import Penalty, lengths

TOLERANCE = 1e-9
_ROUNDS = 100


class Problem(Protocol):
    """The smooth part of an objective. It holds its current point, so a second solve starts warm."""

    coef: Array  # p x k
    gradient: Array  # p x k, at `coef`
    intercept_gradient: float  # its size; 0 where the intercept is profiled out
    scale: float  # the gradient's unit, by which tolerances are multiplied

    def solve_on(self, working: Array, penalty: Penalty, tolerance: float) -> None:
        """Minimise over the rows `working`, and bring the whole gradient up to date."""


def minimise(problem: Problem, penalty: Penalty, tolerance: float = TOLERANCE) -> Array:
    """Move `problem` to its penalised minimum, and return the positions of the non-zero rows."""
    tolerance *= problem.scale
    for _ in range(_ROUNDS):
        violation = penalty.violations(problem.coef, problem.gradient)
        active = lengths(problem.coef) > 0
        worst = violation.max(initial=problem.intercept_gradient)
        if worst <= tolerance:
            return active.nonzero()[0]
        if not math.isfinite(worst):
            break
        if not penalty.squared_l1:
            active |= penalty.levels == 0
        # Rows close to their threshold come in too, which usually saves a round (the strong rule).
        entering = (~active & (violation > -0.1 * penalty.levels)).nonzero()[0]
        room = max(10, np.count_nonzero(active))
        if len(entering) > room:
            entering = entering[np.argpartition(-violation[entering], room)[:room]]
        active[entering] = True
        working = active.nonzero()[0]
        problem.solve_on(working, penalty.on(working), tolerance)
    raise ConvergenceError(
        f"The penalised fit did not converge: its optimality conditions are off by {worst / problem.scale:.1e}. "
        "Use a larger penalty, or remove nearly collinear controls."
    )
