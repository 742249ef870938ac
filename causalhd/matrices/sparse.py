"""Kernels over sparse entries. Each takes `Entries.arrays`, and reads the columns at the positions `columns`."""

from typing import TypeAlias

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel

Compressed: TypeAlias = tuple[Array, Array, Array]


@kernel
def add_multiples(entries: Compressed, columns: Array, coef: Array, out: Array) -> None:
    starts, rows, values = entries
    for k in range(len(columns)):
        b, first, last = coef[k], starts[columns[k]], starts[columns[k] + 1]
        if b != 0:
            own_rows, own = rows[first:last], values[first:last]
            for e in range(len(own)):
                out[own_rows[e]] += b * own[e]


@kernel
def dots(entries: Compressed, columns: Array, vector: Array, out: Array) -> None:
    starts, rows, values = entries
    for k in range(len(columns)):
        first, last = starts[columns[k]], starts[columns[k] + 1]
        own_rows, own, total = rows[first:last], values[first:last], 0.0
        for e in range(len(own)):
            total += own[e] * vector[own_rows[e]]
        out[k] = total


@kernel
def power_sums(entries: Compressed, columns: Array, centre: Array, weights: Array, out: Array) -> None:
    """For each column, the weighted sums of its entries' deviations to the powers 0, 2, 3 and 4."""
    starts, rows, values = entries
    for k in range(len(columns)):
        first, last = starts[columns[k]], starts[columns[k] + 1]
        own_rows, own, mean = rows[first:last], values[first:last], centre[k]
        mass = square = cube = fourth = 0.0
        for e in range(len(own)):
            weight, gap = weights[own_rows[e]], own[e] - mean
            term = weight * gap * gap
            mass, square, cube, fourth = mass + weight, square + term, cube + term * gap, fourth + term * gap * gap
        out[0, k], out[1, k], out[2, k], out[3, k] = mass, square, cube, fourth


@kernel
def are_constant(entries: Compressed, columns: Array, alike: float, out: Array) -> None:
    """Whether each column's entries have one value, to within the share `alike` of it."""
    starts, _, values = entries
    for k in range(len(columns)):
        own, others = values[starts[columns[k]] : starts[columns[k] + 1]], 0
        for e in range(len(own)):
            others += abs(own[e] - own[0]) > alike * abs(own[0])
        out[k] = others == 0


@kernel
def cluster_squares(
    entries: Compressed, columns: Array, centre: Array, vector: Array, clusters: Array, sums: Array, out: Array
) -> None:
    """`sums[0]` holds the clusters' totals of the vector, and `sums[1]` zeros.

    `out` gets what the entries add to the sum of squares that the centre alone would give.
    """
    starts, rows, values = entries
    totals, own = sums[0], sums[1]
    for k in range(len(columns)):
        added = 0.0
        for e in range(starts[columns[k]], starts[columns[k] + 1]):
            own[clusters[rows[e]]] += values[e] * vector[rows[e]]
        for e in range(starts[columns[k]], starts[columns[k] + 1]):
            g = clusters[rows[e]]
            added += own[g] * (own[g] - 2 * centre[k] * totals[g])
            own[g] = 0.0
        out[k] = added


@kernel
def _between(entries: Compressed, column: int, low: int, high: int) -> tuple[Array, Array]:
    """The rows and values of a column's entries, from row `low` to just before `high`."""
    starts, rows, values = entries
    first, last = _first_from(rows, starts[column], starts[column + 1], low), starts[column + 1]
    last = _first_from(rows, first, last, high)
    return rows[first:last], values[first:last]


@kernel
def _first_from(rows: Array, first: int, last: int, row: int) -> int:
    while first < last:
        middle = (first + last) // 2
        if rows[middle] < row:
            first = middle + 1
        else:
            last = middle
    return first


@kernel
def gather(entries: Compressed, columns: Array, wanted: Array, low: int, zeros: Array, out: Array) -> None:
    """The `wanted` rows of each column. `zeros` has a place for every row from `low` to the highest."""
    for k in range(len(columns)):
        rows, values = _between(entries, columns[k], low, low + len(zeros))
        for e in range(len(rows)):
            zeros[rows[e] - low] = values[e]
        for i in range(len(wanted)):
            out[k, i] = zeros[wanted[i] - low]
        for e in range(len(rows)):
            zeros[rows[e] - low] = 0.0


def by_row(entries: Compressed, columns: Array, low: int, weights: Array) -> Compressed:
    """A run of rows from `low`, compressed by row, less those whose weight is 0. Columns are numbered from 0."""
    starts = np.zeros(len(weights) + 2, dtype=np.intp)
    _count_by_row(entries, columns, low, weights, starts[2:])
    np.cumsum(starts, out=starts)
    places, values = np.empty(starts[-1], np.uint32), np.empty(starts[-1])
    _fill_by_row(entries, columns, low, weights, (starts[1:], places, values))
    return starts[:-1], places, values


@kernel
def _count_by_row(entries: Compressed, columns: Array, low: int, weights: Array, counts: Array) -> None:
    for column in columns:
        for row in _between(entries, column, low, low + len(weights))[0]:
            i = np.uint64(row - low)
            counts[i] += weights[i] != 0


@kernel
def _fill_by_row(entries: Compressed, columns: Array, low: int, weights: Array, out: Compressed) -> None:
    ends, places, held = out
    for k in range(len(columns)):
        rows, values = _between(entries, columns[k], low, low + len(weights))
        for e in range(len(rows)):
            i = np.uint64(rows[e] - low)
            if weights[i] != 0:
                places[np.uint64(ends[i])], held[np.uint64(ends[i])] = k, values[e]
                ends[i] += 1


@kernel
def add_products(
    entries: Compressed,
    columns: Array,
    low: int,
    weights: Array,
    others: Compressed,
    dense: Array,
    with_others: Array,
    with_dense: Array,
) -> None:
    """Weighted products, over a run of rows, of each column with `others` (from `by_row`) and with `dense` ones."""
    starts, places, held = others
    for k in range(len(columns)):
        rows, values = _between(entries, columns[k], low, low + len(weights))
        own, own_dense = with_others[k], with_dense[k]
        for e in range(len(rows)):
            i = np.uint64(rows[e] - low)
            weighted = weights[i] * values[e]
            if weighted != 0:
                for f in range(np.uint64(starts[i]), np.uint64(starts[i + np.uint64(1)])):
                    own[places[f]] += weighted * held[f]
                for j in range(len(own_dense)):
                    own_dense[j] += weighted * dense[i, j]


@kernel
def add_quadratic_forms(rows: Compressed, dense: Array, among: Array, with_dense: Array, out: Array) -> None:
    """s' among s + 2 s' with_dense d, for each row's sparse part s (from `by_row`) and dense part d."""
    starts, places, values = rows
    for i in range(len(out)):
        own_places, own = places[starts[i] : starts[i + 1]], values[starts[i] : starts[i + 1]]
        for a in range(len(own)):
            line, total = among[own_places[a]], 0.0
            for b in range(a):
                total += line[own_places[b]] * own[b]
            for j in range(dense.shape[1]):
                total += with_dense[own_places[a], j] * dense[i, j]
            out[i] += own[a] * (2 * total + line[own_places[a]] * own[a])
