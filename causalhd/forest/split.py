"""The best cut of each open node, for any labels: one histogram and one scan a column."""

import math
from typing import NamedTuple

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.forest.binning import BINS, MISSING
from causalhd.forest.lanes import add, between, lane, load, lowest_bit, store, zero
from causalhd.forest.routing import COLUMN, CUT, MISSING_LEFT, NODE, START, STOP, TREE

_BETTER = 1 + 1e-9  # two columns often give one partition, and rounding must not choose between them
_ROUNDING = 1e-20  # the gain per row of labels that are constant but for rounding
_CACHED_ROWS = 2048  # a node this small finds its rows' codes in the cache after the first column


class Limits(NamedTuple):
    """Which cuts are admissible."""

    min_node_size: int
    alpha: float
    imbalance_penalty: float


@kernel
def cut_nodes(
    nodes: Array,
    frontier: Array,
    rows: Array,
    labels: Array,
    weights: Array,
    guards: Array,
    by_row: Array,
    by_column: Array,
    tried: Array,
    favoured: Array,
    screened: int,
    limits: Limits,
    rng: np.random.Generator,
    label_shape: tuple[int, ...],
    shape: tuple[int, ...],
    contrast: bool | None,
) -> None:
    """Write into `nodes` the best cut of each node of the frontier that is to try some columns.

    A node tries its tree's `favoured` columns and others at random, `tried` in all. At the roots,
    `screened` is positive: every column is tried, and that many of the best become favoured.
    """
    (n, p), flat_rows, flat_columns, largest = by_row.shape, by_row.reshape(-1), by_column.reshape(-1), 0
    for f in range(len(frontier)):
        largest = max(largest, frontier[f, STOP] - frontier[f, START])
    statistics, bounds = np.zeros((largest, len(shape))), np.empty((3, len(shape)))
    histogram, gains = np.zeros((2 * (BINS + 1), len(shape))), np.empty(p if screened else 0)
    order, place = np.arange(p), np.arange(p)
    for f in range(len(frontier)):
        if tried[f] == 0:
            continue
        start, stop, own = frontier[f, START], frontier[f, STOP], favoured[frontier[f, TREE]]
        fixed = len(own) - screened
        for k in range(tried[f]):
            at = place[own[k]] if k < fixed else k + int(rng.random() * (p - k))
            order[k], order[at] = order[at], order[k]
            place[order[k]], place[order[at]] = k, at
        _describe(rows[start:stop], labels[start:stop], weights, guards, limits, statistics, bounds, label_shape, shape)
        small = stop - start <= _CACHED_ROWS
        codes, strides = (flat_rows, (p, 1)) if small else (flat_columns, (1, n))
        node, columns = nodes[frontier[f, NODE]], order[: tried[f]]
        _scan(
            node, columns, codes, strides, rows[start:stop], statistics, bounds, histogram, gains, limits,
            label_shape, shape, contrast,
        )  # fmt: skip
        for k in range(fixed, len(own)):
            best = fixed
            for other in range(fixed, p):
                if gains[other] > gains[best] * _BETTER:
                    best = other
            own[k], gains[best] = order[best], -1.0


@kernel
def _describe(
    rows: Array,
    labels: Array,
    weights: Array,
    guards: Array,
    limits: Limits,
    statistics: Array,
    bounds: Array,
    label_shape: tuple[int, ...],
    shape: tuple[int, ...],
) -> None:
    """Each row's statistics; in `bounds`, their total and the least and most that may go left.

    They are the labels, the weight, and for each guard whether the row is above or below the node's
    mean. With no guard every row counts as above.
    """
    k, size, weight = len(label_shape), len(rows), 0.0
    for i in range(size):
        for j in range(k):
            statistics[i, j] = labels[i, j]
        statistics[i, k], statistics[i, k + 1] = weights[rows[i]], 1.0
        weight += weights[rows[i]]
    for j in range(len(shape)):
        bounds[1, j] = -np.inf
    bounds[1, k + 1] = 1.0
    for g in range(guards.shape[1]):
        mean = 0.0
        for i in range(size):
            mean += statistics[i, k] * guards[rows[i], g]
        mean = mean / weight - 1e-10  # guards have unit scale, and a row at the mean is above it
        for i in range(size):
            above = np.float64(guards[rows[i], g] >= mean)
            statistics[i, k + 1 + 2 * g], statistics[i, k + 2 + 2 * g] = above, 1 - above
        bounds[1, k + 1 + 2 * g] = bounds[1, k + 2 + 2 * g] = limits.min_node_size
    total = zero(shape)
    for i in range(size):
        total = add(total, load(statistics, i, shape))
    store(bounds, 0, total)
    for j in range(len(shape)):
        bounds[2, j] = bounds[0, j] - bounds[1, j]


