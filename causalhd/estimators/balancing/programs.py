"""Solving a weight program by its dual or its primal, relaxing it, and saying why it has no solution."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, ConvergenceError, listing
from causalhd.learners.samples import whole_sample
from causalhd.matrices import passes
from causalhd.overlap import LEAST_EFFECTIVE
from causalhd.reuse import once
from causalhd.scores.checks import arm_name
from causalhd.scores.propensity import Arms
from causalhd.solvers.distances import Distance
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Balancing
from causalhd.solvers.newton import Newton, Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.primal import Constraints, Solution, smallest_tolerance, solve_primal
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample

Solver = Literal["dual", "cvxpy"]
UserConstraints = Callable[[Any, pd.DataFrame], Any]
# Standardised differences, tried in turn; each is about twice the last, so few solves find a feasible one.
TOLERANCES = (0.02, 0.05, 0.1, 0.2, 0.4)
APPROXIMATELY = "Use a method that balances approximately, or fewer controls."  # where exact balance fails
_DIAGNOSED = 300_000  # cells of the linear program behind an error message


def solve(
    sample: Sample, loss: Balancing, penalty: Penalty, solver: Solver | None, extra: Constraints | None = None
) -> Solution:
    """Raises `Unbounded` if no weights meet the penalty's levels."""
    if solver == "cvxpy" or extra is not None:
        return solve_primal(sample, loss, penalty, extra)
    if not (penalty.squared_l1 or penalty.levels.any() or penalty.ridge.any()):
        return _exactly(sample, loss)
    problem = Newton(sample, loss)
    minimise(problem, penalty)
    return Solution(loss.weights(problem.index), problem.intercept, problem.coef[:, 0])


def _exactly(sample: Sample, loss: Balancing) -> Solution:
    """Exact balance depends on the columns' span alone, and Newton's steps are accurate in an orthonormal basis."""
    span = Projection(sample.x, sample.shares)
    problem = Newton(Sample(span.basis[:, 1:], sample.shares), loss)
    try:
        minimise(problem, Penalty(np.zeros(span.rank - 1)))
    except Unbounded:
        raise Unbounded(span.coefficients(problem.index)[1]) from None
    return Solution(loss.weights(problem.index), *span.coefficients(problem.index))


def first_feasible(
    solve_at: Callable[[float], Solution], tolerances: Sequence[float], loss: Balancing
) -> tuple[Solution, float]:
    """At the first tolerance that can be met without resting on a handful of rows; else at the last."""
    for tolerance in tolerances[:-1]:
        try:
            solution = solve_at(tolerance)
        except Unbounded:
            continue
        weights = np.abs(loss.own[loss.rows]) * solution.weights
        if weights.sum() ** 2 >= LEAST_EFFECTIVE * weights @ weights:
            return solution, tolerance
    return solve_at(tolerances[-1]), tolerances[-1]


def nearly_exact(
    design: Design, loss: Balancing, columns: Array, subject: str, solver: Solver, features: Array | None = None
) -> tuple[Solution, list[str]]:
    """Balance some controls, or `features` made of them: exactly if possible, else with a note on how nearly."""
    sample = Sample(design.x[:, columns] if features is None else features, design.weights)
    try:
        solution, level = first_feasible(
            lambda level: solve(sample, loss, Penalty(np.full(sample.p, level)), solver), (0.0, *TOLERANCES), loss
        )
    except Unbounded as error:
        coef = np.zeros(design.p)
        coef[columns] = 1 if error.coef is None else error.coef[sample.p - len(columns) :]
        remedy = "Use a method that allows more imbalance."
        raise infeasible(design, loss, Unbounded(coef), subject, remedy, TOLERANCES[-1]) from None
    note = f"Balancing {subject} exactly on the selected controls is not feasible, so the tolerance is {level:g}."
    return solution, ([note] if level else [])


