"""Passes over a matrix, dense or sparse, that copy none of it or one small block at a time.

Below, X stands for `x[:, columns] - centre`.
"""

from typing import Any

import numpy as np

from causalhd.arrays import Array
from causalhd.matrices import Blocks, Matrix, dense
from causalhd.matrices.dense import slices as slices


def is_sparse(x: Matrix) -> bool:
    """Only to choose the quicker way to one answer."""
    return isinstance(x, Blocks)


def sparse_columns(x: Matrix) -> Array:
    """A mask of those that are held by their entries."""
    return x.slots >= x.dense.shape[1] if isinstance(x, Blocks) else np.zeros(x.shape[1], dtype=bool)


def _storage(x: Matrix) -> Any:
    return Blocks if isinstance(x, Blocks) else dense


def _or_zeros(centre: Array | None, columns: Array) -> Array:
    return np.zeros(len(columns)) if centre is None else centre


def ready(x: Matrix) -> Matrix:
    """In the layout that the passes read without a copy."""
    return x if isinstance(x, Blocks) else np.require(x, float, "FW")


def combine(x: Matrix, columns: Array, coef: Array, intercept: float = 0.0, centre: Array | None = None) -> Array:
    """`intercept + X @ coef`. Equal rows give equal values, to the last digit."""
    return _storage(x).combine(x, columns, _or_zeros(centre, columns), np.ascontiguousarray(coef), float(intercept))


def dots(x: Matrix, columns: Array, vector: Array, centre: Array | None = None) -> Array:
    """`vector @ X`."""
    return _storage(x).dots(x, columns, _or_zeros(centre, columns), vector)


def centred_squares(x: Matrix, centre: Array, weights: Array) -> Array:
    """`weights @ (x - centre)**2`."""
    return _storage(x).centred_squares(x, centre, weights)


def cluster_squares(x: Matrix, centre: Array, vector: Array, clusters: Array) -> Array:
    """For each column, the sum over clusters of the squared cluster sum of `vector * (x - centre)`."""
    return _storage(x).cluster_squares(x, centre, vector, clusters)


def gather(x: Matrix, columns: Array, rows: Array, centre: Array | None = None, root: Array | None = None) -> Array:
    """`X[rows].T * root`."""
    root = np.ones(len(rows)) if root is None else root
    return _storage(x).gather(x, columns, _or_zeros(centre, columns), rows, root)


def products(x: Matrix, columns: Array, centre: Array, rows: Array, weights: Array, known: int = 0) -> Array:
    """`X[rows].T * weights @ X[rows]`, less its first `known` rows."""
    if np.count_nonzero(weights) < len(weights):
        rows, weights = rows[weights > 0], weights[weights > 0]
    return _storage(x).products(x, columns, centre, rows, weights, known)


def times(x: Matrix, columns: Array, centre: Array, matrix: Array, rows: Array, out: Array | None = None) -> Array:
    """`X[rows] @ matrix`, in column-major order."""
    out = np.empty((len(rows), matrix.shape[1]), order="F") if out is None else out
    _storage(x).times(x, columns, centre, matrix, rows, out)
    return out


def squared_lengths(x: Matrix, columns: Array, centre: Array, matrix: Array, rows: Array) -> Array:
    """Of the rows of `X[rows] @ matrix`."""
    return _storage(x).squared_lengths(x, columns, centre, matrix, rows)


def moments(x: Matrix, columns: Array, centre: Array, matrix: Array, weights: Array, other: Matrix) -> Array:
    """`(X @ matrix).T * weights @ other`."""
    x = Blocks.like(x) if is_sparse(other) else x
    return _storage(x).moments(x, columns, centre, matrix, weights, other)


def standardise(x: Matrix, weights: Array) -> Array:
    """In place, under weights with mean 1. Returns the means, standard deviations, skewness and kurtosis, and 1 for
    a column with at most two values."""
    return _storage(x).standardise(x, weights)


def nonzeros(x: Matrix) -> Array:
    """How many rows of each column are not 0, before it is standardised."""
    return _storage(x).nonzeros(x)


def rearranged(x: Matrix, columns: Array, rows: Array) -> Matrix:
    """`x[rows][:, columns]` in the memory of `x`, which holds a design too large to copy."""
    return _storage(x).rearranged(x, columns, rows)


def assembled(x: Matrix, columns: Array, new: Array | None = None) -> Matrix:
    """A matrix of these columns, stored as x is. Positions beyond x's own pick from the array `new`."""
    return _storage(x).assembled(x, columns, np.empty((len(x), 0)) if new is None else new)
