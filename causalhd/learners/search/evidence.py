"""How far a term's t^2 overstates its evidence, where noise is uneven or clustered."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.learners.search.columns import Columns
from causalhd.learners.search.terms import Term


class Working(NamedTuple):
    """The least-squares problem at the current fit."""

    response: Array
    residual: Array
    weights: Array
    known_scale: bool  # the noise has variance 1, as in a logit


@kernel
def _add_scores(
    terms: Array, slopes: Array, residual: Array, noise: Array, weights: Array, closes: Array, sums: Array
) -> None:
    """Add each term's squared scores: of `noise` by cluster; then, without the term, by row and of cluster means.

    A cluster's rows are adjacent, and `closes` is true at its last. The last four sums are of the cluster still open.
    """
    for j in range(len(terms)):
        z, of_noise, by_row, of_means = terms[j], 0.0, 0.0, 0.0
        score, term_total, residual_total, weight = sums[3, j], sums[4, j], sums[5, j], sums[6, j]
        for i in range(len(z)):
            by_row += (weights[i] * z[i] * (residual[i] + slopes[j] * z[i])) ** 2
            of_noise += 0.0 if len(closes) else (weights[i] * z[i] * noise[i]) ** 2
        for i in range(len(closes)):
            score += weights[i] * z[i] * noise[i]
            term_total += weights[i] * z[i]
            residual_total += weights[i] * (residual[i] + slopes[j] * z[i])
            weight += weights[i]
            if closes[i]:
                of_noise += score * score
                of_means += (term_total * residual_total / weight) ** 2
                score = term_total = residual_total = weight = 0.0
        sums[0, j], sums[1, j], sums[2, j] = sums[0, j] + of_noise, sums[1, j] + by_row, sums[2, j] + of_means
        sums[3, j], sums[4, j], sums[5, j], sums[6, j] = score, term_total, residual_total, weight


def overstatement(
    columns: Columns,
    terms: Sequence[Term],
    moments: tuple[Array, Array],
    fitted: int,
    working: Working,
    noise: Array,
    most_per_row: float,
) -> Array:
    """At least 1 for each term. The `fitted` ones come first, and `moments` are of them all and the response.

    Each is judged on what the fitted terms leave of it, by the larger of two ratios of a sandwich to the plain
    variance. One takes `noise`, the residual of a richer fit, so that signal not yet fitted is not taken for uneven
    noise. But a rich fit also swallows wild rows and the shocks of clusters, so the other takes the residual without
    the term. It holds t^2 to `most_per_row` for each row that the term rests on, and to 1 for each cluster's mean.
    """
    sample, residual, weights = columns.sample, working.residual, working.weights
    means, covariance = moments
    inner, rows = covariance[:fitted, :fitted], sample.rows
    unit = 1 / np.sqrt(np.maximum(inner.diagonal(), 1e-14))
    inverse = np.linalg.inv(inner * np.outer(unit, unit) + 1e-9 * np.eye(fitted)) * np.outer(unit, unit)
    on_fitted = inverse @ covariance[:fitted]
    # Each term's residual is a combination of itself and the fitted terms.
    mix = np.hstack([inverse / inverse.diagonal() - np.eye(fitted), -on_fitted[:, fitted:-1]])
    slopes = np.append(on_fitted[:, -1], np.zeros(len(terms) - fitted))
    variance = covariance.diagonal()[:-1] + (mix * (2 * covariance[:fitted, :-1] + inner @ mix)).sum(axis=0)
    variance = np.maximum(variance, 1e-14)
    closes, sums = np.empty(0, dtype=bool), np.zeros((7, len(terms)))
    if sample.clusters is not None:
        rows = rows[np.argsort(sample.clusters[rows], kind="stable")]
        closes = np.append(np.diff(sample.clusters[rows]) != 0, True)
    for part, block in columns.blocks(terms, rows):
        block -= means[:-1, None]
        block += mix.T @ block[:fitted]
        _add_scores(block, slopes, residual[rows[part]], noise[rows[part]], weights[rows[part]], closes[part], sums)
    of_noise, by_row, of_means = sample.n * sums[:3] / variance
    without = np.maximum(by_row / most_per_row, of_means - by_row * (1 - 1 / most_per_row))
    if not working.known_scale:
        of_noise /= max(weights @ noise**2, 1e-24)
        without /= np.maximum(weights @ residual**2 + slopes**2 * variance, 1e-24)
    return np.maximum(np.maximum(of_noise, without), 1)