@dataclass(frozen=True)
class ArmProgram:
    """Weights on one arm that make it resemble the target population. Imbalances are standardised differences."""

    design: Design
    arm: int
    loss: Balancing
    solver: Solver | None
    extra: Constraints | None

    @classmethod
    def of(
        cls,
        design: Design,
        arms: Arms,
        arm: int,
        distance: Distance,
        solver: Solver | None,
        constraints: UserConstraints | None,
        usable: Array | bool = True,
    ) -> "ArmProgram":
        if constraints is not None and not callable(constraints):
            raise CausalError("constraints= must be a function, as in lambda w, x: [w <= 0.01, w @ x['age'] == 0].")
        if constraints is not None and solver == "dual":
            raise CausalError("constraints= needs solver='cvxpy'. Leave solver= out.", {"solver": None})
        shares, member = whole_sample(design).shares, (arms.arm == arm) & usable
        loss = Balancing(distance, member / (shares @ member), arms.target_shares / shares)
        return cls(design, arm, loss, solver, constraints and _on_rows(constraints, design, arms, loss.rows))

    def solve(self, penalty: Penalty) -> Solution:
        sample = whole_sample(self.design)
        inputs = ("balance", sample, self.loss.own, penalty.terms)
        return once(inputs, lambda: solve(sample, self.loss, penalty, self.solver, self.extra))

    def refusal(self, error: Unbounded, remedy: str, tolerance: float = 0.0) -> CausalError:
        subject = f"{arm_name(self.design, self.arm)} with the target population"
        return infeasible(self.design, self.loss, error, subject, remedy, tolerance, self.extra)

    def place(self, solution: Solution, multipliers: Array) -> None:
        """Write the arm's weights, as multiples of the sampling weights, among those of all rows."""
        multipliers[self.design.assignment.arm == self.arm] = 0
        multipliers[self.loss.rows] = solution.weights


def _on_rows(constraints: UserConstraints, design: Design, arms: Arms, rows: Array) -> Constraints:
    """The user's function, shown the arm's controls as standardised differences from the target's means."""
    gaps = design.x[rows] - arms.target_shares @ design.x
    x = pd.DataFrame(gaps, design.index[design.rows[rows]], list(design.names))[design.named(range(design.p))]

    def applied(weights: Any) -> Any:
        try:
            return constraints(weights, x)
        except Exception as error:
            raise CausalError(
                f"constraints= failed with {error!r}. It is called as constraints(w, x), with an arm's weights and "
                f"a frame of its controls: {listing(x.columns)}."
            ) from error

    return applied


def infeasible(
    design: Design,
    loss: Balancing,
    error: Unbounded,
    subject: str,
    remedy: str,
    tolerance: float = 0.0,
    extra: Constraints | None = None,
) -> CausalError:
    """The refusal when a program on the design's controls has no solution."""
    sample = whole_sample(design)
    # On a large design the program keeps the likeliest culprits, so that its answer is quick, and a lower bound.
    raw = np.abs((sample.shares * (loss.own - loss.target)) @ design.x)
    suspects = np.lexsort((-raw, -np.abs(raw if error.coef is None else error.coef)))
    suspects = suspects[: max(10, _DIAGNOSED // len(loss.rows))]
    least, blame = smallest_tolerance(sample, loss, suspects, extra)
    within = " exactly" if tolerance == 0 else ""
    if 0 < tolerance < np.inf:
        within = f" to within {tolerance:g} standard deviations"
    found = f"No weights balance {subject}{within}" + (" under constraints=" if extra else "")
    remedies: list[dict[str, object]] = [{"constraints": None}, {"tolerance": None}, {"propensity_penalty": None}]
    remedies.append({"method": "arb"})  # the nearest relative, and its program is always feasible
    if least <= tolerance + 1e-7:
        worst = listing(design.names[j] for j in suspects[:5])
        return ConvergenceError(
            f"{found} that the solver could find; the hardest controls are {worst}. {remedy}", *remedies
        )
    worst = listing(design.names[suspects[j]] for j in np.argsort(-blame)[:5] if blame[j] > 1e-4 * blame.max())
    smallest = f"at least {least:.3g}" if len(suspects) < design.p else f"{_rounded_up(least):g}"
    cause = f"{found}, above all on {worst}. {_outside(design, loss)}"
    return CausalError(f"{cause}The smallest feasible tolerance is {smallest}. {remedy}", *remedies)


def _rounded_up(value: float) -> float:
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return math.ceil(value / unit + 0.01) * unit


def _outside(design: Design, loss: Balancing) -> str:
    """A sentence on the controls whose target mean no weighted row reaches."""
    if (loss.own < 0).any():
        return ""
    judged, target = np.flatnonzero(~design.controls.codes), design.weights * loss.target
    gaps = passes.gather(design.x, judged, loss.rows, passes.dots(design.x, judged, target / target.sum()))
    beyond = judged[(gaps.min(axis=1) > 1e-9) | (gaps.max(axis=1) < -1e-9)]
    return f"The target's mean of {listing(design.named(beyond))} is outside the arm's range. " if len(beyond) else ""
