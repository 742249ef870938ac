"""Unpenalised least squares on a few columns: fits, leverage, deleted residuals and exact weights."""

from functools import cached_property

import numpy as np

from causalhd.arrays import Array
from causalhd.solvers import passes

MOST_LEVERAGE = 0.9
_ALIASED = 1e-12  # an eigenvalue of the correlation matrix below this share of the largest counts as zero


class Projection:
    """Weighted least squares on an intercept and some `columns` of x, by default all, fitted where `weights` is positive.

    Aliased directions are left out symmetrically, so no answer depends on which column is "the extra
    one". Vectors have an entry for every row, fitted or not.
    """

    def __init__(self, x: Array, weights: Array, columns: Array | None = None) -> None:
        x, columns = np.require(x, float, "FW"), np.arange(x.shape[1]) if columns is None else columns
        self.shares, rows = weights / weights.sum(), weights.nonzero()[0]
        self._centre = passes.dots(x, columns, self.shares)
        covariance = passes.products(x, columns, self._centre, rows, self.shares[rows])
        variance = covariance.diagonal()
        varies = variance > 1e-22 * self._centre**2 + 1e-280
        scale = 1 / np.sqrt(np.where(varies, variance, 1))[:, None]
        unit = scale * varies[:, None]
        values, vectors = np.linalg.eigh(covariance * unit * unit.T)
        aliased = values.searchsorted(_ALIASED * max([1, *values[-1:]]), "right")
        self._whiten, self._null = unit * vectors[:, aliased:] / np.sqrt(values[aliased:]), scale * vectors[:, :aliased]
        self.rank = 1 + len(values) - int(aliased)
        self.basis = np.empty((len(x), self.rank), order="F")  # orthonormal under the weights
        self.basis[:, 0] = 1
        passes.transform(x, columns, self._centre, self._whiten, self.basis[:, 1:])
        if self.rank > 1 and values[aliased] < 1e-5:  # a second pass restores what squaring the columns lost
            slopes = self.basis, np.arange(1, self.rank), np.zeros(self.rank - 1)
            again = np.linalg.inv(np.linalg.cholesky(passes.products(*slopes, rows, self.shares[rows]))).T
            self._whiten = self._whiten @ again
            passes.transform(*slopes, again, self.basis[:, 1:])

    def fitted(self, y: Array) -> Array:
        mean = self.shares @ y
        return mean + self.basis @ self._scores(y - mean)

    def _scores(self, y: Array) -> Array:
        return self.basis.T @ (self.shares * y.T).T

    def residual(self, y: Array) -> Array:
        centred = y - self.shares @ y
        return centred - self.fitted(centred)

    def coefficients(self, y: Array) -> tuple[float, Array]:
        """The intercept and the slopes."""
        mean = self.shares @ y
        slopes = self._whiten @ self._scores(y - mean)[1:]
        return float(mean - self._centre @ slopes), slopes

    def gaps(self, columns: Array) -> Array:
        """How far each row is from each linear relation that the fitted rows obey."""
        return (columns - self._centre) @ self._null

    def off_support(self, columns: Array) -> tuple[Array, Array]:
        """The rows that break such a relation, and the columns in it."""
        gaps = self.gaps(columns)
        broken = np.abs(gaps).max(axis=1, initial=0) > 1e-3
        return broken, np.flatnonzero(np.abs(self._null @ gaps[broken].T).max(axis=1, initial=0) > 1e-4)

    @cached_property
    def leverage(self) -> Array:
        return self.shares * np.einsum("ij,ij->i", self.basis, self.basis)

    def exact_weights(self, weights: Array, target: Array) -> Array:
        """The nearest weights on the fitted rows whose weighted sum of each column equals `target`'s."""
        return weights + self.shares * (self.basis @ ((target - weights) @ self.basis))

    def weights_for(self, weights: Array, means: Array) -> Array:
        """The nearest weights that sum to 1 and give the columns these `means`."""
        wanted = np.concatenate([[1], (means - self._centre) @ self._whiten])
        return weights + self.shares * (self.basis @ (wanted - weights @ self.basis))

    def deleted(
        self, residual: Array, clusters: Array | None, most: float = MOST_LEVERAGE, extra: Array | float = 0.0
    ) -> Array:
        """Each residual as it would be had its row, or its whole cluster, been left out (HC3, CR3).

        Leverage counts up to `most`. `extra` is the leverage of absorbed fixed effects.
        """
        if clusters is None:
            return residual / (1 - np.minimum(self.leverage + extra, most))
        deleted = residual / (1 - np.minimum(extra, most))
        rows = np.flatnonzero(self.shares)
        sizes = np.bincount(clusters[rows])[clusters[rows]]
        order = np.lexsort((clusters[rows], sizes))
        for same_size in np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1):
            members = rows[same_size].reshape(-1, sizes[same_size[0]])
            root = np.sqrt(self.shares[members])
            blocks = self.basis[members] * root[..., None]
            deleted[members] += _inflation(blocks, deleted[members] * root, most) / root
        return deleted


def _inflation(blocks: Array, residuals: Array, most: float) -> Array:
    """((I - BB')^-1 - I) e for a stack of blocks B, through the smaller of BB' and B'B."""
    tall = blocks.shape[1] > blocks.shape[2]
    values, vectors = np.linalg.eigh(blocks.mT @ blocks if tall else blocks @ blocks.mT)
    if tall:
        vectors = blocks @ vectors / np.sqrt(np.maximum(values, 1e-14))[:, None, :]
    leverage = np.clip(values, 0, most)
    return np.einsum("gik,gk->gi", vectors, np.einsum("gik,gi->gk", vectors, residuals) * leverage / (1 - leverage))
