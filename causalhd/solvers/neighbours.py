"""Nearest neighbours with their ties, among distinct points that each stand for some rows."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from causalhd.arrays import Array
from causalhd.compiled import kernel

TREE_COLUMNS = 8  # with more, a k-d tree visits most points, and matrix products are quicker
_BLOCK = 2**18  # cells of a temporary array
_TIED = 1 + 1e-9  # the ratio of two squared distances that differ by rounding alone


@kernel
def _closest(products: Array, halves: Array, scores: Array, out: Array) -> None:
    """For each row, the columns with the largest products - halves, best first."""
    last = len(scores) - 1
    for i in range(len(products)):
        row, worst = products[i], -np.inf
        for k in range(last + 1):
            scores[k] = -np.inf
        for j in range(len(halves)):
            score = row[j] - halves[j]
            if score > worst:
                k = last
                while k > 0 and scores[k - 1] < score:
                    scores[k], out[i, k] = scores[k - 1], out[i, k - 1]
                    k -= 1
                scores[k], out[i, k] = score, j
                worst = scores[last]


class Neighbours:
    """A search among `points` (one in each row), which stand for `counts` rows each."""

    def __init__(self, points: Array, counts: Array) -> None:
        self._points, self._counts = np.ascontiguousarray(points), counts
        self._halves = (points**2).sum(axis=1) / 2
        self._search: Callable[[Array, int], Array] = self._by_products
        if 0 < points.shape[1] <= TREE_COLUMNS:
            from scipy.spatial import KDTree

            tree = KDTree(self._points, leafsize=32)
            self._search = lambda queries, k: tree.query(queries, k)[1].reshape(-1, k)

    def _by_products(self, queries: Array, k: int) -> Array:
        found, step = np.empty((len(queries), k), dtype=np.intp), max(32, _BLOCK // len(self._points))
        for start in range(0, len(queries), step):
            part = slice(start, start + step)
            _closest(queries[part] @ self._points.T, self._halves, np.empty(k), found[part])
        return found

    def within_reach(self, queries: Array, count: int, tolerance: float) -> sparse.csr_array:
        """Queries x points: 1 for the points of the `count` nearest rows, and of every row tied with the last."""
        pending, k, pairs = np.arange(len(queries)), count + 1, []
        # Products lose this much of a squared distance, so a search must reach beyond the ties by it.
        slack = 1e-12 * ((queries**2).sum(axis=1) + 2 * self._halves.max())
        while len(pending):
            k, unsettled = min(k, len(self._points)), []
            for rows in np.array_split(pending, 1 + len(pending) * k * queries.shape[1] // (8 * _BLOCK)):
                found = self._search(queries[rows], k)
                gaps = self._points[found] - queries[rows, None]
                squares = np.einsum("ikj,ikj->ik", gaps, gaps)
                order = np.argsort(squares, axis=1)
                found, squares = np.take_along_axis(found, order, 1), np.take_along_axis(squares, order, 1)
                last = (self._counts[found].cumsum(axis=1) >= count).argmax(axis=1)
                reach = squares[np.arange(len(rows)), last] * _TIED + tolerance
                settled = (squares[:, -1] > reach + slack[rows]) | (k == len(self._points))
                query, rank = np.nonzero((squares <= reach[:, None]) & settled[:, None])
                pairs.append(np.array([rows[query], found[query, rank]]))
                unsettled.append(rows[~settled])
            pending, k = np.concatenate(unsettled), 4 * k
        query, point = np.hstack(pairs)
        return sparse.csr_array((np.ones(len(query)), (query, point)), shape=(len(queries), len(self._points)))
