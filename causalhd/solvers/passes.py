"""Passes over a column-major matrix that copy none of it, or one small block at a time."""

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel

_BLOCK = 2**19  # cells gathered at a time


def _by_column(x: Array) -> Array:
    """One layout for the kernels, so that each compiles once."""
    return np.ascontiguousarray(x.T)


@kernel
def _combine(x: Array, columns: Array, coef: Array, out: Array) -> None:
    for k in range(len(columns)):
        column, b = x[columns[k]], coef[k]
        if b != 0:
            for i in range(len(out)):
                out[i] += b * column[i]


def combine(x: Array, columns: Array, coef: Array, intercept: float = 0.0) -> Array:
    """`intercept + x[:, columns] @ coef`."""
    out = np.full(len(x), float(intercept))
    _combine(_by_column(x), columns, np.ascontiguousarray(coef), out)
    return out


@kernel
def _dots(x: Array, columns: Array, vector: Array, out: Array) -> None:
    for k in range(len(columns)):
        column, total = x[columns[k]], 0.0
        for i in range(len(vector)):
            total += column[i] * vector[i]
        out[k] = total


def dots(x: Array, columns: Array, vector: Array) -> Array:
    """`x[:, columns].T @ vector`."""
    out = np.empty(len(columns))
    _dots(_by_column(x), columns, vector, out)
    return out


@kernel
def _squares(x: Array, centre: Array, weights: Array, out: Array) -> None:
    for j in range(len(x)):
        column, mean, total = x[j], centre[j], 0.0
        for i in range(len(weights)):
            total += weights[i] * (column[i] - mean) * (column[i] - mean)
        out[j] = total


def centred_squares(x: Array, centre: Array, weights: Array) -> Array:
    """`weights @ (x - centre)**2`."""
    out = np.empty(x.shape[1])
    _squares(_by_column(x), centre, weights, out)
    return out


@kernel
def _cluster_squares(x: Array, centre: Array, vector: Array, clusters: Array, sums: Array, out: Array) -> None:
    for j in range(len(x)):
        column, mean, total = x[j], centre[j], 0.0
        for i in range(len(vector)):
            sums[clusters[i]] += vector[i] * (column[i] - mean)
        for g in range(len(sums)):
            total += sums[g] * sums[g]
            sums[g] = 0.0
        out[j] = total


def cluster_squares(x: Array, centre: Array, vector: Array, clusters: Array) -> Array:
    """For each column, the sum over clusters of the squared cluster sum of `vector * (x - centre)`."""
    out = np.empty(x.shape[1])
    _cluster_squares(_by_column(x), centre, vector, clusters, np.zeros(clusters.max() + 1), out)
    return out


@kernel
def _gather(x: Array, columns: Array, centre: Array, rows: Array, root: Array, out: Array) -> None:
    for k in range(len(columns)):
        column, mean, target = x[columns[k]], centre[k], out[k]
        for i in range(len(rows)):
            target[i] = (column[rows[i]] - mean) * root[i]


def products(x: Array, columns: Array, centre: Array, rows: Array, weights: Array, known: int = 0) -> Array:
    """Weighted cross-products of `x[rows][:, columns] - centre`, less the first `known` rows of that matrix."""
    total = np.zeros((len(columns) - known, len(columns)))
    step = max(1024, _BLOCK // max(len(columns), 1))
    if not weights.all():
        rows, weights = rows[weights > 0], weights[weights > 0]
    root, positions = np.sqrt(weights), rows.view(np.uintp)  # unsigned indices need no wrap-around check
    for start in range(0, len(rows), step):
        part = positions[start : start + step]
        block = np.empty((len(columns), len(part)))
        _gather(_by_column(x), columns, centre, part, root[start : start + step], block)
        total += block[known:] @ block.T
    return total
