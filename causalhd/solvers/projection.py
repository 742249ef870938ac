"""Unpenalised least squares on a few columns: fits, leverage, deleted residuals and exact weights."""

from functools import cached_property

import numpy as np

from causalhd.arrays import Array
from causalhd.solvers import passes

MOST_LEVERAGE = 0.9
_ALIASED = 1e-12  # an eigenvalue of the correlation matrix below this share of the largest counts as zero


class Projection:
    """Weighted least squares on an intercept and some columns, fitted where `weights` is positive.

    The columns are any that come `before`, then those of x at the positions `columns`, by default all.

    Aliased directions are left out symmetrically, so no answer depends on which column is "the extra
    one". Vectors have an entry for every row, fitted or not.
    """

    def __init__(self, x: Array, weights: Array, columns: Array | None = None, before: Array | None = None) -> None:
        first = 1 if before is None else 1 + before.shape[1]
        block = np.empty((len(x), first + (x.shape[1] if columns is None else len(columns))), order="F")
        if before is not None:
            block[:, 1:first] = before
        if columns is None:
            block[:, first:] = x
        else:
            x.T.take(columns, axis=0, out=block.T[first:], mode="clip")  # the default mode would copy twice
        self._orthonormalise(block, weights)

    @classmethod
    def in_place(cls, block: Array, weights: Array) -> "Projection":
        """On all but the first column of a column-major `block`, whose memory it takes over."""
        projection = cls.__new__(cls)
        projection._orthonormalise(block, weights)
        return projection

    def _orthonormalise(self, x: Array, weights: Array) -> None:
        self.shares, rows, columns = weights / weights.sum(), weights.nonzero()[0], np.arange(1, x.shape[1])
        self._centre = passes.dots(x, columns, self.shares)
        covariance = passes.products(x, columns, self._centre, rows, self.shares[rows])
        variance = covariance.diagonal()
        varies = variance > 1e-22 * self._centre**2 + 1e-280
        self._scale = scale = 1 / np.sqrt(np.where(varies, variance, 1))[:, None]
        unit = scale * varies[:, None]
        values, vectors = np.linalg.eigh(covariance * unit * unit.T)
        aliased = values.searchsorted(_ALIASED * max([1, *values[-1:]]), "right")
        self._whiten, self._null = unit * vectors[:, aliased:] / np.sqrt(values[aliased:]), scale * vectors[:, :aliased]
        self.rank = 1 + len(values) - int(aliased)
        self.basis = x[:, : self.rank]  # orthonormal under the weights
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

    def slope_weights(self, count: int) -> tuple[Array, Array]:
        """For the first `count` columns: n x count weights whose product with y is their slopes, and the share
        of each one's variance that the others leave, which is 0 if it is aliased."""
        own = self._whiten[:count]
        left = self._scale[:count, 0] ** 2 / np.maximum((own**2).sum(axis=1), 1e-300)
        aliased = np.abs(self._null[:count] / self._scale[:count]).max(axis=1, initial=0) > 1e-5
        return self.shares[:, None] * (self.basis[:, 1:] @ own.T), left * ~aliased

    def exact_weights(self, weights: Array, target: Array) -> Array:
        """The nearest weights on the fitted rows whose weighted sum of each column equals `target`'s."""
        return self._nearest(weights, target @ self.basis)

    def weights_for(self, weights: Array, means: Array) -> Array:
        """The nearest weights that sum to 1 and give the columns these `means`."""
        return self._nearest(weights, np.concatenate([[1], (means - self._centre) @ self._whiten]))

    def _nearest(self, weights: Array, totals: Array) -> Array:
        return weights + self.shares * (self.basis @ (totals - weights @ self.basis))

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
