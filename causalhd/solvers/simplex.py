"""Least squares over weights that are non-negative and sum to 1, through the dual of a balancing program."""

import numpy as np

from causalhd.arrays import Array
from causalhd.solvers.distances import Variance
from causalhd.solvers.engine import TOLERANCE, minimise
from causalhd.solvers.losses import Balancing
from causalhd.solvers.newton import Newton
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.sample import Sample

_LEAST_RIDGE = 1e-7  # of the mean squared gap; below it rounding hides the dual's curvature


def simplex_weights(gaps: Array, ridge: float) -> Array:
    """The weights w of least |w @ gaps|^2 + ridge |w|^2. A row of `gaps` is a candidate less the target."""
    count, size = len(gaps), float(np.mean(gaps**2))
    if count == 1 or size == 0:
        return np.full(count, 1 / count)
    if gaps.shape[1] > count:  # the dual has a variable for each column, and only the rows' products matter
        gaps = np.linalg.qr(gaps.T, mode="r").T
    # On this scale the dual's ridge is 1, well above the damping of Newton's steps. The last row is the target.
    scale = np.sqrt(max(ridge, _LEAST_RIDGE * size) / (count + 1))
    x, is_candidate = np.pad(gaps / scale, ((0, 1), (0, 0))), np.append(np.ones(count), 0)
    loss = Balancing(Variance(low=0), is_candidate, count * (1 - is_candidate))
    problem = Newton(Sample(x), loss)
    minimise(problem, Penalty(np.zeros(x.shape[1]), ridge=1.0), TOLERANCE * max(1, np.sqrt(size) / scale))
    weights = loss.weights(problem.index)
    return weights / weights.sum()
