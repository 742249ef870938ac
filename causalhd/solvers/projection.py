"""Unpenalised least squares on a few columns: fits, leverage and exact weights."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from causalhd.arrays import Array
from causalhd.solvers import passes

_RESOLVED = 1e-12  # an eigenvalue of the correlation matrix below this share of the largest is mostly rounding
_ALIASED = 1e-19  # the variance of an exact relation among standardised columns, whose offsets cost some digits


class Projection:
    """Weighted least squares on an intercept and some columns, fitted where `weights` is positive.

    The columns are any that come `before`, then those of x at the positions `columns`, by default all.
    x is read where it lies, and must not change.

    Aliased directions are left out symmetrically, so no answer depends on which column is "the extra
    one". Vectors have an entry for every row, fitted or not.
    """

    def __init__(self, x: Array, weights: Array, columns: Array | None = None, before: Array | None = None) -> None:
        self.spanned = x if columns is None or len(columns) == x.shape[1] else None  # if it holds every column
        x, columns = np.require(x, float, "FW"), np.arange(x.shape[1]) if columns is None else columns
        if before is not None:
            block, first = np.empty((len(x), before.shape[1] + len(columns)), order="F"), before.shape[1]
            block[:, :first] = before
            x.T.take(columns, axis=0, out=block.T[first:], mode="clip")  # the default mode would copy twice
            x, columns = block, np.arange(block.shape[1])
        self._x, self._columns, self._rows = x, columns, weights.nonzero()[0]
        self.shares = weights / weights.sum()
        self._centre = passes.dots(x, columns, self.shares)
        covariance = passes.products(x, columns, self._centre, self._rows, self.shares[self._rows])
        variance = covariance.diagonal()
        varies = variance > 1e-22 * self._centre**2 + 1e-280
        self._scale = scale = 1 / np.sqrt(np.where(varies, variance, 1))[:, None]
        unit = scale * varies[:, None]
        values, vectors = np.linalg.eigh(covariance * unit * unit.T)
        floor = _RESOLVED * max([1, *values[-1:]])
        aliased = values.searchsorted(floor, "right")
        if aliased and varies.any():
            vectors, values, aliased = self._resolved(unit, vectors, np.maximum(values, floor), aliased)
        self._whiten, self._null = unit * vectors[:, aliased:] / np.sqrt(values[aliased:]), scale * vectors[:, :aliased]
        self.rank = 1 + len(values) - int(aliased)
        if self.rank > 1 and values[aliased] < 1e-5:  # a second pass restores what squaring the columns lost
            again = sum((basis.T[1:] * self.shares[rows]) @ basis[:, 1:] for rows, basis in self._fitted_blocks())
            self._whiten = self._whiten @ np.linalg.inv(np.linalg.cholesky(again)).T

    def _resolved(self, unit: Array, vectors: Array, values: Array, doubtful: int) -> tuple[Array, Array, int]:
        """Tell exact relations from real but tiny directions, such as a year's cube given the year and its square.

        Squaring the columns hides both, so the first `doubtful` eigenvectors are measured on the rows.
        """
        slopes, sure = unit * vectors[:, :doubtful], unit * vectors[:, doubtful:] / np.sqrt(values[doubtful:])
        squares, shared = np.zeros((doubtful, doubtful)), np.zeros((len(values), doubtful))
        for part in passes.slices(len(self._rows), len(self._columns)):
            rows = self._rows[part]
            block = passes.gather(self._x, self._columns, rows, self._centre, np.sqrt(self.shares[rows]))
            left = slopes.T @ block
            squares += left @ left.T
            shared += block @ left.T
        shared = sure.T @ shared
        sizes, turned = np.linalg.eigh(squares - shared.T @ shared)
        own = vectors[:, :doubtful] - (vectors[:, doubtful:] / np.sqrt(values[doubtful:])) @ shared
        vectors, values = np.hstack([own @ turned, vectors[:, doubtful:]]), np.append(sizes, values[doubtful:])
        return vectors, values, int(sizes.searchsorted(max(_ALIASED, 1e-14 * sizes[-1]), "right"))

    def basis_at(self, rows: Array) -> Array:
        """Some rows of the basis: the constant, then combinations of the columns, orthonormal under the weights."""
        basis = np.empty((len(rows), self.rank), order="F")
        basis[:, 0] = 1
        for part in passes.slices(len(rows), len(self._columns)):
            centred = passes.gather(self._x, self._columns, rows[part], self._centre)
            np.matmul(self._whiten.T, centred, out=basis[part, 1:].T)
        return basis

    @cached_property
    def basis(self) -> Array:
        """On every row. It is as large as the columns, so nothing else here forms it."""
        return self.basis_at(np.arange(len(self._x)))

    def _fitted_blocks(self) -> Iterator[tuple[Array, Array]]:
        for part in passes.slices(len(self._rows), self.rank):
            yield self._rows[part], self.basis_at(self._rows[part])

    def _totals(self, values: Array) -> Array:
        """`values @ basis`, without the constant."""
        return passes.dots(self._x, self._columns, values, self._centre).dot(self._whiten)

    def _line(self, mean: float, slopes: Array) -> Array:
        return passes.combine(self._x, self._columns, slopes, mean, self._centre)

    def smoothed(self, values: Array) -> Array:
        """`basis @ basis.T @ values`, for a vector."""
        return self._line(values.sum(), self._whiten.dot(self._totals(values)))

    def fitted(self, y: Array) -> Array:
        mean = self.shares.dot(y)
        if y.ndim > 1:
            scores = sum((basis.T * self.shares[rows]) @ (y[rows] - mean) for rows, basis in self._fitted_blocks())
            parts = np.array_split(np.arange(len(y)), len(passes.slices(len(y), self.rank)))
            return mean + np.vstack([self.basis_at(rows) @ scores for rows in parts])
        return self._line(mean, self._whiten.dot(self._totals(self.shares * (y - mean))))

    def residual(self, y: Array) -> Array:
        centred = y - self.shares @ y
        return centred - self.fitted(centred)

    def coefficients(self, y: Array) -> tuple[float, Array]:
        """The intercept and the slopes."""
        mean = self.shares @ y
        slopes = self._whiten @ self._totals(self.shares * (y - mean))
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
        leverage = np.zeros(len(self.shares))
        for rows, basis in self._fitted_blocks():
            leverage[rows] = self.shares[rows] * np.einsum("ij,ij->i", basis, basis)
        return leverage

    def slope_weights(self, count: int) -> tuple[Array, Array]:
        """For the first `count` columns: n x count weights whose product with y is their slopes, and the share
        of each one's variance that the others leave, which is 0 if it is aliased."""
        own = self._whiten[:count]
        left = self._scale[:count, 0] ** 2 / np.maximum((own**2).sum(axis=1), 1e-300)
        aliased = np.abs(self._null[:count] / self._scale[:count]).max(axis=1, initial=0) > 1e-5
        weights = np.column_stack([self.shares * self._line(0.0, self._whiten @ row) for row in own])
        return weights, left * ~aliased

    def exact_weights(self, weights: Array, target: Array) -> Array:
        """The nearest weights on the fitted rows whose weighted sum of each column equals `target`'s."""
        return weights + self.shares * self.smoothed(target - weights)

    def weights_for(self, weights: Array, means: Array) -> Array:
        """The nearest weights that sum to 1 and give the columns these `means`."""
        gaps = (means - self._centre) @ self._whiten - self._totals(weights)
        return weights + self.shares * self._line(1 - weights.sum(), self._whiten @ gaps)
