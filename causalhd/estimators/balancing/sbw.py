"""Stable balancing weights."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, listing
from causalhd.estimators.balancing.adjustment import (
    as_plain,
    beside_augmented,
    calibration_score,
    few_controls,
    wants_top_up,
    with_regression,
)
from causalhd.estimators.balancing.programs import TOLERANCES, ArmProgram, Solver, UserConstraints, first_feasible
from causalhd.estimators.balancing.reporting import by_arm, with_diagnostics
from causalhd.inference import Estimate
from causalhd.registry import register
from causalhd.scores.checks import arm_name
from causalhd.scores.propensity import Arms
from causalhd.solvers.distances import Variance
from causalhd.solvers.newton import Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.primal import Solution

_TIGHTER = (0.001, 0.002, 0.005, 0.01)  # worth their variance only when no regression removes the bias


@register(
    "sbw",
    title="Stable balancing weights",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "weights", "keep"),
    published={"augment": False},
    use_when="You want the least variable weights that balance every control to a tolerance of your choice.",
    citation="Zubizarreta (2015)",
)
def sbw(
    design: Design,
    *,
    estimand: str,
    seed: int,
    tolerance: float | Sequence[float] | Mapping[str, float] | Literal["auto"] = "auto",
    augment: bool = True,
    top_up: bool | None = None,
    constraints: UserConstraints | None = None,
    solver: Solver | None = None,
) -> Estimate:
    """Give each arm the non-negative weights of least variance that bring its means close to the target's.

    Args:
        tolerance: The imbalance allowed, in standard deviations: a number, or one for each control, by
            name or in the formula's order. "auto" takes the first feasible of 0.02, 0.05, 0.1, 0.2 and
            0.4, and without `augment` starts at 0.001. Controls in `keep=` are balanced exactly.
        augment: Correct the weighted means by an outcome regression.
        top_up: With `augment` and many controls, rebalance those that the regression leaves out (the default).
        constraints: A function `(w, x)` that returns more cvxpy constraints on an arm's weights `w`, which
            sum to 1. `x` is a frame of its controls, as standardised differences from the target's means.
        solver: "dual" or "cvxpy"; by default the dual, unless there are `constraints`.
    """
    arms, top_up = Arms.of(design, estimand), wants_top_up(top_up, augment, "augment=True")
    given = None if isinstance(tolerance, str) and tolerance == "auto" else _levels(design, tolerance)
    grid = TOLERANCES if augment else _TIGHTER + TOLERANCES
    multipliers, used, notes = np.ones(design.n), {}, []
    for k in arms.modelled:
        program = ArmProgram.of(design, arms, k, Variance(low=0), solver, constraints)
        solution, used[k] = _automatic(program, grid) if given is None else _as_given(program, given, grid)
        program.place(solution, multipliers)
        if given is None and used[k] > grid[0]:
            notes.append(f"The tolerance was widened to {used[k]:g} for {arm_name(design, k)}, to be feasible.")

    weights = arms.normalised(design.weights * multipliers)
    effect = with_regression(design, arms, weights, seed, top_up=top_up)
    if not augment:
        errors, weighted = effect, multipliers > 0
        if few_controls(design, arms) and np.bincount(arms.arm, weighted)[arms.modelled].min() > 2 * design.p:
            errors = calibration_score(design, arms, weights, weighted)
        effect = beside_augmented(design, as_plain(design, arms, errors), effect)
    facts = {"Tolerance": " / ".join(f"{level:g}" for level in used.values())}
    return with_diagnostics(effect.described(notes, facts, tolerance=by_arm(design, used)), design, arms)


def _levels(design: Design, tolerance: Any) -> Array:
    """One for each column of the design."""
    names = design.named(range(design.p))
    try:
        if isinstance(tolerance, Mapping | pd.Series):
            tolerance = [tolerance[name] for name in names] if len(tolerance) == design.p else None
        single = isinstance(tolerance, Real) and not isinstance(tolerance, bool)
        levels = np.array([tolerance] * max(design.p, 1) if single else list(tolerance), dtype=float)
        valid = (single or levels.shape == (design.p,)) and bool((levels >= 0).all())
    except (KeyError, TypeError, ValueError):
        valid = False
    if not valid:
        raise CausalError(f"tolerance= must be 'auto', a number of at least 0, or one for each of: {listing(names)}.")
    return levels[design.controls.positions.argsort().argsort()]


def _solve_at(program: ArmProgram, levels: Array | float) -> Solution:
    return program.solve(Penalty(np.where(program.design.kept, 0.0, levels)))


def _first_feasible(program: ArmProgram, grid: Sequence[float]) -> tuple[Solution, float]:
    return first_feasible(lambda level: _solve_at(program, level), grid, program.loss)


def _remedy(program: ArmProgram) -> str:
    kept = " Controls in keep= are balanced exactly, which may be too much to ask." if program.design.kept.any() else ""
    return f"Use a larger tolerance=, or a method that needs none.{kept}"


def _automatic(program: ArmProgram, grid: Sequence[float]) -> tuple[Solution, float]:
    try:
        return _first_feasible(program, grid)
    except Unbounded as error:
        raise program.refusal(error, _remedy(program), grid[-1]) from None


def _as_given(program: ArmProgram, levels: Array, grid: Sequence[float]) -> tuple[Solution, float]:
    """A given tolerance is never relaxed, but the refusal names one that works."""
    try:
        return _solve_at(program, levels), float(levels.max(initial=0))
    except Unbounded as error:
        try:
            works = f"For this arm tolerance={_first_feasible(program, grid)[1]:g} works. "
        except Unbounded:
            works = ""
        tightest = float(levels.min()) if len(levels) else 0.0
        raise program.refusal(error, works + _remedy(program), tightest) from None
