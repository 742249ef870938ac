"""Robust and clustered covariance, and the distribution that goes with it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from causalhd.arrays import Array
from causalhd.errors import require_between
from causalhd.inference.estimate import Estimate

FEW_CLUSTERS = 50


@dataclass(frozen=True)
class Sampling:
    """How the rows were sampled. `small_sample=False` gives the plain G / (G - 1) cluster sandwich."""

    weights: Array
    clusters: Array | None = None
    small_sample: bool = True

    def totals(self, values: Array) -> Array:
        """The columns of `values` summed within each independent unit."""
        if self.clusters is None:
            return values
        return np.column_stack([np.bincount(self.clusters, column) for column in values.T])

    def df(self, estimate: Estimate) -> float:
        """Of Student's t; infinite for the normal."""
        return estimate.df or (np.inf if self.clusters is None else float(self.clusters.max()))

    def errors(self, estimate: Estimate) -> Array:
        """Each independent unit's contribution to the error, scaled so that E'E is the covariance."""
        assert estimate.influence is not None
        errors = self.totals(estimate.influence) / len(estimate.influence)
        if self.clusters is None:
            return errors
        count, sizes = len(errors), np.bincount(self.clusters, self.weights)
        if self.small_sample and estimate.jackknifed:
            return errors * np.sqrt((count - 1) / count)
        # Unequal clusters count as fewer.
        if not self.small_sample or sizes.sum() ** 2 >= FEW_CLUSTERS * (sizes @ sizes) * (1 - 1e-9):
            return errors * np.sqrt(count / (count - 1))
        slope = self.weights if estimate.slope is None else estimate.slope
        slopes = self.totals(slope.reshape(len(slope), -1))
        return errors * np.sqrt((count - 1) / count) / (1 - np.clip(slopes / slopes.sum(axis=0), 0, 0.9))

    def covariance(self, estimate: Estimate) -> Array:
        """NaN throughout for an estimate that has no interval."""
        if estimate.covariance is not None:
            covariance = estimate.covariance
        elif estimate.influence is not None:
            errors = self.errors(estimate)
            covariance = errors.T @ errors
        else:
            return np.full((len(estimate.params),) * 2, np.nan)
        return covariance if estimate.shift is None else covariance + np.outer(estimate.shift, estimate.shift) / 4


def critical_value(alpha: float, df: float) -> float:
    """Two-sided."""
    require_between("alpha", alpha, 0, 1)
    return float(-special.ndtri(alpha / 2) if np.isinf(df) else -special.stdtrit(df, alpha / 2))


def two_sided_p(t: Array, df: float) -> Array:
    return 2 * (special.ndtr(-np.abs(t)) if np.isinf(df) else special.stdtr(df, -np.abs(t)))


def wald(gaps: Array, covariance: Array, df: float) -> tuple[float, int, float]:
    """The chi-square statistic for gaps = 0, its rank, and its p-value (Hotelling's F if `df` is finite)."""
    scale = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    real = values > 1e-10 * values.max()
    statistic, rank = float((((gaps / scale) @ vectors[:, real]) ** 2 / values[real]).sum()), int(real.sum())
    if np.isinf(df):
        return statistic, rank, float(special.chdtrc(rank, statistic))
    left = max(df - rank + 1, 1)
    return statistic, rank, float(special.fdtrc(rank, left, statistic * left / (df * rank)))
