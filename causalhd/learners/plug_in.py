"""The plug-in (rigorous) lasso of Belloni, Chen, Chernozhukov and Hansen (2012), linear and logistic."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from causalhd.arrays import Array
from causalhd.errors import require_between, require_count
from causalhd.learners.lasso import current_fit, lasso_penalty, loss_for
from causalhd.learners.refit import Fit, constant_fit, is_constant_on, refit
from causalhd.reuse import reused
from causalhd.solvers.engine import TOLERANCE, minimise
from causalhd.solvers.newton import Newton, Unbounded, problem_for
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.quadratic import LeastSquares
from causalhd.solvers.sample import Sample

ALWAYS_ALLOWED = 5  # columns, however few the rows; the first loadings come from a fit on as many, as in R's hdm
_ROWS_PER_COLUMN = 5  # with fewer, the refit's residuals are too small to set the loadings


def most_selected(rows: int) -> int:
    return max(ALWAYS_ALLOWED, rows // _ROWS_PER_COLUMN)


@dataclass(frozen=True)
class PlugIn:
    """The penalty on column j is c Phi^-1(1 - gamma / 2p) sqrt(E x_j^2 e^2 / n); gamma is 0.1 / log n if None.

    The published c is 1.1. For choosing controls 0.8 is safer: leaving out a moderate confounder costs
    far more than admitting a noise column.
    """

    c: float = 0.8
    gamma: float | None = None
    post: bool = True
    max_rounds: int = 15

    def __post_init__(self) -> None:
        require_between("c", self.c, 0)
        require_count("max_rounds", self.max_rounds)
        if self.gamma is not None:
            require_between("gamma", self.gamma, 0, 1)

    def gamma_for(self, n: int) -> float:
        return self.gamma or 0.1 / np.log(n)

    def level(self, n: int, p: int) -> float:
        return float(-self.c * ndtri(self.gamma_for(n) / (2 * max(p, 1))) / np.sqrt(n))

    def heavier(self) -> "PlugIn":
        return replace(self, c=1.25 * self.c)


@reused
def plug_in_lasso(
    sample: Sample,
    y: Array,
    rule: PlugIn,
    *,
    logistic: bool = False,
    kept: Array | None = None,
    excluded: Array | None = None,
) -> Fit:
    """Alternate between the lasso and its loadings until the selected set repeats, and return the refit.

    `kept` and `excluded` mask columns that are always in and never in; neither counts in p. If the selected
    columns are aliased on the sample, only `refit` gives the rows outside it a unique prediction.
    """
    if is_constant_on(sample, y):
        return constant_fit(sample, y)
    kept = np.zeros(sample.p, dtype=bool) if kept is None else kept
    candidates = ~kept if excluded is None else ~kept & ~excluded
    level = rule.level(sample.n, np.count_nonzero(candidates))
    information = min(np.count_nonzero(y[sample.rows] == k) for k in (0, 1)) if logistic else sample.n
    most, problem = most_selected(information), problem_for(sample, loss_for(y, logistic))
    if logistic:
        start = kept.nonzero()[0]
        fit = refit(sample, y, start, logistic) if len(start) else _refitted(problem, start)
    else:
        correlation = np.abs(problem.gradient[:, 0]) / np.where(sample.sd > 0, sample.sd, np.inf)
        fit = _refitted(problem, (kept | _largest(correlation, candidates, ALWAYS_ALLOWED)).nonzero()[0])
    residual = y - fit.fitted
    spread = total = sample.spread(y)
    # A floor, since columns whose rows are all fitted exactly have no loading.
    floor = lasso_penalty(sample, np.where(candidates | kept, 1e-7 * total, np.inf), kept).levels
    for turn in range(rule.max_rounds):
        levels = sample.loadings(residual) * (level * candidates)
        if turn == 0 and rule.post:  # the first residuals are too large; but this would admit one code in twenty
            levels[sample.code_rows == 0] /= 2
        tolerance = 1e-6 if logistic and rule.post else TOLERANCE  # a refit needs only the support
        minimise(problem, Penalty(np.maximum(levels, floor)), tolerance)
        chosen = candidates & (problem.coef[:, 0] != 0)
        count = np.count_nonzero(chosen)
        if count > most:
            if turn > 0:  # overfitted residuals shrink the loadings, which admits yet more columns
                return plug_in_lasso(sample, y, rule.heavier(), logistic=logistic, kept=kept, excluded=excluded)
            chosen = _largest(np.abs(problem.coef[:, 0]) * sample.sd, chosen, most)
        selected = (kept | chosen).nonzero()[0]
        if rule.post and turn > 0 and selected.tolist() == fit.selected.tolist():
            break
        fit = _refitted(problem, selected) if rule.post else current_fit(problem, logistic)
        residual = y - fit.fitted
        previous, spread = spread, sample.spread(residual)
        settled = not rule.post and abs(spread - previous) < 1e-8 * previous
        if settled or count == 0 or spread < 1e-6 * total:
            break
    return fit


def _refitted(problem: LeastSquares | Newton, columns: Array) -> Fit:
    logistic = isinstance(problem, Newton)
    try:
        free = problem.refitted(columns[problem.sample.sd[columns] > 0])
    except Unbounded:
        return replace(current_fit(problem, logistic), separated=True)
    return Fit(columns, free.intercept, free.coef[columns, 0], free.index, logistic)


def _largest(sizes: Array, among: Array, count: int) -> Array:
    """A mask, of at most `count` of the columns in the mask `among`."""
    positions, largest = among.nonzero()[0], np.zeros(len(among), dtype=bool)
    largest[positions[(-sizes[positions]).argsort(kind="stable")[:count]]] = True
    return largest
