"""Approximate residual balancing."""

from dataclasses import replace
from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import require_between
from causalhd.estimators.balancing.adjustment import (
    amended,
    inflated_residuals,
    topped_up,
    union_models,
    wants_top_up,
    with_lassos,
)
from causalhd.estimators.balancing.lassos import Tuning, outcome_lasso
from causalhd.estimators.balancing.programs import ArmProgram, Solver, UserConstraints
from causalhd.estimators.balancing.reporting import with_diagnostics
from causalhd.inference import Estimate
from causalhd.registry import register
from causalhd.scores.propensity import Arms
from causalhd.solvers.distances import Variance
from causalhd.solvers.newton import Unbounded
from causalhd.solvers.penalty import Penalty


@register(
    "arb",
    title="Approximate residual balancing",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "weights", "keep"),
    published={"target": "sample"},
    selects=True,
    use_when="Many controls and an outcome that is linear in a few of them; it needs no propensity model.",
    citation="Athey, Imbens and Wager (2018)",
)
def arb(
    design: Design,
    *,
    estimand: str,
    seed: int,
    zeta: float = 0.5,
    cap: bool | float = True,
    target: Literal["population", "sample"] = "population",
    top_up: bool | None = None,
    l1_ratio: float | None = None,
    outcome_penalty: float | None = None,
    folds: int = 5,
    constraints: UserConstraints | None = None,
    solver: Solver | None = None,
    small_sample: bool = True,
) -> Estimate:
    """Fit the outcome in each arm, then weight its residuals so that every control is nearly balanced.

    Args:
        zeta: The price of the largest imbalance against the weights' variance, between 0 and 1.
        cap: The most that a weight may be, as a multiple of the arm's mean weight. True is the cube root
            of the arm's rows.
        target: The effect in the "population", or averaged over this "sample"'s controls, whose error
            leaves out the variation of effects between rows.
        top_up: Refit the selected controls and rebalance the others, in place of the paper's elastic net.
            This is the default unless `l1_ratio` or `outcome_penalty` is given.
        l1_ratio: The lasso's share of the elastic net's penalty; 0.9 by default.
        outcome_penalty: The elastic net's penalty; by default it is cross-validated.
        folds: Of that cross-validation.
        constraints: A function `(w, x)` that returns more cvxpy constraints on an arm's weights `w`, which
            sum to 1. `x` is a frame of its controls, as standardised differences from the target's means.
        solver: "dual" or "cvxpy"; by default the dual, unless there are `constraints`.
        small_sample: Correct the standard error for the parameters fitted by more than the paper does.
    """
    arms, tuning = Arms.of(design, estimand), Tuning(seed, folds, outcome_penalty=outcome_penalty)
    require_between("zeta", zeta, 0, 1)
    if not isinstance(cap, bool | np.bool_) and cap != 1:
        require_between("cap", cap, 1)
    if l1_ratio is not None and l1_ratio != 1:
        require_between("l1_ratio", l1_ratio, 0, 1)
    net_is_tuned = l1_ratio is not None or outcome_penalty is not None
    notes = ["The elastic net was asked for, so the weights are not topped up."] * (net_is_tuned and top_up is None)
    top_up = wants_top_up(top_up, not net_is_tuned, "the refit, which takes no l1_ratio= or outcome_penalty=")

    weights = _weights(design, arms, zeta, cap, solver, constraints)
    if top_up:
        models = union_models(design, arms, small_sample=small_sample)
        effect = topped_up(design, arms, weights, models)
        if target == "sample":
            residuals = design.y - np.where(arms.arm, models.fitted[1], models.fitted[0])
            for k, projection in models.projections.items() if small_sample else ():
                residuals = np.where(arms.arm == k, projection.deleted(residuals, design.clusters), residuals)
    else:
        fitted_arms, power = (0, 1) if target == "sample" else arms.modelled, 1 if small_sample else 0.5
        nets = {k: outcome_lasso(design, k, tuning, l1_ratio=l1_ratio or 0.9) for k in fitted_arms}
        effect, residuals = (
            with_lassos(design, arms, weights, nets, power=power),
            inflated_residuals(design, nets, power),
        )
    if target == "sample":
        effect = _given_the_controls(effect, arms, residuals)
    return with_diagnostics(effect.described(notes), design, arms)


def _weights(
    design: Design,
    arms: Arms,
    zeta: float,
    cap: bool | float,
    solver: Solver | None,
    constraints: UserConstraints | None,
) -> Array:
    """In each arm, minimise (1 - zeta) |w|^2 + zeta (largest imbalance)^2."""
    multipliers = np.ones(design.n)
    for k in arms.modelled:
        rows = int((arms.arm == k).sum())
        highest = (rows ** (1 / 3) if cap else np.inf) if isinstance(cap, bool | np.bool_) else float(cap)
        program = ArmProgram.of(design, arms, k, Variance(0, highest), solver, constraints)
        try:
            solution = program.solve(Penalty(np.zeros(design.p), squared_l1=(1 - zeta) / (rows * zeta)))
        except Unbounded as error:
            raise program.refusal(error, "Use a smaller zeta=, or solver='cvxpy'.", np.inf) from None
        program.place(solution, multipliers)
    return arms.normalised(design.weights * multipliers)


def _given_the_controls(effect: Estimate, arms: Arms, residuals: Array) -> Estimate:
    """With the controls held fixed, only the weighted residuals vary."""
    weights = effect.weights if effect.final_weights is None else effect.final_weights
    assert weights is not None
    influence = (len(residuals) * weights * residuals)[:, None] * (arms.arm[:, None] == np.arange(2))
    note = "The interval is for the average over this sample's controls, not the population's."
    return replace(amended(effect, influence=influence, slope=None), riesz=None).described([note])
