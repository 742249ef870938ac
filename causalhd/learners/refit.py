"""Unpenalised linear, logistic and log-linear fits on chosen columns."""

from dataclasses import dataclass, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.matrices import passes
from causalhd.reuse import reused
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Gamma, Logistic, Poisson, expit
from causalhd.solvers.newton import Newton, Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample

LOG_LINEAR = {"poisson": Poisson, "gamma": Gamma}
_DISTINCT = 0.05  # of a column's variance, left by the others
_CODE_RIDGE = 0.25  # the curvature that one row adds to a logit
_MOST_EXTRAPOLATED = 10  # times the largest outcome


@dataclass(frozen=True, eq=False)
class Fit:
    """A linear or logistic model in the columns `selected`. `index` covers every row of x."""

    selected: Array
    intercept: float
    coef: Array
    index: Array
    logistic: bool = False
    separated: bool = False  # the unpenalised logit had no optimum, so the coefficients are shrunken

    @property
    def fitted(self) -> Array:
        return expit(self.index) if self.logistic else self.index


def is_constant_on(sample: Sample, y: Array) -> bool:
    return not np.count_nonzero(y[sample.rows] != y[sample.rows[0]])


def constant_fit(sample: Sample, y: Array) -> Fit:
    """For a response that does not vary on the sample, as with one-sided compliance."""
    level = float(y[sample.rows[0]])
    return Fit(np.empty(0, np.intp), level, np.empty(0), np.full(len(y), level))


@reused
def projection_on(sample: Sample, columns: Array) -> Projection:
    return sample.projection(columns)


def least_squares(sample: Sample, y: Array, columns: Array) -> Fit:
    projection = projection_on(sample, columns)
    return Fit(columns, *projection.coefficients(y), projection.fitted(y))


def conditioned(sample: Sample, columns: Array, projection: Projection, ridge: float = 0.0) -> tuple[Sample, Penalty]:
    """What Newton's method fits in place of the `projection`'s columns, and its penalty.

    Orthonormal columns give the same fit, by well conditioned steps. Sparse or distinct ones serve as they stand.
    `ridge` is on the summed loss. Codes always have one, worth a row each, or a rare one would separate the classes.
    """
    rows = sample.code_rows[columns]
    as_is = (rows > 0) | passes.sparse_columns(sample.x)[columns] | (ridge > 0 or projection.weakest > _DISTINCT)
    if as_is.all():
        x = sample.x if np.array_equal(columns, np.arange(sample.p)) else passes.assembled(sample.x, columns)
    elif as_is.any():
        basis = sample.projection(columns[~as_is]).basis[:, 1:]
        x = passes.assembled(sample.x, np.append(columns[as_is], sample.p + np.arange(basis.shape[1])), basis)
    else:
        x = projection.basis[:, 1:]
    ridges = np.zeros(x.shape[1])
    ridges[: np.count_nonzero(as_is)] = (ridge + _CODE_RIDGE * len(x) * (rows > 0) / np.maximum(rows, 1))[as_is]
    return Sample(x, sample.shares), Penalty(np.zeros(x.shape[1]), ridges / sample.n)


@reused
def logit(sample: Sample, y: Array, columns: Array, ridge: float = 0.0) -> Fit:
    """Raises `Unbounded` if the columns separate the classes. `ridge` is on the summed loss."""
    if is_constant_on(sample, y):
        return constant_fit(sample, y)
    projection = sample.projection(columns)  # not a reused one, which would keep its basis
    fitted, penalty = conditioned(sample, columns, projection, ridge)
    problem = Newton(fitted, Logistic(y))
    try:
        minimise(problem, penalty)
    except Unbounded:
        coef = np.zeros(sample.p)
        coef[columns] = projection.coefficients(problem.index)[1]
        raise Unbounded(coef) from None
    # Without a ridge, only the projection says how aliased columns predict the rows outside the sample.
    index = (
        projection.fitted(problem.index) if passes.is_sparse(fitted.x) and not penalty.ridge.any() else problem.index
    )
    return Fit(columns, *projection.coefficients(index), index, logistic=True)


def log_linear_mean(sample: Sample, y: Array, columns: Array, family: str) -> Array:
    """On every row, from a Poisson or gamma regression. Only the mean's form is assumed, and not the variance's."""
    if is_constant_on(sample, y):
        return constant_fit(sample, y).fitted
    unit = float(sample.shares @ y)  # the solver's tolerance suits outcomes of order 1
    projection = sample.projection(columns)
    fitted, penalty = conditioned(sample, columns, projection)
    problem = Newton(fitted, LOG_LINEAR[family](y / unit))
    minimise(problem, penalty)
    return bounded_mean(projection.fitted(problem.index) + np.log(unit), y)


def bounded_mean(index: Array, y: Array) -> Array:
    """e^index, but a row far outside the fitted ones would be given an absurd mean."""
    return np.exp(np.minimum(index, np.log(_MOST_EXTRAPOLATED * y.max())))


def refit(sample: Sample, y: Array, columns: Array, logistic: bool) -> Fit:
    """An outcome model. Columns that separate a 0/1 outcome do no harm, so a unit ridge then settles the logit."""
    if not logistic:
        return least_squares(sample, y, columns)
    try:
        return logit(sample, y, columns)
    except Unbounded:
        return replace(logit(sample, y, columns, ridge=1.0), separated=True)
