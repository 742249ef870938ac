"""Critical values and tests, from the normal or from Student's t."""

import numpy as np
from scipy import special

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling  # noqa: F401  (format 1 files name it here)
from causalhd.errors import require_between

FEW_CLUSTERS = 50  # with fewer, a method that has its own covariance takes Student's t or the jackknife


def critical_value(alpha: float, df: float) -> float:
    """Two-sided."""
    require_between("alpha", alpha, 0, 1)
    return float(-special.ndtri(alpha / 2) if np.isinf(df) else -special.stdtrit(df, alpha / 2))


def two_sided_p(t: Array, df: Array) -> Array:
    return 2 * np.where(np.isinf(df), special.ndtr(-np.abs(t)), special.stdtr(np.minimum(df, 1e300), -np.abs(t)))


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
