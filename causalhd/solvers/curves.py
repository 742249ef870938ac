"""The kernels of every loss: |own| f(sign(own) index) - target index, for a convex curve f chosen by its code."""

import math

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel

# SQUARED_GAP stands apart: half the square of index - target.
SOFTPLUS, EXPONENTIAL, NEGATIVE_LOG, BOUNDED_SQUARE, SQUARED_GAP = range(5)


@kernel
def row_loss(
    curve: int, own: float, target: float, low: float, high: float, index: float
) -> tuple[float, float, float]:
    """One row's loss and its first two derivatives in the index."""
    if curve == SQUARED_GAP:
        gap = index - target
        return gap * gap / 2, gap, 1.0
    if own == 0:
        return -target * index, -target, 0.0
    t = index if own > 0 else -index
    if curve == SOFTPLUS:
        small = math.exp(-abs(t))
        likelier = 1 / (1 + small)
        value, slope = (t - math.log(likelier), likelier) if t > 0 else (-math.log(likelier), small * likelier)
        bend = small * likelier * likelier
    elif curve == EXPONENTIAL:
        value = slope = bend = math.exp(t)
    elif curve == NEGATIVE_LOG:
        value, slope, bend = -math.log(-t) - 1 if t < 0 else np.inf, -1 / t, 1 / (t * t)
    else:
        slope = high if t > high else low if t < low else t
        value, bend = slope * (t - slope / 2), 1.0 if slope == t else 0.0
    return abs(own) * value - target * index, own * slope - target, abs(own) * bend


@kernel
def each_row(curve: int, own: Array, target: Array, low: float, high: float, index: Array, out: Array) -> None:
    for i in range(len(index)):
        out[0, i], out[1, i], out[2, i] = row_loss(curve, own[i], target[i], low, high, index[i])


@kernel
def misclassifies(y: Array, rows: Array, index: Array) -> bool:
    for i in rows:  # noqa: SIM110  (numba has no generator expressions)
        if (index[i] > 0) != (y[i] > 0):
            return True
    return False


@kernel
def beyond_reach(own: Array, target: Array, rows: Array, shares: Array, index: Array) -> float:
    """How far the target's index lies above that of every row with a positive `own`, if no negative one is below."""
    edge, lowest, total, mass = -np.inf, np.inf, 0.0, 0.0
    for i in rows:
        if own[i] > 0 and index[i] > edge:
            edge = index[i]
        if own[i] < 0 and index[i] < lowest:
            lowest = index[i]
        total += shares[i] * target[i] * index[i]
        mass += shares[i] * target[i]
    return -np.inf if lowest < edge else total - mass * edge
