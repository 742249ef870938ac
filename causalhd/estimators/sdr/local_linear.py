"""The kernels of local linear regression: Gaussian weights, weighted sums, and the fit that those imply."""

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel


def products(z: Array, w: Array) -> Array:
    """The terms whose weighted sums determine a local fit, one in each row: 1, z, w, then zz' and zw' by index."""
    z, w = z.T, w.T
    mixed = [part for a in range(len(z)) for part in (z[a] * z[: a + 1], z[a] * w)]
    return np.ascontiguousarray(np.vstack([np.ones(w.shape[1]), z, w, *mixed]))


def kernel_weights(z: Array, queries: Array, bandwidth: float) -> Array:
    """Queries by rows. The largest weight of each query is 1."""
    weights = np.empty((len(queries), len(z)))
    _all_weights(np.ascontiguousarray(z.T), np.ascontiguousarray(queries), np.ones(len(z)), float(bandwidth), weights)
    return weights


def local_fits(sums: Array, queries: Array, bandwidth: float) -> tuple[Array, Array]:
    """The fit (m x q) and slopes (m x r x q) at each query, from its weighted sums of `products`."""
    m, r = queries.shape
    q = (sums.shape[1] - 1 - r - r * (r + 1) // 2) // (r + 1)
    fits, slopes = np.empty((m, q)), np.empty((m, r, q))
    ridge = 0.02 * min(bandwidth, 1.0) ** 2
    _solve(np.ascontiguousarray(sums), np.ascontiguousarray(queries), ridge, np.empty((r, r)), fits, slopes)
    return fits, slopes


@kernel
def _distances(points: Array, query: Array, counts: Array, out: Array) -> None:
    """Half the squared distance beyond that of the nearest occupied point, shrunk for a query in the tails."""
    radius = 0.0
    for i in range(len(out)):
        out[i] = 0.0
    for a in range(len(query)):
        value, row = query[a], points[a]
        radius += value * value
        for i in range(len(out)):
            out[i] += (row[i] - value) ** 2
    least = np.inf
    for i in range(len(out)):
        if out[i] < least and counts[i] > 0:
            least = out[i]
    shrink = 1 / (2 + radius / max(len(query), 1))
    for i in range(len(out)):
        out[i] = (out[i] - least) * shrink


@kernel
def _gaussian(distances: Array, bandwidth: float, out: Array) -> None:
    """exp(-distance / bandwidth^2), at least exp(-40), as a power of a polynomial: numba cannot vectorise exp."""
    scale = 1 / (128 * bandwidth * bandwidth)
    for i in range(len(out)):
        t = distances[i] * scale
        t = t if t < 40 / 128 else 40 / 128
        t = t if t > 0 else 0.0
        k = 1 - t * (1 - t * (1 / 2 - t * (1 / 6 - t * (1 / 24))))
        for _ in range(7):
            k *= k
        out[i] = k


@kernel
def _all_weights(points: Array, queries: Array, counts: Array, bandwidth: float, out: Array) -> None:
    distances = counts.copy()
    for j in range(len(queries)):
        _distances(points, queries[j], counts, distances)
        _gaussian(distances, bandwidth, out[j])


@kernel
def weighted_sums(
    centres: Array,
    totals: Array,
    terms: Array,
    cell: Array,
    queries: Array,
    first: Array,
    last: Array,
    bandwidths: Array,
    out: Array,
) -> None:
    """Fill `out` (bandwidths x queries x terms) with kernel-weighted sums of the cells' `totals`, which it alters.

    Query j leaves out the rows first[j]:last[j] of `terms`. Queries that leave out the same rows should be adjacent.
    """
    distances, weights = totals[0].copy(), totals[0].copy()
    start, stop = 0, 0
    for j in range(len(queries)):
        if first[j] != start or last[j] != stop:
            for f in range(len(terms)):
                for i in range(start, stop):
                    totals[f, cell[i]] += terms[f, i]
                for i in range(first[j], last[j]):
                    totals[f, cell[i]] -= terms[f, i]
            start, stop = first[j], last[j]
        _distances(centres, queries[j], totals[0], distances)
        for b in range(len(bandwidths)):
            _gaussian(distances, bandwidths[b], weights)
            for f in range(len(totals)):
                row, total = totals[f], 0.0
                for c in range(len(weights)):
                    total += weights[c] * row[c]
                out[b, j, f] = total


@kernel
def _solve(sums: Array, queries: Array, ridge: float, spread: Array, fits: Array, slopes: Array) -> None:
    r, q = slopes.shape[1], slopes.shape[2]
    for j in range(len(sums)):
        own, slope, unit, at = sums[j], slopes[j], 1 / sums[j, 0], 1 + r + q
        for a in range(r):
            mean = own[1 + a] * unit
            for b in range(a + 1):
                spread[a, b] = spread[b, a] = (own[at + b] - mean * own[1 + b]) * unit
            for k in range(q):
                slope[a, k] = (own[at + a + 1 + k] - mean * own[1 + r + k]) * unit
            spread[a, a] += ridge
            at += a + 1 + q
        for a in range(r):  # Gauss-Jordan; the ridge keeps every pivot positive
            for b in range(r):
                if b != a:
                    factor = spread[b, a] / spread[a, a]
                    for c in range(r):
                        spread[b, c] -= factor * spread[a, c]
                    for k in range(q):
                        slope[b, k] -= factor * slope[a, k]
        for k in range(q):
            fits[j, k] = own[1 + r + k] * unit
            for a in range(r):
                slope[a, k] /= spread[a, a]
                fits[j, k] += (queries[j, a] - own[1 + a] * unit) * slope[a, k]
