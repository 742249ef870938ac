"""One covariance for separate fits, on rows that may differ."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling

_NULL = 1e-10  # an eigenvalue of a correlation matrix below this is rounding


def covariance_across(scores: Sequence[tuple[Array, Array]], covariances: Sequence[Array], sampling: Sampling) -> Array:
    """Each fit keeps its own covariance, and the fits are correlated as their influence values are.

    A score is the positions of a fit's rows among those of `sampling`, and its influence values there.
    """
    ends = np.cumsum([len(own) for own in covariances])
    blocks = [slice(end - len(own), end) for end, own in zip(ends, covariances)]
    influence = np.zeros((len(sampling.weights), ends[-1]))
    for block, (rows, values) in zip(blocks, scores):
        influence[rows, block] = values  # on any scale, since only their correlations are used
    sandwich = _correlation(sampling.sandwich(influence))
    # A fit's covariance may hold more than its sandwich: a bias, or the disagreement of splits. Mapping each block
    # on to it, and not just writing it in, keeps the whole positive semidefinite.
    maps = block_diag(
        *(
            np.sqrt(own.diagonal())[:, None] * _power(_correlation(own), 0.5) @ _power(sandwich[block, block], -0.5)
            for block, own in zip(blocks, covariances)
        )
    )
    covariance = maps @ sandwich @ maps.T
    for block, own in zip(blocks, covariances):
        covariance[block, block] = own
    return covariance


def _correlation(covariance: Array) -> Array:
    """An estimate with no variance, such as the risk in an arm with no events, is correlated with nothing."""
    scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    return covariance / np.outer(scale, scale)


def _power(correlation: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(correlation)
    values, vectors = values[values > _NULL], vectors[:, values > _NULL]
    return (vectors * values**exponent) @ vectors.T
