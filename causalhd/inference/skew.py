"""Intervals for a skewed outcome in a small arm.

Such an arm usually lacks its share of the large values. Its mean is then too low and so is its variance, and the
Wald interval misses on that side. A score test lets the variance grow with the hypothesised mean, as it does in an
exponential family: by the third moment over the second. Wilson's interval for a proportion is the best-known case.
Both moments are borrowed from all the arms. The other side is left as it is, where it rarely misses.
"""

import numpy as np

from causalhd.arrays import Array

_HARMLESS = 0.2  # the estimate's skewness up to which a Wald interval loses under one point of coverage
_SHARE = 0.7  # of that growth: Edgeworth's expansion has (2 z^2 + 1) / 6 where the score test has z^2 / 2


def tilts(weights: Array, residuals: Array, variances: Array) -> Array | None:
    """k x 2: how much each variance grows for each unit that the truth lies below, or above, the estimate.

    None if no estimate is skewed.
    """
    centred = residuals - residuals.mean()
    if (unit := float(np.sqrt(centred @ centred / len(centred)))) < 1e-150:
        return None
    standard, squares = centred / unit, weights * weights
    spread = np.abs(residuals)
    # The shape is borrowed, but rows that carry the estimate keep their own scale if it is larger.
    scale = np.maximum(spread @ squares / (spread.mean() * squares.sum(axis=0)), 1)
    third = (squares * weights).sum(axis=0) * ((standard * standard) @ standard / len(standard)) * scale**3
    second = np.maximum(squares.sum(axis=0) * scale**2, variances / unit**2)
    skewness = np.abs(third) / second**1.5
    if skewness.max() <= _HARMLESS:
        return None
    growth = _SHARE * unit * third / second * (1 - (_HARMLESS / np.maximum(skewness, _HARMLESS)) ** 2)
    return np.maximum(np.outer(growth, [-1, 1]), 0)


def reaches(errors: Array, tilt: Array, critical: Array) -> Array:
    """k x 2: how far below and above the estimates the score test accepts."""
    half = critical[:, None] ** 2 * tilt / 2
    return (half + np.sqrt(half**2 + (critical * errors)[:, None] ** 2)) * [-1, 1]


def score_statistics(gaps: Array, errors: Array, tilt: Array) -> Array:
    """For estimates that lie `gaps` above their hypothesised values."""
    return gaps / np.sqrt(errors**2 + np.abs(gaps) * np.where(gaps > 0, tilt[:, 0], tilt[:, 1]))
