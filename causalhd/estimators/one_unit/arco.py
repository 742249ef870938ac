"""The artificial counterfactual: a lasso on the donors."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import require_between
from causalhd.estimators.one_unit.intervals import Inference, mean_gap
from causalhd.estimators.one_unit.study import Model, read_study
from causalhd.inference import Estimate
from causalhd.learners.lasso import Path, lasso, lasso_penalty
from causalhd.learners.refit import Fit
from causalhd.registry import register
from causalhd.solvers.engine import minimise
from causalhd.solvers.quadratic import LeastSquares
from causalhd.solvers.sample import Sample


@register(
    "arco",
    title="Artificial counterfactual",
    estimands=("att",),
    supports=(),
    unconfounded=False,
    per_row=("unit", "time"),
    published={"inference": "paper"},
    use_when="One treated unit, stationary series, and many donors that each tell a little about it.",
    citation="Carvalho, Masini and Medeiros (2018)",
)
def arco(
    design: Design,
    *,
    unit: pd.Series,
    time: pd.Series,
    donors: Collection[Any] | None = None,
    penalty: float | None = None,
    inference: Inference = "auto",
) -> Estimate:
    """Predict the treated unit by a lasso on the donors' outcomes.

    Args:
        unit: The column of units.
        time: The column of periods.
        donors: The units to choose from; by default all the others.
        penalty: The lasso's, on glmnet's scale; by default the one of least modified BIC.
        inference: "holdout" measures the error on periods left out of the fit, "crossfit" also holds on
            persistent series, "auto" chooses between them, and "paper" is the published interval.
    """
    if penalty is not None:
        require_between("penalty", penalty, 0)
    study = read_study(design, unit, time, donors)
    model: Model = bic_lasso if penalty is None else partial(lasso, level=penalty)
    return mean_gap(study, model, inference, _published_variance)


def _published_variance(before: Array, after: Array) -> float:
    return before.var(ddof=1) / len(before) + after.var(ddof=1) / (len(after) - 1)


def bic_lasso(sample: Sample, y: Array) -> Fit:
    """The best point of the path, which ends before the donors number more than half the periods."""
    n, problem = sample.n, LeastSquares(sample, y)
    cost = max(1, np.log(np.log(max(sample.p, 2)))) * np.log(n) / n
    cross, varying = -problem.gradient[:, 0], sample.sd > 0
    least, best = np.log(problem.scale**2), np.zeros(sample.p)
    for level in Path().grid((np.abs(cross[varying]) / sample.sd[varying]).max())[1:]:
        count = len(minimise(problem, lasso_penalty(sample, level * sample.sd)))
        if count > n / 2:
            break
        coef = problem.coef[:, 0]
        criterion = np.log(problem.scale**2 + coef @ (problem.gradient[:, 0] - cross)) + count * cost
        if criterion < least:
            least, best = criterion, coef.copy()
    intercept, selected = float(sample.shares @ y - sample.mean @ best), best.nonzero()[0]
    return Fit(selected, intercept, best[selected], intercept + sample.x @ best)
