"""What a control adds to neighbours that nearly reproduce it.

A lasso judges each control alone. If two readings correlate 0.999 and their difference confounds, both look idle.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from causalhd.arrays import Array
from causalhd.matrices import passes
from causalhd.reuse import reused
from causalhd.solvers.sample import Sample

NEARLY = 0.05  # of its variance; a control with more of its own shows the lasso a quarter of its signal
_ROUNDING = 1e-9  # of its standard deviation; less than this is left of an exact relation
_LIFT = 1e-11  # on the diagonal, so that exact relations do not stop the factorisation
_MOST_JOINTLY = 2000  # controls; beyond it the factorisation would take longer than the fit
_MOST_PAIRED = 20_000  # controls; comparing all pairs takes time in the square of their number
_PROBES = 48  # random sums of rows, on which a correlation of 0.975 shows as 0.93 or more


@reused
def own_parts(sample: Sample, among: Array) -> dict[int, Array]:
    """For each column of `among` that earlier ones nearly reproduce, what they leave of it, with unit variance."""
    if not 1 < len(among) <= _MOST_PAIRED:
        return {}
    if len(among) <= min(sample.n // 2, _MOST_JOINTLY):
        return _given_all_earlier(sample, among)
    return _given_the_nearest(sample, among)


def _given_all_earlier(sample: Sample, among: Array) -> dict[int, Array]:
    """Gram and Schmidt's residuals, read off Cholesky's factor."""
    covariance = sample.covariances_among(among) + _LIFT * np.eye(len(among))
    factor = cholesky(covariance, lower=True, overwrite_a=True, check_finite=False)
    parts: dict[int, Array] = {}
    for k in np.flatnonzero(factor.diagonal() ** 2 < NEARLY):
        slopes = solve_triangular(factor[:k, :k], factor[k, :k], trans="T", lower=True, check_finite=False)
        left = passes.combine(sample.x, among[: k + 1], np.append(-slopes, 1))
        for earlier in parts.values():  # the lift leaves a trace of the weakest directions
            left -= earlier * (sample.shares @ (earlier * left))
        if (size := sample.spread(left)) > _ROUNDING:
            parts[int(among[k])] = sample.centred(left) / size
    return parts


def _given_the_nearest(sample: Sample, among: Array) -> dict[int, Array]:
    """With few rows for each control, any control is reproduced by all the others, so only pairs are telling."""
    probes = np.random.default_rng(0).standard_normal((_PROBES, len(sample.x))) * np.sqrt(sample.shares)
    sketch = (probes @ sample.x).T[among].astype(np.float32)
    sketch /= np.linalg.norm(sketch, axis=1, keepdims=True)
    parts = {}
    for block in passes.slices(len(among), len(among)):
        alike = np.abs(sketch[block] @ sketch[: block.stop].T)
        alike[:, block] = np.tril(alike[:, block], -1)
        for k in np.flatnonzero(alike.max(axis=1) > 0.9):
            own, near = sample.x[:, among[block][k]], among[np.flatnonzero(alike[k] > 0.9)]
            correlations = passes.dots(sample.x, near, sample.shares * own)
            best = np.abs(correlations).argmax()
            left = own - correlations[best] * sample.x[:, near[best]]
            if _ROUNDING < (size := sample.spread(left)) < np.sqrt(NEARLY):
                parts[int(among[block][k])] = left / size
    return parts
