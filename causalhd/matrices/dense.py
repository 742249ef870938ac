"""The passes over a column-major array. `passes` says what each computes."""

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel

_BLOCK = 2**18  # cells gathered at a time
ALIKE = 1e-13  # of a column's range; values that are closer differ by rounding
_CACHED = 2**14  # rows of a vector that stay in the cache while every column meets them


def slices(rows: int, width: int) -> list[slice]:
    """Runs of rows so short that `width` columns of one take little memory."""
    step = max(1024, _BLOCK // max(width, 1))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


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


def combine(x: Array, columns: Array, centre: Array, coef: Array, intercept: float) -> Array:
    out = np.empty(len(x))
    _combine(_by_column(x), columns, centre, coef, intercept, out)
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


def dots(x: Array, columns: Array, centre: Array, vector: Array) -> Array:
    out = np.zeros(len(columns))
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
    out = np.empty(x.shape[1])
    _cluster_squares(_by_column(x), centre, vector, clusters, np.zeros(clusters.max() + 1), out)
    return out


@kernel
def _gather(x: Array, columns: Array, centre: Array, rows: Array, root: Array, out: Array) -> None:
    for k in range(len(columns)):
        column, mean, target = x[columns[k]], centre[k], out[k]
        for i in range(len(rows)):
            target[i] = (column[rows[i]] - mean) * root[i]


def gather(x: Array, columns: Array, centre: Array, rows: Array, root: Array) -> Array:
    out = np.empty((len(columns), len(rows)))
    _gather(_by_column(x), columns, centre, rows.view(np.uintp), root, out)  # unsigned: no wrap-around check
    return out


def products(x: Array, columns: Array, centre: Array, rows: Array, weights: Array, known: int) -> Array:
    total = np.zeros((len(columns) - known, len(columns)))
    for part in slices(len(rows), len(columns)):
        block = gather(x, columns, centre, rows[part], np.sqrt(weights[part]))
        total += block[known:] @ block.T
    return total


def times(x: Array, columns: Array, centre: Array, matrix: Array, rows: Array, out: Array) -> None:
    for part in slices(len(rows), len(columns)):
        np.matmul(matrix.T, gather(x, columns, centre, rows[part], np.ones(len(rows[part]))), out=out[part].T)


def squared_lengths(x: Array, columns: Array, centre: Array, matrix: Array, rows: Array) -> Array:
    out = np.empty(len(rows))
    for part in slices(len(rows), max(matrix.shape)):
        block = matrix.T @ gather(x, columns, centre, rows[part], np.ones(len(rows[part])))
        out[part] = np.einsum("ki,ki->i", block, block)
    return out


def moments(x: Array, columns: Array, centre: Array, matrix: Array, weights: Array, other: Array) -> Array:
    total = np.zeros((matrix.shape[1], other.shape[1]))
    for part in slices(len(x), len(columns)):
        total += (matrix.T @ gather(x, columns, centre, np.arange(part.start, part.stop), weights[part])) @ other[part]
    return total


@kernel
def _has_two_values(column: Array) -> bool:
    low = high = column[0]
    for value in column:
        low, high = min(low, value), max(high, value)
    others = 0
    for value in column:
        others += min(value - low, high - value) > ALIKE * (high - low)
    return others == 0


@kernel
def _standardise(columns: Array, weights: Array, moments: Array) -> None:
    n = len(weights)
    for j in range(len(columns)):
        column = columns[j]
        rough = residue = square = cube = fourth = 0.0
        for i in range(n):
            rough += weights[i] * column[i]
        rough /= n
        for i in range(n):
            column[i] -= rough
        for i in range(n):
            residue += weights[i] * column[i]
            square += weights[i] * column[i] * column[i]
        residue /= n
        variance = square / n - residue * residue
        scale = 0.0 if variance <= (1e-14 * rough) * (1e-14 * rough) else np.sqrt(variance)
        inverse = 1.0 / scale if scale > 0 else 0.0
        for i in range(n):
            z = (column[i] - residue) * inverse
            column[i] = z
            cube += weights[i] * z * z * z
            fourth += weights[i] * z * z * z * z
        moments[0, j], moments[1, j] = rough + residue, scale
        moments[2, j], moments[3, j] = cube / n, fourth / n
        # Pearson's bound on the kurtosis is met by two values alone, but to the last digits by one huge value too.
        moments[4, j] = moments[3, j] - moments[2, j] ** 2 < 1 + 1e-9 * moments[3, j] and _has_two_values(column)


def standardise(x: Array, weights: Array) -> Array:
    moments = np.empty((5, x.shape[1]))
    _standardise(x.T, weights, moments)
    return moments


def nonzeros(x: Array) -> Array:
    return np.count_nonzero(x, axis=0)


def rearranged(x: Array, columns: Array, rows: Array) -> Array:
    holds = np.arange(x.shape[1]).tolist()  # which original column each slot holds
    slot_of = list(holds)
    for slot, column in enumerate(columns.tolist()):
        source = slot_of[column]
        moved = x[:, source].take(rows)
        if source != slot:
            x[:, source] = x[:, slot]
            holds[source], slot_of[holds[slot]] = holds[slot], source
        x[:, slot] = moved
    return x[:, : len(columns)]


def assembled(x: Array, columns: Array, new: Array) -> Array:
    out, is_new = np.empty((len(x), len(columns)), order="F"), columns >= x.shape[1]
    if not is_new.all():
        x.T.take(columns, axis=0, out=out.T, mode="clip")  # the default mode would copy twice
    out[:, is_new] = new[:, columns[is_new] - x.shape[1]]
    return out
