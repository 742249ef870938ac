"""Passes over a column-major matrix that copy none of it, or one small block at a time."""

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel

_BLOCK = 2**18  # cells gathered at a time
_CACHED = 2**14  # rows of a vector that stay in the cache while every column meets them


def _by_column(x: Array) -> Array:
    """One layout for the kernels, so that each compiles once."""
    return np.ascontiguousarray(x.T)


@kernel
def _combine(x: Array, columns: Array, centre: Array, coef: Array, intercept: float, out: Array) -> None:
    for start in range(0, len(out), _CACHED):
        part = out[start : start + _CACHED]
        for i in range(len(part)):
            part[i] = intercept
        for k in range(len(columns)):
            column, mean, b = x[columns[k], start : start + _CACHED], centre[k], coef[k]
            if b != 0:
                for i in range(len(part)):
                    part[i] += b * (column[i] - mean)


def combine(x: Array, columns: Array, coef: Array, intercept: float = 0.0, centre: Array | None = None) -> Array:
    """`intercept + (x[:, columns] - centre) @ coef`."""
    out, centre = np.empty(len(x)), np.zeros(len(columns)) if centre is None else centre
    _combine(_by_column(x), columns, centre, np.ascontiguousarray(coef), float(intercept), out)
    return out


@kernel
def _dots(x: Array, columns: Array, centre: Array, vector: Array, out: Array) -> None:
    for start in range(0, len(vector), _CACHED):
        part = vector[start : start + _CACHED]
        for k in range(len(columns)):
            column, mean, total = x[columns[k], start : start + _CACHED], centre[k], 0.0
            for i in range(len(part)):
                total += (column[i] - mean) * part[i]
            out[k] += total


def dots(x: Array, columns: Array, vector: Array, centre: Array | None = None) -> Array:
    """`(x[:, columns] - centre).T @ vector`."""
    out, centre = np.zeros(len(columns)), np.zeros(len(columns)) if centre is None else centre
    _dots(_by_column(x), columns, centre, vector, out)
    return out


@kernel
def _squares(x: Array, centre: Array, weights: Array, out: Array) -> None:
    for start in range(0, len(weights), _CACHED):
        part = weights[start : start + _CACHED]
        for j in range(len(x)):
            column, mean, total = x[j, start : start + _CACHED], centre[j], 0.0
            for i in range(len(part)):
                total += part[i] * (column[i] - mean) * (column[i] - mean)
            out[j] += total


def centred_squares(x: Array, centre: Array, weights: Array) -> Array:
    """`weights @ (x - centre)**2`."""
    out = np.zeros(x.shape[1])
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


def slices(rows: int, width: int) -> list[slice]:
    """Runs of rows so short that `width` columns of one take little memory."""
    step = max(1024, _BLOCK // max(width, 1))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def gather(x: Array, columns: Array, rows: Array, centre: Array | None = None, root: Array | None = None) -> Array:
    """`(x[rows][:, columns] - centre).T * root`."""
    out = np.empty((len(columns), len(rows)))
    centre, root = np.zeros(len(columns)) if centre is None else centre, np.ones(len(rows)) if root is None else root
    _gather(_by_column(x), columns, centre, rows.view(np.uintp), root, out)  # unsigned: no wrap-around check
    return out


def products(x: Array, columns: Array, centre: Array, rows: Array, weights: Array, known: int = 0) -> Array:
    """Weighted cross-products of `x[rows][:, columns] - centre`, less the first `known` rows of that matrix."""
    total = np.zeros((len(columns) - known, len(columns)))
    if np.count_nonzero(weights) < len(weights):
        rows, weights = rows[weights > 0], weights[weights > 0]
    for part in slices(len(rows), len(columns)):
        block = gather(x, columns, rows[part], centre, np.sqrt(weights[part]))
        total += block[known:] @ block.T
    return total
