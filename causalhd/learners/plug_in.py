"""The plug-in (rigorous) lasso of Belloni, Chen, Chernozhukov and Hansen (2012), linear and logistic."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from causalhd.arrays import Array
from causalhd.errors import require_between, require_count
from causalhd.learners.lasso import current_fit, lasso_penalty, loss_for
from causalhd.learners.refit import Fit, constant_fit, is_constant_on, least_squares, logit, refit
from causalhd.solvers.engine import TOLERANCE, minimise
from causalhd.solvers.newton import Unbounded, problem_for
from causalhd.solvers.sample import Sample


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

    def level(self, n: int, p: int) -> float:
        return float(-self.c * ndtri((self.gamma or 0.1 / np.log(n)) / (2 * max(p, 1))) / np.sqrt(n))

    def heavier(self) -> "PlugIn":
        return replace(self, c=1.25 * self.c)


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

    `kept` and `excluded` mask columns that are always in and never in; neither counts in p.
    """
    if is_constant_on(sample, y):
        return constant_fit(sample, y)
    kept = np.zeros(sample.p, dtype=bool) if kept is None else kept
    barred = np.zeros(sample.p) if excluded is None else np.where(excluded, np.inf, 0)
    candidates = ~kept & (barred == 0)
    level = rule.level(sample.n, int(candidates.sum()))
    information = min(np.count_nonzero(y[sample.rows] == k) for k in (0, 1)) if logistic else sample.n
    most = max(5, information // 5)

    problem = problem_for(sample, loss_for(y, logistic))
    start = np.flatnonzero(kept)
    if not logistic:
        correlation = np.abs(problem.gradient[:, 0]) / np.where(sample.sd > 0, sample.sd, np.inf)
        start = np.union1d(start, _largest(correlation, np.flatnonzero(candidates), 5))
    fit = refit(sample, y, start, logistic and len(start) > 0)
    spread = total = sample.spread(y)
    for turn in range(rule.max_rounds):
        levels = level * sample.loadings(y - fit.fitted) / (2 if turn == 0 and rule.post else 1)
        # A floor, since columns whose rows are all fitted exactly have no loading.
        penalty = lasso_penalty(sample, np.maximum(levels, 1e-7 * total) + barred, kept)
        minimise(problem, penalty, 1e-6 if logistic and rule.post else TOLERANCE)  # a refit needs only the support
        chosen = np.flatnonzero(candidates & (problem.coef[:, 0] != 0))
        if len(chosen) > most:  # overfitted residuals shrink the loadings, which admits yet more columns
            if turn > 0:
                return plug_in_lasso(sample, y, rule.heavier(), logistic=logistic, kept=kept, excluded=excluded)
            chosen = _largest(np.abs(problem.coef[:, 0]) * sample.sd, chosen, most)
        selected = np.union1d(np.flatnonzero(kept), chosen)
        if rule.post and turn > 0 and np.array_equal(selected, fit.selected):
            break
        if not rule.post:
            fit = current_fit(problem, logistic)
        elif not logistic:
            fit = least_squares(sample, y, selected)
        else:
            try:
                fit = logit(sample, y, selected)
            except Unbounded:
                fit = replace(current_fit(problem, logistic), separated=True)
        previous, spread = spread, sample.spread(y - fit.fitted)
        settled = not rule.post and abs(spread - previous) < 1e-8 * previous
        if settled or len(chosen) == 0 or spread < 1e-6 * total:
            break
    return fit


def _largest(sizes: Array, among: Array, count: int) -> Array:
    return among[np.argsort(-sizes[among], kind="stable")[:count]]
