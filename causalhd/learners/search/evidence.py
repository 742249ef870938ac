"""How far a term's t^2 overstates its evidence, where noise is uneven or clustered."""

from collections.abc import Sequence

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.learners.search.columns import Columns
from causalhd.learners.search.terms import Term


@kernel
def _add_scores(
    terms: Array,
    residual: Array,
    weights: Array,
    closes: Array,
    removed: Array,
    slopes: Array,
    sums: Array,
    clustered: bool,
) -> None:
    """Add each term's squared scores: by row without the term, by cluster with it, and of cluster means without it.

    A cluster's rows are adjacent, and `closes` is 1 at its last. The last four sums are of the cluster still open.
    """
    for j in range(len(terms)):
        z, by_row, by_cluster, of_means = terms[j], 0.0, 0.0, 0.0
        score, term_total, residual_total, weight = sums[3, j], sums[4, j], sums[5, j], sums[6, j]
        for i in range(len(z)):
            by_row += (weights[i] * z[i] * (residual[i] + removed[j] * z[i])) ** 2
        for i in range(len(z) if clustered else 0):
            without = residual[i] + removed[j] * z[i]
            score += weights[i] * z[i] * (without - slopes[j] * z[i])
            term_total += weights[i] * z[i]
            residual_total += weights[i] * without
            weight += weights[i]
            if closes[i]:
                by_cluster += score * score
                of_means += (term_total * residual_total / weight) ** 2
                score = term_total = residual_total = weight = 0.0
        for i in range(0 if clustered else len(z)):
            by_cluster += (weights[i] * z[i] * (residual[i] + (removed[j] - slopes[j]) * z[i])) ** 2
        sums[0, j], sums[1, j], sums[2, j] = sums[0, j] + by_row, sums[1, j] + by_cluster, sums[2, j] + of_means
        sums[3, j], sums[4, j], sums[5, j], sums[6, j] = score, term_total, residual_total, weight


def overstatement(
    columns: Columns,
    terms: Sequence[Term],
    moments: tuple[Array, Array],
    fitted: int,
    residual: Array,
    weights: Array,
    known_scale: bool,
) -> Array:
    """At least 1 for each term. The `fitted` ones come first, and `moments` are of them all and the response.

    Each is judged on what the fitted terms leave of it. Rows are judged on the residual without the term,
    so that singling out a few wild rows never pays. Clusters are judged on the residual with it, since
    otherwise no t^2 could exceed their number; but what a term says of the clusters' means is judged without it.
    """
    sample, (means, covariance) = columns.sample, moments
    inner, rows = covariance[:fitted, :fitted], sample.rows
    unit = 1 / np.sqrt(np.maximum(inner.diagonal(), 1e-14))
    inverse = np.linalg.inv(inner * np.outer(unit, unit) + 1e-9 * np.eye(fitted)) * np.outer(unit, unit)
    slopes = inverse @ covariance[:fitted]
    # Each term's residual is a combination of itself and the fitted terms.
    mix = np.hstack([inverse / inverse.diagonal() - np.eye(fitted), -slopes[:, fitted:-1]])
    removed = np.append(slopes[:, -1], np.zeros(len(terms) - fitted))
    variance = covariance.diagonal()[:-1] + (mix * (2 * covariance[:fitted, :-1] + inner @ mix)).sum(axis=0)
    variance = np.maximum(variance, 1e-14)
    pull = columns.totals(terms, weights * residual) - means[:-1] * (weights @ residual)
    slope = (pull + pull[:fitted] @ mix) / variance + removed
    closes, sums = np.ones(sample.n, dtype=bool), np.zeros((7, len(terms)))
    if sample.clusters is not None:
        rows = rows[np.argsort(sample.clusters[rows], kind="stable")]
        closes[:-1] = np.diff(sample.clusters[rows]) != 0
    for part, block in columns.blocks(terms, rows):
        block -= means[:-1, None]
        block += mix.T @ block[:fitted]
        _add_scores(
            block,
            residual[rows[part]],
            weights[rows[part]],
            closes[part],
            removed,
            slope,
            sums,
            sample.clusters is not None,
        )
    without = weights @ residual**2 + removed**2 * variance
    fitted_noise = np.maximum(without - slope**2 * variance, 1e-12 * without)
    noise = 1.0 if known_scale else np.array([without, fitted_noise, without])
    return (sample.n * sums[:3] / np.maximum(variance * noise, 1e-300)).max(axis=0, initial=1)
