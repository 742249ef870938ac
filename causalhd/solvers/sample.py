"""Weighted rows of one matrix, with their covariances cached."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dger

from causalhd.arrays import Array
from causalhd.limits import require_memory
from causalhd.matrices import Matrix, passes
from causalhd.reuse import reused
from causalhd.solvers.hessian import Hessian
from causalhd.solvers.projection import Projection

_SMALL = 1000  # columns whose whole covariance matrix takes a fraction of a second


class Sample:
    """Some rows of `x`, held as weights that are zero elsewhere, so an arm or a fold costs no copy.

    The columns of `x` should be roughly centred with unit scale. Every vector passed in or returned has
    an entry for each row of `x`: a fit on the sample predicts the other rows for free.
    """

    def __init__(
        self,
        x: Matrix,
        weights: Array | None = None,
        clusters: Array | None = None,
        *,
        eager: bool = False,
        code_rows: Array | None = None,
    ) -> None:
        self.x = passes.ready(x)
        weights = np.ones(len(x)) if weights is None else weights
        self.rows = weights.nonzero()[0]
        self.n, self.p = len(self.rows), x.shape[1]
        self.shares = weights / weights.sum()  # `shares @ v` is the sample's mean of v
        self.clusters = clusters
        self.code_rows = np.zeros(self.p, np.intp) if code_rows is None else code_rows  # as in `Controls`
        self._among: Hessian | None = None
        self._eager = eager  # most covariances will be needed, so a small matrix is best formed whole
        self._slot = np.full(self.p, -1)
        self._cache = np.empty((0, self.p))
        self._cached = 0
        self._exact: Array | None = None  # the whole covariance matrix, if it was summed over the rows

    @reused
    def within(self, weights: Array) -> "Sample":
        """The rows picked by a mask, or reweighted by non-negative numbers."""
        return Sample(self.x, self.shares * weights, self.clusters, code_rows=self.code_rows)

    @cached_property
    def mean(self) -> Array:
        return self.shares @ self.x

    @cached_property
    def sd(self) -> Array:
        """With divisor n, and exactly 0 for a column that is constant on these rows."""
        if self._cached == self.p:
            variance = self._cache[self._slot, np.arange(self.p)]
        else:
            variance = passes.centred_squares(self.x, self.mean, self.shares)
        return np.sqrt(np.where(variance > 1e-13 * (1 + self.mean**2), variance, 0.0))

    def centred(self, values: Array) -> Array:
        return values - self.shares.dot(values)

    def spread(self, values: Array) -> float:
        """The standard deviation of a vector."""
        centred = self.centred(values)
        return math.sqrt(self.shares.dot(centred * centred))

    def cross(self, values: Array) -> Array:
        """The covariance of each column with a vector (p), or with each column of a matrix (k x p)."""
        return (self.centred(values).T * self.shares) @ self.x

    @reused
    def moments(self, fit: Projection) -> Array:
        """The covariances of the columns with the basis of a fit, under its weights: rank x p."""
        total = fit.moments(self.x)
        total[0] -= self.mean
        return total

    def combine(self, coef: Array) -> Array:
        return self.x @ coef

    def loadings(self, residual: Array) -> Array:
        """The standard deviation of each column's score, times root n: sqrt(E x^2 e^2), by cluster if any."""
        score = self.shares * residual
        if self.clusters is None:
            squares = passes.centred_squares(self.x, self.mean, score**2)
        else:
            squares = passes.cluster_squares(self.x, self.mean, score, self.clusters)
        # Once a rare code is fitted its few residuals shrink, and its own loading would keep it in for good.
        floor = (score @ score) * self.sd**2 * (self.code_rows > 0)
        return np.sqrt(self.n * np.maximum(squares, floor))

    def score_test(self, residual: Array, critical: float) -> Array:
        """Whether each column's t statistic for predicting the residual is beyond the critical value."""
        return np.sqrt(self.n) * np.abs(self.cross(residual)) > critical * self.loadings(residual)

    def covariances(self, columns: Array) -> Array:
        """Rows of the covariance matrix. Each is computed once, in a batch with the others asked for."""
        new = columns[self._slot[columns] < 0] if self._cached < self.p else columns[:0]
        if len(new) and self._whole_is_small and (self._eager or 4 * (self._cached + len(new) + 15) > self.p):
            self.whole_covariance()
        elif len(new):
            if self._cached + len(new) > len(self._cache):
                size = 16 * (self._cached + len(new)) * self.p
                require_memory(size, "The covariances of the chosen controls with all others", "Use a larger penalty.")
                room = np.empty((min(self.p, 2 * self._cached + len(new)) - self._cached, self.p))
                self._cache = np.vstack([self._cache[: self._cached], room])
            self._slot[new] = np.arange(self._cached, self._cached + len(new))
            self._cache[self._cached : self._cached + len(new)] = self._covariances_of(new)
            self._cached += len(new)
        return self._cache.take(self._slot[columns], axis=0)

    def _covariances_of(self, columns: Array) -> Array:
        return passes.moments(self.x, columns, self.mean[columns], np.eye(len(columns)), self.shares, self.x)

    def covariances_among(self, columns: Array) -> Array:
        """Of these columns with each other."""
        if not self.is_wide:
            return self.covariances(columns)[:, columns]
        self._among = self._among or Hessian(self.x, self.shares, columns)
        return self._among.on(columns)[0]

    @property
    def is_wide(self) -> bool:
        """Rows of the covariance matrix would soon take as much room as the data."""
        return self.p > _SMALL and (self.p > 4 * self.n or passes.is_sparse(self.x))

    @property
    def _whole_is_small(self) -> bool:
        return self.p <= min(_SMALL, 4 * self.n)

    def whole_covariance(self) -> Array:
        """All p x p covariances by one symmetric product, for callers that will need most of them."""
        if self._cached < self.p or (np.diff(self._slot) < 0).any():
            self._exact = self._products(self.rows)
            self._hold(self._exact)
        return self._cache

    def projection(self, columns: Array, before: Array | None = None) -> Projection:
        """Least squares on these rows."""
        among = None if self._exact is None else self._exact.take(columns, axis=0).take(columns, axis=1)
        return Projection(self.x, self.shares, columns, before, among)

    def _products(self, rows: Array) -> Array:
        return passes.products(self.x, np.arange(self.p), self.mean, rows, self.shares[rows])

    def _hold(self, covariance: Array) -> None:
        self._cache, self._slot, self._cached = covariance, np.arange(self.p), self.p

    def training_samples(self, folds: Array, *, covariances: bool) -> list["Sample"]:
        """The sample less each fold in turn. With `covariances`, each gets the total less its fold's part."""
        cells = Cells(self, folds)
        if covariances and self._whole_is_small:
            self._hold(cells.total)
        return [cells.without([label], covariances=covariances) for label in cells.labels]


