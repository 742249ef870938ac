"""Weighted cross-products of a working set of columns, kept as the set grows."""

import numpy as np

from causalhd.arrays import Array
from causalhd.limits import require_memory
from causalhd.matrices import Matrix, passes


class Hessian:
    """The Hessian at frozen row curvatures, with the intercept profiled out. It grows with the working set."""

    def __init__(self, x: Matrix, weights: Array, working: Array) -> None:
        self._x, self._weights, self._rows = x, weights.copy(), weights.nonzero()[0]
        self.total = float(weights.sum())
        _require_room(len(working))
        self._columns, self._centre = working, self._means(working)
        self._matrix = passes.products(x, working, self._centre, self._rows, weights[self._rows])

    def _means(self, columns: Array) -> Array:
        return passes.dots(self._x, columns, self._weights) / max(self.total, 1e-300)

    def on(self, working: Array) -> tuple[Array, Array]:
        """A copy of the Hessian, and the curvature-weighted column means that it is centred on."""
        if working is self._columns:
            return self._matrix.copy(), self._centre
        slot, known = np.full(self._x.shape[1], -1), len(self._columns)
        slot[self._columns] = np.arange(known)
        if len(new := working[slot[working] < 0]):
            _require_room(known + len(new))
            slot[new] = np.arange(known, known + len(new))
            self._columns = np.concatenate([self._columns, new])
            self._centre = np.concatenate([self._centre, self._means(new)])
            added = passes.products(self._x, self._columns, self._centre, self._rows, self._weights[self._rows], known)
            self._matrix = np.vstack([np.hstack([self._matrix, added[:, :known].T]), added])
        slots = slot[working]
        return self._matrix.take(slots, axis=0).take(slots, axis=1), self._centre[slots]


def _require_room(width: int) -> None:
    """A step holds about four copies."""
    require_memory(32 * width**2, f"A model of {width:,} controls at once", "Use a larger penalty, or fewer controls.")
