"""Exact best-subset regression by branch and bound.

A node holds some chosen columns and, for the columns that may still join, their cross-products with the
chosen ones swept out. Its i-th child takes the i-th strongest and may add only weaker ones, so the first
dive is forward selection. No subset below a child fits better than all of the child's columns together.
"""

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.errors import CausalError

MOST_NODES = 100_000_000
_ALIASED = 1e-10  # the share of its variance below which a column adds nothing
_EXACT = 1e-13  # residual variances below this are rounding, and count as equal


def best_subset(correlation: Array, factors: Array) -> Array:
    """The non-empty subset of least RSS * factors[size]. The response is last, and `factors` rises."""
    p, depth = len(correlation) - 1, len(factors) - 1
    gram = np.empty((max(depth - 1, 1), p, p))  # the deepest nodes need only their diagonals
    cross, square, bound = np.empty((3, depth, p))
    gram[0], cross[0], square[0] = correlation[:p, :p], correlation[p, :p], 1.0
    column, order = np.empty((2, depth, p), dtype=np.int64)
    column[0] = np.arange(p)
    count, cursor, path, best = np.zeros((4, depth), dtype=np.int64)
    count[0] = p
    work = np.empty((p + 2, p))
    size = _search(gram, cross, square, bound, column, order, count, cursor, path, best, np.ones(depth), factors, work)
    if size < 0:
        raise CausalError(
            "The search for the best subset of donors is too long. Set a smaller max_donors=, name fewer with "
            "donors=, or use method='fspda'.",
            {"method": "fspda", "criterion": None, "max_donors": None},
        )
    return np.sort(best[:size])


@kernel
def _rank(cross: Array, square: Array, count: int, order: Array, gain: Array) -> None:
    """Order the candidates by how much each would lower the RSS."""
    for j in range(count):
        value, k = cross[j] * cross[j] / square[j] if square[j] > _ALIASED else -1.0, j
        while k > 0 and gain[k - 1] < value:
            gain[k], order[k] = gain[k - 1], order[k - 1]
            k -= 1
        gain[k], order[k] = value, j


@kernel
def _bound(
    gram: Array, cross: Array, order: Array, count: int, rss: float, goal: float, out: Array, work: Array
) -> None:
    """out[i] = the RSS with candidates i and weaker all in, by one Cholesky; 0 once that is under `goal`."""
    rank, scores, pivots = 0, work[len(work) - 1], work[len(work) - 2]
    for i in range(count - 1, -1, -1):
        if rss >= goal:
            j, row = order[i], work[rank]
            pivot, score = gram[j, j], cross[j]
            for a in range(rank):
                value = gram[j, int(pivots[a])]
                for b in range(a):
                    value -= row[b] * work[a, b]
                value *= work[a, a]
                row[a] = value
                pivot -= value * value
                score -= value * scores[a]
            if pivot > _ALIASED:
                row[rank] = 1 / np.sqrt(pivot)
                scores[rank], pivots[rank] = score * row[rank], j
                rss -= score * score / pivot
                rank += 1
        out[i] = rss if rss >= goal else 0.0


@kernel
def _search(
    gram: Array,
    cross: Array,
    square: Array,
    bound: Array,
    column: Array,
    order: Array,
    count: Array,
    cursor: Array,
    path: Array,
    best: Array,
    rss: Array,
    factors: Array,
    work: Array,
) -> int:
    """Depth first; row k of each array belongs to the open node with k columns. Returns the best size, or -1."""
    deepest, least, size, k = len(factors) - 2, np.inf, 0, 0
    for _ in range(MOST_NODES):
        for j in range(count[k]):
            if square[k, j] > _ALIASED:
                value = max(rss[k] - cross[k, j] * cross[k, j] / square[k, j], _EXACT) * factors[k + 1]
                if value < least * (1 - 1e-12):
                    least, size, path[k] = value, k + 1, column[k, j]
                    for a in range(size):
                        best[a] = path[a]
        cursor[k] = count[k]
        if k < deepest and _EXACT * factors[k + 2] < least:
            cursor[k] = 0
            _rank(cross[k], square[k], count[k], order[k], work[0])
            _bound(gram[k], cross[k], order[k], count[k], rss[k], least / factors[k + 2], bound[k], work)
        while cursor[k] >= count[k] - 1 or (
            bound[k, cursor[k]] * factors[k + 2] >= least or square[k, order[k, cursor[k]]] <= _ALIASED
        ):
            k -= 1
            if k < 0:
                return size
        first, pivot = cursor[k] + 1, order[k, cursor[k]]
        cursor[k], path[k], count[k + 1] = first, column[k, pivot], count[k] - first
        rss[k + 1] = rss[k] - cross[k, pivot] * cross[k, pivot] / square[k, pivot]
        for a in range(count[k + 1]):
            i = order[k, first + a]
            slope = gram[k, pivot, i] / square[k, pivot]
            column[k + 1, a] = column[k, i]
            cross[k + 1, a] = cross[k, i] - slope * cross[k, pivot]
            square[k + 1, a] = square[k, i] - slope * gram[k, pivot, i]
            if k + 1 < deepest:
                for b in range(a + 1):
                    j = order[k, first + b]
                    gram[k + 1, a, b] = gram[k + 1, b, a] = gram[k, i, j] - slope * gram[k, pivot, j]
        k += 1
    return -1
