"""How far a term's t^2 overstates its evidence, where noise is uneven or clustered."""

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.solvers.sample import Sample


@kernel
def _robust(
    terms: Array, residual: Array, weights: Array, removed: Array, clusters: Array, sums: Array, out: Array
) -> None:
    """Each term's variance and slope, then its score's variance: by row without the term, by cluster with it."""
    for j in range(len(terms)):
        z, variance, slope, without, fitted = terms[j], 0.0, 0.0, 0.0, 0.0
        for i in range(len(z)):
            score = weights[i] * z[i] * (residual[i] + removed[j] * z[i])
            variance += weights[i] * z[i] * z[i]
            slope += score
            without += score * score
        slope /= max(variance, 1e-300)
        for i in range(len(z)):
            sums[clusters[i]] += weights[i] * z[i] * (residual[i] + (removed[j] - slope) * z[i])
        for g in range(len(sums)):
            fitted += sums[g] * sums[g]
            sums[g] = 0.0
        out[0, j], out[1, j], out[2, j], out[3, j] = variance, slope, without, fitted


def overstatement(
    sample: Sample, matrix: Array, covariance: Array, fitted: int, residual: Array, weights: Array, known_scale: bool
) -> Array:
    """At least 1 for each term. `matrix` holds them centred, the `fitted` ones first and the response last.

    Each is judged on what the fitted terms leave of it, and `matrix` is overwritten with that. Rows are
    judged on the residual without the term, so that singling out a few wild rows never pays. Clusters are
    judged on the residual with it, since otherwise no t^2 could exceed their number.
    """
    terms, inner = matrix[:, :-1], covariance[:fitted, :fitted]
    unit = 1 / np.sqrt(np.maximum(inner.diagonal(), 1e-14))
    inverse = np.linalg.inv(inner * np.outer(unit, unit) + 1e-9 * np.eye(fitted)) * np.outer(unit, unit)
    slopes = inverse @ covariance[:fitted]
    terms[:, fitted:] -= (slopes[:, fitted:-1].T @ terms[:, :fitted].T).T
    terms[:, :fitted] = terms[:, :fitted] @ (inverse / inverse.diagonal())

    removed, out = np.append(slopes[:, -1], np.zeros(terms.shape[1] - fitted)), np.empty((4, terms.shape[1]))
    clusters = np.arange(len(terms)) if sample.clusters is None else sample.clusters
    _robust(terms.T, residual, weights, removed, clusters.view(np.uintp), np.zeros(clusters.max() + 1), out)
    variance, slope, robust = out[0], out[1], out[2:]
    without = weights @ residual**2 + removed**2 * variance
    noise = 1.0 if known_scale else np.array([without, np.maximum(without - slope**2 * variance, 1e-12 * without)])
    return (sample.n * robust / np.maximum(variance * noise, 1e-300)).max(axis=0, initial=1)