@kernel
def _scan(
    node: Array,
    columns: Array,
    codes: Array,
    strides: tuple[int, int],
    rows: Array,
    statistics: Array,
    bounds: Array,
    histogram: Array,
    gains: Array,
    limits: Limits,
    label_shape: tuple[int, ...],
    shape: tuple[int, ...],
    contrast: bool | None,
) -> None:
    """Record in `node` the admissible cut of largest gain, and in `gains`, if it has room, each column's.

    Labels sum to zero, so the children's sum of |label total|^2 / weight is top / bottom below. With
    `contrast` they are (w y d, w y (1 - d), w d), and the gain is the variance of the children's
    differences in means.
    """
    k, size = len(label_shape), len(rows)
    total, least, most = load(bounds, 0, shape), load(bounds, 1, shape), load(bounds, 2, shape)
    weight, fewest = lane(total, k), math.ceil(limits.alpha * size - 1e-9)
    if not between(least, least, most):
        for c in range(len(gains)):
            gains[c] = 0.0
        return
    best = beat = _ROUNDING
    for c in range(len(columns)):
        column, occupied = columns[c], 0
        for i in range(size):
            code = np.int64(codes[np.uint64(rows[i] * strides[0] + column * strides[1])])
            store(histogram, code, add(load(histogram, code, shape), load(statistics, i, shape)))
            occupied |= 1 << (code & (BINS - 1))
        missing = load(histogram, MISSING, shape)
        store(histogram, MISSING, zero(shape))
        beat = _ROUNDING if len(gains) else best
        # Missing rows go right and then left. The last pass clears the histogram; the first, a spare one.
        for missing_left in range(0 if lane(missing, k) > 0 else 1, 2):
            left, ahead = missing if missing_left else zero(shape), occupied
            cleared = 0 if missing_left else BINS + 1
            while ahead:
                b = lowest_bit(ahead)
                ahead &= ahead - 1
                left = add(left, load(histogram, b, shape))
                store(histogram, b + cleared, zero(shape))
                on_left = lane(left, k)
                top, bottom = 0.0, on_left * (weight - on_left)
                if contrast is None:
                    for j in range(k):
                        top += lane(left, j) * lane(left, j)
                else:
                    y1, y0, treated = lane(left, 0), lane(left, 1), lane(left, 2)
                    others = lane(total, 2) - treated
                    gap = y1 / treated - y0 / (on_left - treated)
                    gap -= (lane(total, 0) - y1) / others - (lane(total, 1) - y0) / (weight - on_left - others)
                    top = (gap * bottom / weight) ** 2
                if between(least, left, most) & (top > beat * bottom):
                    count = lane(left, k + 1) + lane(left, k + 2)
                    gain = top / bottom - limits.imbalance_penalty * size / (count * (size - count) * weight)
                    if fewest <= count <= size - fewest and gain > beat and bottom > 0:
                        beat = gain * _BETTER
                        if gain > best:
                            best = beat
                            node[COLUMN], node[MISSING_LEFT] = column, missing_left
                            node[CUT] = (b + lowest_bit(ahead) - 1) // 2 if ahead else BINS - 1
        if len(gains):
            gains[c] = beat
