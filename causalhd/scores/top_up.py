"""The top-up: weights are nudged to balance the controls that selection left out.

Intervals after selection undercover because of moderate confounders that the lasso missed, not because
the error is too small. For any estimate w'y this lowers the imbalance of each omitted column towards
0.6 of its chance standard deviation, and leaves the balance of the fitted columns exact.
"""

import numpy as np

from causalhd.arrays import Array
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Squared
from causalhd.solvers.newton import Newton
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.quadratic import Quadratic
from causalhd.solvers.sample import Sample

ALLOWED = 0.6  # imbalance that is left alone, in chance standard deviations
RIDGE = 0.1  # without it the program can be unbounded when columns outnumber rows
_LEAST_SD, _FLOOR_SD = 1e-4, 0.1
_TOLERANCE = 1e-8


def top_up(sample: Sample, basis: Array, weights: Array, imbalance: Array | None = None) -> Array:
    """New weights for the estimate `weights @ y`. Only the rows of `sample` move.

    `basis` holds the refit's columns, orthonormal on the sample and spanning the constant. The imbalance
    of a column is `weights @ x`, unless it is given.
    """
    explained = sample.cross(basis)
    left = np.sqrt(np.maximum(sample.sd**2 - (explained**2).sum(axis=0), 0))
    omitted = np.flatnonzero(left > _LEAST_SD)
    size = np.linalg.norm(weights[sample.rows])
    if len(omitted) == 0:
        return weights
    scale, explained = np.maximum(left[omitted], _FLOOR_SD), explained[:, omitted]
    pull = (weights @ sample.x if imbalance is None else imbalance)[omitted] / (scale * size)
    # The program has an unknown for each column and its dual one for each row: solve the smaller.
    solve = _by_columns if len(omitted) <= 3 * sample.n else _by_rows
    return weights - size * sample.shares * solve(sample, basis, omitted, explained, scale, pull)


def _by_columns(sample: Sample, basis: Array, omitted: Array, explained: Array, scale: Array, pull: Array) -> Array:
    """Zb, for b minimising b'(Z'Z/m + RIDGE)b/2 - pull'b + ALLOWED |b|_1 and Z the scaled residual columns."""
    gram = sample.whole_covariance().take(omitted, axis=0).take(omitted, axis=1)
    gram -= explained.T @ explained
    gram /= scale
    gram /= scale[:, None]
    problem = Quadratic(gram.__getitem__, pull)
    minimise(problem, Penalty(np.full(len(pull), ALLOWED), RIDGE), _TOLERANCE)
    coef = np.zeros(sample.p)
    coef[omitted] = problem.coef[:, 0] / scale
    return sample.x @ coef - sample.mean @ coef - basis @ (explained @ coef[omitted])


def _by_rows(sample: Sample, basis: Array, omitted: Array, explained: Array, scale: Array, pull: Array) -> Array:
    """The same Zb from the dual, which regresses the imbalances on the rows of Z."""
    root = np.sqrt(sample.shares[sample.rows] * sample.n)
    transposed = np.empty((len(omitted), sample.n), order="F")
    for start in range(0, len(omitted), 1024):
        part = slice(start, start + 1024)
        columns = sample.x[:, omitted[part]] - sample.mean[omitted[part]] - basis @ explained[:, part]
        transposed[part] = (columns[sample.rows] * root[:, None] / scale[part]).T
    problem = Newton(Sample(transposed), Squared(pull, ALLOWED), intercept=False)
    minimise(problem, Penalty(np.zeros(sample.n), RIDGE * sample.n / len(omitted)), _TOLERANCE / sample.n)
    change = np.zeros(len(basis))
    change[sample.rows] = problem.coef[:, 0] * sample.n / root
    return change
