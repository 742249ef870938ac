"""The weight programs as their papers state them, in cvxpy. The engine solves their duals.

They are written in weights v of order 1, with the imbalance as a variable, which keeps them well scaled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError, ConvergenceError
from causalhd.solvers.distances import EmpiricalLikelihood, Entropy, Variance
from causalhd.solvers.losses import Balancing
from causalhd.solvers.newton import Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.sample import Sample

Constraints = Callable[[Any], Sequence[Any]]  # of the weights as shares of their total
_AT_BOUND = 1e-6  # an interior-point method stops this close to a bound that binds
_ACCURACY = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
_STEP = 0.9  # of the way to a cone's edge; longer steps stall on entropy weights that are nearly 0
_ENOUGH = {"reduced_tol_gap_abs": 1e-6, "reduced_tol_gap_rel": 1e-6, "reduced_tol_feas": 1e-7}


@dataclass(frozen=True)
class Solution:
    """The weights v on `Balancing.rows`, and the multipliers of the constraints, which are the dual's solution."""

    weights: Array
    intercept: float
    coef: Array


class _Program:
    """What every program shares: the weights, their total and bounds, and the imbalance that they leave."""

    def __init__(self, sample: Sample, loss: Balancing, columns: Array, extra: Constraints | None) -> None:
        import cvxpy as cp

        self.size = len(loss.rows)
        self.mass, target = (sample.shares * loss.own)[loss.rows], sample.shares * loss.target
        self.weights, self.imbalance = cp.Variable(self.size), cp.Variable(len(columns))
        moments = sample.x[np.ix_(loss.rows, columns)].T * self.mass
        self.total = self.size * (self.mass @ self.weights - target.sum()) == 0
        self.moments = self.size * (moments @ self.weights - (target @ sample.x)[columns] - self.imbalance) == 0
        self.constraints = [self.total, self.moments] if len(columns) else [self.total]
        if np.isfinite(loss.distance.low):
            self.constraints.append(self.weights >= loss.distance.low)
        if np.isfinite(loss.distance.high):
            self.constraints.append(self.weights <= loss.distance.high)
        if extra is not None:
            self.constraints += _checked(extra(cp.multiply(self.mass / target.sum(), self.weights)))

    def minimise(self, objective: Any, constraints: list[Any]) -> None:
        import cvxpy as cp

        problem = cp.Problem(cp.Minimize(self.size * objective), self.constraints + constraints)
        options = {"max_threads": 1, "max_step_fraction": _STEP, **_ACCURACY, **_ENOUGH}
        # These are the steps of `problem.solve`, less its warning about accuracy, which the status settles below.
        # Silencing that would change the warning filters of every thread.
        data, chain, inverse = problem.get_problem_data(cp.CLARABEL, solver_opts=options)
        solution = chain.invert(chain.solve_via_data(problem, data, solver_opts=options), inverse)
        if solution.status in (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE):
            raise Unbounded
        if solution.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):  # the second still meets `_ENOUGH`
            raise ConvergenceError(
                "cvxpy did not converge on the weights, as happens when balance is barely feasible. "
                "Use fewer controls or constraints, or a method that allows some imbalance.",
                {"solver": None},
                {"method": "sbw"},
                {"method": "arb", "solver": None},
            )
        with np.errstate(all="ignore"):  # it evaluates the objective, where a weight may be just below 0
            problem.unpack(solution)


def _checked(constraints: Any) -> list[Any]:
    import cvxpy as cp

    listed = list(constraints) if isinstance(constraints, list | tuple) else [constraints]
    if not all(isinstance(constraint, cp.Constraint) and constraint.is_dcp() for constraint in listed):
        raise CausalError(
            "constraints= must return convex cvxpy constraints, as in lambda w, x: [w <= 0.01].", {"constraints": None}
        )
    return listed


def solve_primal(sample: Sample, loss: Balancing, penalty: Penalty, extra: Constraints | None = None) -> Solution:
    """The weights nearest to 1 whose imbalances are within the penalty's levels. Raises `Unbounded` if there are none.

    With a squared l1 penalty, the largest imbalance is not bounded but costs its square over twice that penalty.
    """
    import cvxpy as cp

    columns = np.flatnonzero(np.isfinite(penalty.levels))
    program, levels, distance = _Program(sample, loss, columns, extra), penalty.levels[columns], loss.distance
    v, mass, imbalance = program.weights, np.abs(program.mass), program.imbalance
    match distance:
        case Entropy():
            objective = mass @ (-cp.entr(v) - v)
        case EmpiricalLikelihood():
            objective = mass @ -cp.log(v)
        case Variance():
            objective = mass @ cp.square(v) / 2
    allowed: Any = levels
    if penalty.squared_l1:
        largest = cp.Variable(nonneg=True)
        objective, allowed = objective + cp.square(largest) / (2 * penalty.squared_l1), levels + largest
    exact = not (penalty.squared_l1 or levels.any())
    bounds = [imbalance == 0] if exact else [imbalance <= allowed, imbalance >= -allowed]
    program.minimise(objective, bounds if len(columns) else [])

    weights, coef = np.clip(v.value, distance.low, distance.high), np.zeros(sample.p)
    if isinstance(distance, Variance):
        weights[weights < distance.low + _AT_BOUND] = distance.low
    if len(columns):
        coef[columns] = -program.moments.dual_value * (np.abs(program.moments.dual_value) > _AT_BOUND * (not exact))
    return Solution(weights, -float(program.total.dual_value), coef)


def smallest_tolerance(
    sample: Sample, loss: Balancing, columns: Array, extra: Constraints | None = None
) -> tuple[float, Array]:
    """The least that the largest imbalance of `columns` can be, and each one's share of the blame."""
    import cvxpy as cp

    program, largest = _Program(sample, loss, columns, extra), cp.Variable(nonneg=True)
    try:
        program.minimise(largest, [program.imbalance <= largest, program.imbalance >= -largest])
    except Unbounded:
        raise CausalError(
            "No weights that sum to 1 meet constraints=, whatever their balance. Loosen them.", {"constraints": None}
        ) from None
    return np.asarray(largest.value).item(), np.abs(program.moments.dual_value) if len(columns) else np.empty(0)
