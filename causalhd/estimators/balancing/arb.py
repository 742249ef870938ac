"""Approximate residual balancing."""

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import require_between
from causalhd.estimators.balancing.adjustment import (
    mean_leverage,
    union_models,
    wants_top_up,
    with_lassos,
    with_top_up,
)
from causalhd.estimators.balancing.lassos import Penalties, outcome_lasso
from causalhd.estimators.balancing.programs import ArmProgram, Solver, UserConstraints
from causalhd.estimators.balancing.reporting import with_diagnostics
from causalhd.inference import Estimate
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.union import union_of_controls
from causalhd.registry import register
from causalhd.scores.doubly_robust import with_means
from causalhd.scores.propensity import Arms
from causalhd.solvers.distances import Variance
from causalhd.solvers.newton import Unbounded
from causalhd.solvers.penalty import Penalty


@register(
    "arb",
    title="Approximate residual balancing",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "weights", "keep", "sparse"),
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
    top_up: bool | None = None,
    l1_ratio: float | None = None,
    outcome_penalty: float | None = None,
    folds: int | None = None,
    constraints: UserConstraints | None = None,
    solver: Solver | None = None,
) -> Estimate:
    """Fit the outcome in each arm, then weight its residuals so that every control is nearly balanced.

    Args:
        zeta: The price of the largest imbalance against the weights' variance, between 0 and 1.
        cap: The most that a weight may be, as a multiple of the arm's mean weight. True is the cube root
            of the arm's rows.
        top_up: Refit the selected controls and rebalance the others, in place of the paper's elastic net.
            This is the default unless `l1_ratio`, `outcome_penalty` or `folds` is given.
        l1_ratio: The lasso's share of the elastic net's penalty; 0.9 by default.
        outcome_penalty: The elastic net's penalty; by default it is cross-validated.
        folds: Of that cross-validation; 5 by default.
        constraints: A function `(w, x)` that returns more cvxpy constraints on an arm's weights `w`, which
            sum to 1. `x` is a frame of its controls, as standardised differences from the target's means.
        solver: "dual" or "cvxpy"; by default the dual, unless there are `constraints`.
    """
    arms = Arms.of(design, estimand)
    _check(zeta, cap, l1_ratio)
    wants_net = any(option is not None for option in (l1_ratio, outcome_penalty, folds))
    notes = ["The elastic net was asked for, so the weights are not topped up."] if wants_net and top_up is None else []
    top_up = wants_top_up(top_up, not wants_net, "the refit, which takes no l1_ratio=, outcome_penalty= or folds=")

    # Thousands of codes cannot all be balanced at once. Those that no lasso selects are left to the top-up.
    idle = design.controls.codes & top_up & (constraints is None)
    if idle.any():
        idle[union_of_controls(design, PlugIn()).selected] = False
    weights = _weights(design.without(idle) if idle.any() else design, arms, zeta, cap, solver, constraints)
    if top_up:
        effect = with_top_up(design, arms, weights, union_models(design, arms))
    else:
        penalties = Penalties(seed, folds, outcome_penalty=outcome_penalty)
        penalties.refuse_idle_folds(propensity=False, outcome=True)
        effect = _with_elastic_nets(design, arms, weights, penalties, l1_ratio or 0.9)
    return with_diagnostics(effect.described(notes), design, arms)


def _check(zeta: float, cap: bool | float, l1_ratio: float | None) -> None:
    require_between("zeta", zeta, 0, 1)
    if not isinstance(cap, bool | np.bool_) and cap != 1:
        require_between("cap", cap, 1)
    if l1_ratio is not None and l1_ratio != 1:
        require_between("l1_ratio", l1_ratio, 0, 1)


def _with_elastic_nets(design: Design, arms: Arms, weights: Array, penalties: Penalties, l1_ratio: float) -> Estimate:
    in_sample = design.sampling.in_sample
    nets = {k: outcome_lasso(design, k, penalties, l1_ratio=l1_ratio) for k in ((0, 1) if in_sample else arms.modelled)}
    effect = with_lassos(design, arms, weights, nets)
    if design.sampling.small_sample:
        return effect
    # The paper's own variance has m / (m - df) in each arm.
    means, scale = effect.arm_means, 1 / np.sqrt(1 - mean_leverage(design, nets))
    assert means is not None
    residuals = means.explained.residuals if in_sample and means.explained else None
    residuals = residuals or means.residuals
    assert residuals is not None and residuals.terms is not None
    return with_means(effect, influence=means.influence + residuals.terms * (scale - 1)[:, None])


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
        highest = float(cap)
        if isinstance(cap, bool | np.bool_):
            highest = rows ** (1 / 3) if cap else np.inf
        program = ArmProgram.of(design, arms, k, Variance(0, highest), solver, constraints)
        try:
            solution = program.solve(Penalty(np.zeros(design.p), squared_l1=(1 - zeta) / (rows * zeta)))
        except Unbounded as error:
            raise program.refusal(error, "Use a smaller zeta=, or solver='cvxpy'.", np.inf) from None
        program.place(solution, multipliers)
    return arms.normalised(design.weights * multipliers)
