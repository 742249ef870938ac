"""Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."""

import numpy as np

from causalhd.arrays import Array


def pool(params: Array, covariances: Array, df: Array) -> tuple[Array, Array, Array, Array]:
    """From a row for each imputation: the estimates, their covariance, df, and the share of variance that gaps add."""
    m, gaps = len(params), params - params.mean(axis=0)
    between = (1 + 1 / m) * gaps.T @ gaps / (m - 1)
    total = covariances.mean(axis=0) + between
    share = np.divide(between.diagonal(), total.diagonal(), out=np.zeros(len(total)), where=total.diagonal() > 0)
    # In reciprocals, so that a complete-data df of infinity needs no case of its own.
    inverse = (1 / df).mean(axis=0)
    of_observed = inverse * (1 + 3 * inverse) / ((1 + inverse) * np.maximum(1 - share, 1e-12))
    with np.errstate(divide="ignore"):
        return params.mean(axis=0), total, 1 / (share**2 / (m - 1) + of_observed), share
