"""Weighted rows of one matrix, with their covariances cached."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dger

from causalhd.arrays import Array
from causalhd.reuse import reused
from causalhd.solvers import passes
from causalhd.solvers.projection import Projection


class Sample:
    """Some rows of `x`, held as weights that are zero elsewhere, so an arm or a fold costs no copy.

    The columns of `x` should be roughly centred with unit scale. Every vector passed in or returned has
    an entry for each row of `x`: a fit on the sample predicts the other rows for free.
    """

    def __init__(
        self, x: Array, weights: Array | None = None, clusters: Array | None = None, *, eager: bool = False
    ) -> None:
        self.x = np.require(x, float, ["F", "W"])
        weights = np.ones(len(x)) if weights is None else weights
        self.rows = weights.nonzero()[0]
        self.n, self.p = len(self.rows), x.shape[1]
        self.shares = weights / weights.sum()  # `shares @ v` is the sample's mean of v
        self.clusters = clusters
        self._eager = eager  # most covariances will be needed, so a small matrix is best formed whole
        self._slot = np.full(self.p, -1)
        self._cache = np.empty((0, self.p))
        self._cached = 0

    @reused
    def within(self, weights: Array) -> "Sample":
        """The rows picked by a mask, or reweighted by non-negative numbers."""
        return Sample(self.x, self.shares * weights, self.clusters)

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
        total = np.zeros((fit.rank, self.p))
        for rows in passes.slices(len(self.x), fit.rank):
            total += (fit.basis_at(np.arange(rows.start, rows.stop)).T * fit.shares[rows]) @ self.x[rows]
        total[0] -= self.mean
        return total

    def combine(self, coef: Array) -> Array:
        return self.x @ coef

    def loadings(self, residual: Array) -> Array:
        """The standard deviation of each column's score, times root n: sqrt(E x^2 e^2), by cluster if any."""
        score = self.shares * residual
        if self.clusters is None:
            return np.sqrt(self.n * passes.centred_squares(self.x, self.mean, score**2))
        return np.sqrt(self.n * passes.cluster_squares(self.x, self.mean, score, self.clusters))

    def covariances(self, columns: Array) -> Array:
        """Rows of the covariance matrix. Each is computed once, in a batch with the others asked for."""
        new = columns[self._slot[columns] < 0] if self._cached < self.p else columns[:0]
        if len(new) and self._whole_is_small and (self._eager or 4 * (self._cached + len(new) + 15) > self.p):
            self.whole_covariance()
        elif len(new):
            if self._cached + len(new) > len(self._cache):
                room = np.empty((min(self.p, 2 * self._cached + len(new)) - self._cached, self.p))
                self._cache = np.vstack([self._cache[: self._cached], room])
            self._slot[new] = np.arange(self._cached, self._cached + len(new))
            self._cache[self._cached : self._cached + len(new)] = self.cross(self.x[:, new])
            self._cached += len(new)
        return self._cache.take(self._slot[columns], axis=0)

    @property
    def is_wide(self) -> bool:
        """Rows of the covariance matrix would soon take as much room as the data."""
        return self.p > max(1000, 4 * self.n)

    @property
    def _whole_is_small(self) -> bool:
        return self.p <= min(1000, 4 * self.n)

    def whole_covariance(self) -> Array:
        """All p x p covariances by one symmetric product, for callers that will need most of them."""
        if self._cached < self.p or (np.diff(self._slot) < 0).any():
            self._hold(self._products(self.rows))
        return self._cache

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
