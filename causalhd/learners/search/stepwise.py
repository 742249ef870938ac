"""Stepwise least squares in which each term has its own price."""

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel

_ALIASED = 1e-6  # of a term's variance, left after the others


@kernel
def sweep(gram: Array, j: int, sign: float) -> None:
    """Beaton's sweep: sign 1 takes column j into the regression and -1 takes it out."""
    pivot, row = gram[j, j], gram[j]
    for a in range(len(gram)):
        if a != j:
            other, factor = gram[a], gram[a, j] / pivot
            for b in range(len(row)):
                other[b] -= factor * row[b]
            other[j] = sign * factor
    for b in range(len(row)):
        row[b] *= sign / pivot
    row[j] = -1 / pivot


@kernel
def _steps(gram: Array, prices: Array, forced: int, chosen: Array, most: int, n: float, known_scale: bool) -> None:
    last, floor, size = len(prices), 1e-9 * gram[-1, -1], 0
    for j in range(last):
        chosen[j] = chosen[j] and gram[j, j] > _ALIASED
        if chosen[j]:
            sweep(gram, j, 1.0)
            size += j >= forced
    for _ in range(10 * last):
        rss = max(gram[last, last], floor)
        drop = add = -1
        drop_margin = add_margin = 1e-6
        for j in range(forced, last):
            if chosen[j] or gram[j, j] > _ALIASED:
                after = max(rss - gram[j, last] ** 2 / gram[j, j], floor)
                left = n - forced - size - 1
                change = n * (rss - after) if known_scale else left * np.log(rss / after)  # about +-t^2
                if chosen[j] and prices[j] + change > drop_margin:
                    drop, drop_margin = j, (prices[j] + change) * (1 + 1e-6)
                elif not chosen[j] and change - prices[j] > add_margin:
                    add, add_margin = j, (change - prices[j]) * (1 + 1e-6)
        if drop < 0 and (add < 0 or size >= most):
            return
        j = drop if drop >= 0 else add
        sweep(gram, j, -1.0 if chosen[j] else 1.0)
        size += -1 if chosen[j] else 1
        chosen[j] = not chosen[j]


def unit_scales(covariance: Array) -> Array:
    """What gives each term variance 1; 0 for one that is constant."""
    variance = covariance.diagonal()
    return (variance > 1e-14) / np.sqrt(np.maximum(variance, 1e-14))


def stepwise(
    covariance: Array, prices: Array, forced: int, start: int, most: int, n: float, known_scale: bool
) -> tuple[Array, Array]:
    """Drop the term whose t^2 is furthest below its price, else add the one furthest above, until neither helps.

    `covariance` has the response last. The first `start` terms begin in the fit and the first `forced`
    stay. With `known_scale` the noise variance is 1. Returns the positions and slopes of those that end in it.
    """
    unit = unit_scales(covariance)
    unit[-1] = 1
    chosen = np.arange(len(prices)) < start
    swept = covariance * np.outer(unit, unit)
    _steps(swept, prices, forced, chosen, most, float(n), known_scale)
    return np.flatnonzero(chosen), (swept[-1] * unit)[:-1][chosen]
