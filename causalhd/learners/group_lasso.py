"""Controls chosen for all arms together, by the group lasso, and the multinomial logit on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from causalhd.arrays import Array
from causalhd.learners.lasso import lasso_penalty
from causalhd.learners.plug_in import ALWAYS_ALLOWED, PlugIn, most_selected
from causalhd.learners.refit import conditioned, projection_on
from causalhd.solvers.by_arm import ArmLeastSquares, Multinomial
from causalhd.solvers.engine import minimise
from causalhd.solvers.newton import Unbounded
from causalhd.solvers.penalty import lengths
from causalhd.solvers.sample import Sample

_TOLERANCE = 1e-8  # looser than the default, since these rounds need only the selected set


@dataclass(frozen=True, eq=False)
class GroupFit:
    selected: Array
    coef: Array  # p x arms, as the penalty left them


def multinomial_logit(sample: Sample, arm: Array, columns: Array) -> Array:
    """Each row's probability of each arm 0, 1, ... Raises `Unbounded` if the columns separate all the arms."""
    fitted, penalty = conditioned(sample, columns, projection_on(sample, columns))
    problem = Multinomial(fitted, arm)
    minimise(problem, penalty)
    return problem.probability.T


def outcome_group_lasso(
    sample: Sample, arms: Sequence[Sample], y: Array, rule: PlugIn, kept: Array, level: float | None = None
) -> GroupFit:
    """The controls that predict y within the arms. A given `level` is used as it is, with unit loadings."""
    shares = np.array([sample.shares[arm.rows].sum() for arm in arms])
    problem = ArmLeastSquares(arms, shares, y)
    if level is not None:
        minimise(problem, lasso_penalty(sample, np.full(sample.p, level), kept))
        return GroupFit(np.flatnonzero(kept | problem.coef.any(axis=1)), problem.slopes)

    def loadings_after(columns: Array) -> Array:
        loadings = np.empty(problem.coef.shape)
        for t, arm in enumerate(arms):
            residual = projection_on(arm, columns).residual(y)
            # A floor, since a rare dummy whose rows are fitted exactly has no loading.
            least = arm.sd * max(0.1 * arm.spread(residual), 1e-6 * arm.spread(y))
            loadings[:, t] = np.maximum(arm.loadings(residual), least) * (arm.sd > 0) * np.sqrt(sample.n / arm.n)
        return loadings * shares

    def solve(columns: Array, level: float) -> Array:
        problem.load(loadings_after(columns))
        minimise(problem, lasso_penalty(sample, np.full(sample.p, level), kept), _TOLERANCE)
        return lengths(problem.slopes)

    variance = np.column_stack([np.where(arm.sd > 0, arm.sd**2, np.inf) for arm in arms]) * shares
    explained = np.where(kept, -1, (problem.gradient**2 / variance).sum(axis=1))
    start = np.union1d(np.flatnonzero(kept), np.argsort(-explained, kind="stable")[:ALWAYS_ALLOWED])
    return GroupFit(_settle(solve, start, rule, len(arms), sample.n, min(arm.n for arm in arms), kept), problem.slopes)


def assignment_group_lasso(
    sample: Sample, arm: Array, rule: PlugIn, kept: Array, level: float | None = None
) -> GroupFit:
    """The controls that predict the arm, by a multinomial logit."""
    problem, sizes = Multinomial(sample, arm), np.bincount(arm[sample.rows])
    if level is not None:
        minimise(problem, lasso_penalty(sample, np.full(sample.p, level), kept))
        return GroupFit(np.flatnonzero(kept | problem.coef.any(axis=1)), problem.coef)

    def solve(columns: Array, level: float) -> Array:
        try:
            probability = multinomial_logit(sample, arm, columns).T
        except Unbounded:
            probability = problem.probability
        squares = sum(sample.loadings((arm == t) - chance) ** 2 for t, chance in enumerate(probability))
        levels = level * np.sqrt(squares / (len(sizes) - 1))
        minimise(problem, lasso_penalty(sample, np.maximum(levels, 1e-7), kept), _TOLERANCE)
        return lengths(problem.coef)

    selected = _settle(solve, np.flatnonzero(kept), rule, len(sizes) - 1, sample.n, sizes.min(), kept)
    return GroupFit(selected, problem.coef)


def _settle(
    solve: Callable[[Array, float], Array], start: Array, rule: PlugIn, df: int, n: int, smallest: int, kept: Array
) -> Array:
    """The rounds of the plug-in lasso, with a chi-square quantile for the length of `df` scores.

    `solve(columns, level)` takes loadings from the refit on those columns, and returns each group's size.
    """
    level = rule.c * np.sqrt(chdtri(df, rule.gamma_for(n) / max((~kept).sum(), 1)) / n)
    selected, most = start, most_selected(smallest)
    for turn in range(rule.max_rounds):
        sizes = solve(selected, level if turn else level / 2) * ~kept
        if turn and np.count_nonzero(sizes) > most:
            return _settle(solve, start, rule.heavier(), df, n, smallest, kept)
        chosen = np.argsort(-sizes, kind="stable")[: min(most, np.count_nonzero(sizes))]
        previous, selected = selected, np.union1d(np.flatnonzero(kept), chosen)
        if len(chosen) == 0 or (turn and np.array_equal(selected, previous)):
            break
    return selected
