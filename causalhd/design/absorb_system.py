"""The normal equations of the smaller factors, once the largest is partialled out.

With M and O the orthonormalised indicators of the largest factor and of the others, and C = M'WO, their matrix is
O'WO - C'C. It is singular, but every solution gives the same fit.
"""

from typing import Any

import numpy as np
from scipy import sparse

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.errors import CausalError

ROUNDING = 1e-11  # of a column's size: what is left of one that the others explain
_EASY_STEPS = 20  # well-connected factors need about ten
_STEPS_PER_LEVEL = 10  # one would do without rounding
_MOST_PAIRS = 100  # for each row, in forming C'C


class Direct:
    """For small problems: a factorisation, which also gives the exact rank and leverage."""

    def __init__(self, main: Any, others: Any, weights: Array) -> None:
        self._shared = _products(main, others, weights).tocsr()
        matrix = _products(others, others, weights).toarray() - (self._shared.T @ self._shared).toarray()
        values, vectors = np.linalg.eigh(matrix)
        real = values > ROUNDING
        self._whiten, self.rank = vectors[:, real] / np.sqrt(values[real]), int(real.sum())

    def solve(self, totals: Array, size: float) -> Array:
        return self._whiten @ (self._whiten.T @ totals)

    def variances(self, main: Any, others: Any) -> Array:
        """Of each row's fit; times its weight, this is the leverage that the smaller factors add."""
        basis = others @ self._whiten - main @ (self._shared @ self._whiten)
        return np.einsum("ij,ij->i", basis, basis)


class Iterative:
    """Conjugate gradients. A step passes over the rows, until it turns out that many steps are needed.

    Factors are then poorly connected, as are workers and firms. Few pairs of levels are linked, so the matrix
    itself is far smaller than the rows, and it is formed.
    """

    def __init__(self, main: Any, others: Any, weights: Array, *, orthonormal: bool) -> None:
        size = others.shape[1]
        self._shared = _products(main, others, weights)
        self._own = sparse.eye_array(size, format="csr") if orthonormal else _products(others, others, weights).tocsr()
        self._condensed: tuple[Any, Any, Array] | None = None

    def solve(self, totals: Array, size: float) -> Array:
        """`size` is the length of the column whose `totals` these are."""
        if self._condensed is None:
            effects = _conjugate_gradients(self._own, self._shared, np.ones(len(totals)), totals, size, _EASY_STEPS)
            if effects is not None:
                return effects
            self._condensed = self._condense()
        effects = _conjugate_gradients(*self._condensed, totals, size, _EASY_STEPS + _STEPS_PER_LEVEL * len(totals))
        if effects is None:
            raise CausalError("The fixed effects are too poorly connected for their removal to converge. Absorb less.")
        return effects

    def _condense(self) -> tuple[Any, Any, Array]:
        """With the rows of each cell merged, the matrix formed if that is cheap, and the inverse of its diagonal."""
        own, shared = self._own, self._shared.tocsr()
        diagonal = own.diagonal() - shared.power(2).sum(axis=0)
        scaling = np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > ROUNDING)
        if np.square(np.diff(shared.indptr), dtype=float).sum() > _MOST_PAIRS * self._shared.nnz:
            return own, shared, scaling
        return (own - shared.T @ shared).tocsr(), None, scaling


def _conjugate_gradients(own: Any, shared: Any, scaling: Array, totals: Array, size: float, steps: int) -> Array | None:
    """For the matrix `own - shared.T @ shared`. None if the steps do not suffice."""
    from scipy.sparse.linalg import LinearOperator, cg  # slow to import

    matrix = own
    if shared is not None:
        transposed = shared.T
        matrix = LinearOperator(own.shape, lambda effects: own @ effects - transposed @ (shared @ effects), dtype=float)
    scaled = LinearOperator(own.shape, lambda left: scaling * left, dtype=float)
    effects, unfinished = cg(matrix, totals, rtol=0, atol=max(ROUNDING * size, 1e-300), maxiter=steps, M=scaled)
    return None if unfinished else effects


def _products(left: Any, right: Any, weights: Array) -> Any:
    """left' W right, for matrices with equally many entries in each row. Entries of one cell are not yet summed."""
    n = len(weights)
    entries = left.data.reshape(n, -1, 1) * right.data.reshape(n, 1, -1) * weights[:, None, None]
    rows, columns = np.broadcast_arrays(left.indices.reshape(n, -1, 1), right.indices.reshape(n, 1, -1))
    return sparse.coo_array((entries.ravel(), (rows.ravel(), columns.ravel())), shape=(left.shape[1], right.shape[1]))


def components(first: Array, first_size: int, second: Array, second_size: int) -> int:
    """How many sets the levels of two factors fall into, when rows link them."""
    parent = np.arange(first_size + second_size)
    return len(parent) - _join(first, second, first_size, parent)


@kernel
def _join(first: Array, second: Array, offset: int, parent: Array) -> int:
    """Union-find, which counts its unions. scipy's search would first sort the rows into a graph."""
    joined = 0
    for i in range(len(first)):
        a, b = first[i], offset + second[i]
        while parent[a] != a:
            parent[a] = parent[parent[a]]
            a = parent[a]
        while parent[b] != b:
            parent[b] = parent[parent[b]]
            b = parent[b]
        if a != b:
            parent[a] = b
            joined += 1
    return joined