class Cells:
    """A sample cut into folds. Products add over rows, so any union of folds has its covariances without a pass."""

    def __init__(self, sample: Sample, folds: Array) -> None:
        self._sample, self._folds = sample, folds
        self.labels = np.unique(folds[sample.rows])

    @cached_property
    def _sums(self) -> Array:
        return (self._sample.shares * (self._folds == self.labels[:, None])) @ self._sample.x

    @cached_property
    def _parts(self) -> list[Array]:
        sample = self._sample
        return [sample._products(sample.rows[self._folds[sample.rows] == label]) for label in self.labels]

    @cached_property
    def total(self) -> Array:
        return sum(self._parts[1:], self._parts[0].copy())

    def without(self, labels: Sequence[int], *, covariances: bool) -> Sample:
        whole, gone = self._sample, np.isin(self.labels, labels)
        sample = whole.within(~np.isin(self._folds, labels))
        share = whole.shares[sample.rows].sum()
        sample.mean = self._sums[~gone].sum(axis=0) / share
        if covariances and whole._whole_is_small:
            first, *others = (self._parts[k] for k in np.flatnonzero(gone))
            left, shift = self.total - first, sample.mean - whole.mean
            for part in others:
                left -= part
            left /= share
            sample._hold(dger(-1.0, shift, shift, a=left.T, overwrite_a=True).T if len(shift) else left)
        return sample
