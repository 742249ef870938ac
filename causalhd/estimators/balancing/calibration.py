"""Calibration weights: entropy balancing and its relatives."""

from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.balancing.adjustment import calibration_score
from causalhd.estimators.balancing.programs import APPROXIMATELY, ArmProgram, Solver, UserConstraints
from causalhd.estimators.balancing.reporting import with_diagnostics
from causalhd.estimators.balancing.room import check_room, refuse_exact_fit
from causalhd.inference import Estimate
from causalhd.registry import register
from causalhd.scores.propensity import Arms
from causalhd.solvers.distances import Distance, EmpiricalLikelihood, Entropy, Variance
from causalhd.solvers.newton import Unbounded
from causalhd.solvers.penalty import Penalty

# Each with the power of the weight that its dual's curvature is.
_DISTANCES: dict[str, tuple[Distance, int]] = {
    "entropy": (Entropy(), 1),
    "empirical_likelihood": (EmpiricalLikelihood(), 2),
    "quadratic": (Variance(), 0),
}


@register(
    "calibration",
    title="Calibration weighting",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "weights", "keep"),
    use_when="Few controls, and you want each arm to match the target's means exactly (entropy balancing).",
    citation="Chan, Yam and Zhang (2016)",
)
def calibration(
    design: Design,
    *,
    estimand: str,
    distance: Literal["entropy", "empirical_likelihood", "quadratic"] = "entropy",
    constraints: UserConstraints | None = None,
    solver: Solver | None = None,
) -> Estimate:
    """Give each arm the weights closest to uniform under which its means are exactly the target's.

    Args:
        distance: From uniform weights. "empirical_likelihood" gives heavier tails, and "quadratic" can give
            negative weights.
        constraints: A function `(w, x)` that returns more cvxpy constraints on an arm's weights `w`, which
            sum to 1. `x` is a frame of its controls, as standardised differences from the target's means.
        solver: "dual" or "cvxpy"; by default the dual, unless there are `constraints`.
    """
    arms = Arms.of(design, estimand)
    measure, power = _DISTANCES[distance]
    notes, multipliers = check_room(design, arms), np.ones(design.n)
    usable = True if distance == "quadratic" else _like_the_target(design, arms)
    for k in arms.modelled:
        program = ArmProgram.of(design, arms, k, measure, solver, constraints, usable)
        try:
            program.place(program.solve(Penalty(np.zeros(design.p))), multipliers)
        except Unbounded as error:
            raise program.refusal(error, APPROXIMATELY) from None
    weights = arms.normalised(design.weights * multipliers)
    effect = calibration_score(design, arms, weights, multipliers**power)
    refuse_exact_fit(design, effect)
    return with_diagnostics(effect.described(notes), design, arms)


def _like_the_target(design: Design, arms: Arms) -> Array | bool:
    """False for rows in a category that the target never has. Their weight must be 0, which a dual only nears."""
    if arms.target is None:
        return True
    indicators = design.x[:, design.controls.two_valued] > 0
    in_target = indicators[arms.arm == arms.target]
    constant = (in_target == in_target[0]).all(axis=0)
    usable = (indicators == in_target[0])[:, constant].all(axis=1)
    return usable if usable[arms.arm != arms.target].any() else True
