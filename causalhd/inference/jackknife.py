"""Residuals as they would be had their row, or their whole cluster, been left out of a fit (HC3, CR3).

These serve the covariances that follow a paper or a peer to the digit. Scores go through `corrections`.
"""

import numpy as np

from causalhd.arrays import Array
from causalhd.matrices import passes
from causalhd.solvers.projection import Projection

MOST_LEVERAGE = 0.99  # a row with more is fitted by itself alone, and its residual is rounding


def left_out(fit: Projection, residual: Array, clusters: Array | None = None) -> Array:
    if clusters is None:
        return residual / (1 - np.minimum(fit.leverage, MOST_LEVERAGE))
    held_out, rows = residual.copy(), np.flatnonzero(fit.shares)
    sizes = np.bincount(clusters[rows])[clusters[rows]]
    order = np.lexsort((clusters[rows], sizes))
    for same_size in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
        alike = rows[same_size].reshape(-1, sizes[same_size[0]])
        for members in np.array_split(alike, min(len(alike), len(passes.slices(alike.size, fit.rank)))):
            root = np.sqrt(fit.shares[members])
            blocks = fit.basis_at(members.ravel()).reshape(*members.shape, -1) * root[..., None]
            held_out[members] += _inflation(blocks, held_out[members] * root) / root
    return held_out


def _inflation(blocks: Array, residuals: Array) -> Array:
    """((I - BB')^-1 - I) e for a stack of blocks B, through the smaller of BB' and B'B."""
    tall = blocks.shape[1] > blocks.shape[2]
    values, vectors = np.linalg.eigh(blocks.mT @ blocks if tall else blocks @ blocks.mT)
    if tall:
        vectors = blocks @ vectors / np.sqrt(np.maximum(values, 1e-14))[:, None, :]
    leverage = np.clip(values, 0, MOST_LEVERAGE)
    scores = np.einsum("gik,gi->gk", vectors, residuals)
    return np.einsum("gik,gk->gi", vectors, scores * leverage / (1 - leverage))
