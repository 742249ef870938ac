"""Unpenalised least squares on a few columns: fits, leverage and exact weights."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri

from causalhd.arrays import Array
from causalhd.matrices import Matrix, passes

_RESOLVED = 1e-9  # of a column's variance; if the others leave less, it may be mostly rounding
_ALIASED = 1e-19  # the variance of an exact relation among standardised columns, whose offsets cost some digits
_WEAK = 1e-5  # of a column's variance; if the others leave less, squaring the columns has lost digits that matter
_OFF = 1e-3  # standard deviations by which a row must miss a relation to break it
_MOST_BROKEN = 5000  # rows that are read to learn which relations they break


class Projection:
    """Weighted least squares on an intercept and some columns, fitted where `weights` is positive.

    The columns are any that come `before`, then those of x at the positions `columns`, by default all.
    x is read where it lies, and must not change. `among` is the covariance matrix of those columns, if it is known.

    Aliased directions are left out symmetrically, so no answer depends on which column is "the extra
    one". Vectors have an entry for every row, fitted or not.
    """

    def __init__(
        self,
        x: Matrix,
        weights: Array,
        columns: Array | None = None,
        before: Array | None = None,
        among: Array | None = None,
    ) -> None:
        self.spanned = x if columns is None or len(columns) == x.shape[1] else None  # if it holds every column
        x, columns = passes.ready(x), np.arange(x.shape[1]) if columns is None else columns
        if before is not None:
            x = passes.assembled(x, np.concatenate([x.shape[1] + np.arange(before.shape[1]), columns]), before)
            columns = np.arange(x.shape[1])
        self._x, self._columns, self._rows = x, columns, weights.nonzero()[0]
        self.shares = weights / weights.sum()
        self._centre = passes.dots(x, columns, self.shares)
        covariance = self._covariance(among)
        varies = covariance.diagonal() > 1e-22 * self._centre**2 + 1e-280
        self._scale = 1 / np.sqrt(np.where(varies, covariance.diagonal(), 1))[:, None]
        unit = self._scale * varies[:, None]
        covariance *= unit
        covariance *= unit.T
        np.fill_diagonal(covariance, varies)  # exactly, so that rounding does not choose the first pivot
        whiten, null, weakest = _factorised(covariance)
        if null.shape[1] > np.count_nonzero(~varies):
            whiten, null, weakest = self._resolved(unit, whiten, null, weakest)
        whiten *= unit
        self._whiten, self._null, self.rank = whiten, self._scale * null, 1 + whiten.shape[1]
        # The least share of a column's variance that the others leave; 0 if any is aliased.
        self.weakest = weakest if self.rank > len(columns) else 0.0
        if weakest < _WEAK:
            again = sum((basis.T[1:] * self.shares[rows]) @ basis[:, 1:] for rows, basis in self._fitted_blocks())
            self._whiten = self._whiten @ np.linalg.inv(np.linalg.cholesky(again)).T

    def _covariance(self, among: Array | None) -> Array:
        x, columns, centre, rows = self._x, self._columns, self._centre, self._rows
        if among is None:
            return passes.products(x, columns, centre, rows, self.shares[rows])
        count, last_first = len(columns) - len(among), np.arange(len(columns))[::-1]
        covariance = np.zeros((len(columns), len(columns)))
        covariance[count:, count:] = among
        if count:
            own = passes.products(x, columns[last_first], centre[last_first], rows, self.shares[rows], len(among))
            covariance[:count] = own[::-1, ::-1]
            covariance[:, :count] = covariance[:count].T
        return covariance

    def _resolved(self, unit: Array, sure: Array, left: Array, weakest: float) -> tuple[Array, Array, float]:
        """Tell exact relations from real but tiny directions, such as a year's cube given the year and its square.

        Squaring the columns hides both, so the directions that are `left` are measured on the rows.
        """
        is_constant = left[unit[:, 0] == 0].any(axis=0)
        doubtful = np.linalg.qr(left[:, ~is_constant])[0]
        gaps = self._times(unit * doubtful, self._rows)
        weighted, shared = np.zeros(len(self.shares)), np.empty(doubtful.shape)
        for k, own in enumerate(gaps.T):
            weighted[self._rows] = self.shares[self._rows] * own
            shared[:, k] = passes.dots(self._x, self._columns, weighted, self._centre)
        shared = sure.T @ (unit * shared)
        sizes, turned = np.linalg.eigh((gaps.T * self.shares[self._rows]) @ gaps - shared.T @ shared)
        own, real = (doubtful - sure @ shared) @ turned, sizes > max(_ALIASED, 1e-14 * sizes[-1])
        whiten, aliased = np.hstack([sure, own[:, real] / np.sqrt(sizes[real])]), np.linalg.qr(own[:, ~real])[0]
        whiten -= aliased @ (aliased.T @ whiten)
        return whiten, np.hstack([left[:, is_constant], aliased]), sizes[real].min(initial=weakest)

    def _times(self, matrix: Array, rows: Array, out: Array | None = None) -> Array:
        return passes.times(self._x, self._columns, self._centre, matrix, rows, out)

    def basis_at(self, rows: Array) -> Array:
        """Some rows of the basis: the constant, then combinations of the columns, orthonormal under the weights."""
        basis = np.empty((len(rows), self.rank), order="F")
        basis[:, 0] = 1
        self._times(self._whiten, rows, basis[:, 1:])
        return basis

    @cached_property
    def basis(self) -> Array:
        """On every row. It is as large as the columns, so nothing else here forms it."""
        return self.basis_at(np.arange(len(self._x)))

    def _fitted_blocks(self) -> Iterator[tuple[Array, Array]]:
        for part in passes.slices(len(self._rows), self.rank):
            yield self._rows[part], self.basis_at(self._rows[part])

    def moments(self, other: Matrix) -> Array:
        """The mean products of the basis with another matrix's columns, under the weights."""
        products = passes.moments(self._x, self._columns, self._centre, self._whiten, self.shares, other)
        return np.vstack([self.shares @ other, products])

    def _totals(self, values: Array) -> Array:
        """`values @ basis`, without the constant."""
        return passes.dots(self._x, self._columns, values, self._centre).dot(self._whiten)

    def _line(self, mean: float, slopes: Array) -> Array:
        return passes.combine(self._x, self._columns, slopes, mean, self._centre)

    def smoothed(self, values: Array) -> Array:
        """`basis @ basis.T @ values`, for a vector."""
        return self._line(values.sum(), self._whiten.dot(self._totals(values)))

    def fitted(self, y: Array) -> Array:
        if y.ndim > 1:
            return np.array([self.fitted(own) for own in y.T]).reshape(y.shape[::-1]).T
        mean = self.shares.dot(y)
        return self._line(mean, self._whiten.dot(self._totals(self.shares * (y - mean))))

    def residual(self, y: Array) -> Array:
        centred = y - self.shares @ y
        return centred - self.fitted(centred)

    def coefficients(self, y: Array) -> tuple[float, Array]:
        """The intercept and the slopes."""
        mean = self.shares @ y
        slopes = self._whiten @ self._totals(self.shares * (y - mean))
        return float(mean - self._centre @ slopes), slopes

    def off_support(self, rows: Array) -> tuple[Array, Array, int]:
        """Of some rows, those that break a linear relation which the fitted rows obey; the columns in such
        relations; and how many of the relations are broken."""
        width = self._null.shape[1]
        blocks = (self._times(self._null, rows[part]) for part in passes.slices(len(rows), width))
        broken = np.concatenate([np.abs(gaps).max(axis=1, initial=0) > _OFF for gaps in blocks])
        gaps = self._times(self._null, rows[broken][:: 1 + np.count_nonzero(broken) // _MOST_BROKEN])
        sizes, directions = np.linalg.eigh(gaps.T @ gaps)
        met = sizes > max(_OFF**2, 1e-12 * sizes.max(initial=0))
        involved = np.linalg.norm(self._null @ directions[:, met] * np.sqrt(sizes[met]), axis=1) > _OFF / 10
        return broken, np.flatnonzero(involved), int(met.sum())

    @cached_property
    def leverage(self) -> Array:
        leverage, rows = np.zeros(len(self.shares)), self._rows
        lengths = passes.squared_lengths(self._x, self._columns, self._centre, self._whiten, rows)
        leverage[rows] = self.shares[rows] * (1 + lengths)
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


def _factorised(correlation: Array) -> tuple[Array, Array, float]:
    """By Cholesky's method with pivoting: orthonormal combinations of the columns that surely add something, the
    combination that is left of each other column, and the least variance that a sure one adds."""
    width = len(correlation)
    if not correlation.diagonal().any():
        return np.empty((width, 0)), np.eye(width), 1.0
    factor, order, sure, _ = dpstrf(correlation.T, tol=_RESOLVED, lower=True, overwrite_a=True)
    weakest, order = float(factor[sure - 1, sure - 1] ** 2), order - 1
    whiten, left = np.zeros((width, sure)), np.zeros((width, width - sure))
    whiten[order[:sure]] = dtrtri(np.tril(factor[:sure, :sure]), lower=True)[0].T
    if sure < width:
        left -= whiten @ factor[sure:, :sure].T
        left[order[sure:], np.arange(width - sure)] = 1
    return whiten, left, weakest
