"""Intervals for a skewed outcome in a small arm.

Such an arm usually lacks its share of the large values. Its mean is then too low and so is its variance, and the
Wald interval misses on that side. A score test lets the variance grow with the hypothesised mean, as it does in an
exponential family: by the third moment over the second. Wilson's interval for a proportion is the best-known case.
Both moments are borrowed from all the arms. The other side is left as it is, where it rarely misses.
"""

import numpy as np

from causalhd.arrays import Array

_HARMLESS = 0.2  # the estimate's skewness up to which a Wald interval loses under one point of coverage


def tilts(weights: Array, residuals: Array, variances: Array) -> Array | None:
    """How much each estimate's variance grows for each unit that the true effect lies above it; None if none does."""
    centred = residuals - residuals.mean()
    if (unit := float(np.sqrt(centred @ centred / len(centred)))) < 1e-150:
        return None
    standard, squares = centred / unit, weights * weights
    third = (squares * weights).sum(axis=0) * ((standard * standard) @ standard / len(standard))
    second = np.maximum(squares.sum(axis=0), variances / unit**2)
    skewness = np.abs(third) / second**1.5
    if skewness.max() <= _HARMLESS:
        return None
    return unit * third / second * (1 - (_HARMLESS / np.maximum(skewness, _HARMLESS)) ** 2)


def reaches(errors: Array, tilt: Array, critical: Array) -> Array:
    """k x 2: how far below and above the estimates the score test accepts."""
    half = critical[:, None] ** 2 * np.maximum(np.outer(tilt, [-1, 1]), 0) / 2
    return (half + np.sqrt(half**2 + (critical * errors)[:, None] ** 2)) * [-1, 1]


def score_statistics(gaps: Array, errors: Array, tilt: Array) -> Array:
    """For estimates that lie `gaps` above their hypothesised values."""
    return gaps / np.sqrt(errors**2 + np.maximum(-tilt * gaps, 0))
