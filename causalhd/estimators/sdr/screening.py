"""Which of many controls enter the indices, by slope or by curvature."""

import numpy as np
from scipy.special import chdtri, ndtri

from causalhd.arrays import Array
from causalhd.estimators.sdr.reduced_rank import inverse_sd, sparse_reduced_rank
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.solvers.penalty import lengths
from causalhd.solvers.sample import Sample

_RULE = PlugIn(c=1, gamma=0.5, max_rounds=4)  # liberal: a spare column costs little, and a missing one is bias
_LEADS = 10  # columns by slope, and as many by curvature; each adds a response to the reduced-rank fit
# Pairs grow as the square of the columns, so beyond the first count only a shortlist is paired.
_ALL_PAIRS, _SHORTLIST = 2000, 500
_BLOCK = 1024  # rows or columns that are read at a time, to bound memory


def relevance(sample: Sample, response: Array, kept: Array) -> Array:
    """A score for each column, zero for those that the response does not seem to depend on.

    Under an index model with normal controls, regressing the response on them, and its residual times a
    column on them, gives slopes in the span of the directions (Stein's identity; Li 1992).
    """
    n, p, unit = sample.n, sample.p, inverse_sd(sample)
    fit, scores = plug_in_lasso(sample, response, _RULE, kept=kept), np.zeros(p)
    residual = response - fit.fitted
    noise = sample.spread(residual)
    if noise <= 1e-8 * sample.spread(response) or noise == 0:
        scores[fit.selected] = np.inf
        return scores
    # Shrunk like the reduced-rank scores, so that the two compete fairly if columns must be cut.
    slopes = np.abs(fit.coef) * sample.sd[fit.selected] / noise
    scores[fit.selected] = np.maximum(slopes - _RULE.level(n, p), slopes / 100)

    bends = _curvatures(sample, residual / noise, fit.selected)
    leads = np.union1d(largest(bends + ndtri(0.5 / (p * (p + 1))) / np.sqrt(n), _LEADS), largest(scores, _LEADS))
    hessian = residual[:, None] * (sample.x[:, leads] - sample.mean[leads]) * unit[leads]
    responses = [response / noise, *(column / (sample.spread(column) + 1e-9 * noise) for column in hessian.T)]
    rank = min(3, len(responses), p)
    coef = sparse_reduced_rank(sample, np.column_stack(responses), rank, np.sqrt(chdtri(rank, 0.5 / p) / n))
    return np.maximum(scores, lengths(coef))


def largest(scores: Array, most: int) -> Array:
    """The positions of at most `most` of the positive scores."""
    best = np.argsort(-scores, kind="stable")[:most]
    return np.sort(best[scores[best] > 0])


def _curvatures(sample: Sample, residual: Array, selected: Array) -> Array:
    """For each column, the residual's largest correlation with its product with any column."""
    every = leads = np.arange(sample.p)
    if sample.p > _ALL_PAIRS:
        squares = np.concatenate([_square_correlations(sample, residual, part) for part in _blocks(every)])
        leads = np.union1d(selected, largest(squares, _SHORTLIST))
    bends = np.zeros(sample.p)
    for partners in _blocks(every):
        moments = np.zeros((3, len(leads), len(partners)))
        for rows in _blocks(sample.rows):
            one = _standardised(sample, rows, leads)
            other = one if sample.p <= _BLOCK else _standardised(sample, rows, partners)
            moments[0] += (one.T * residual[rows]) @ other
            moments[1] += one.T @ other
            squared = one**2
            moments[2] += squared.T @ (squared if other is one else other**2)
        found = _correlation(*moments / sample.n)
        bends[leads] = np.maximum(bends[leads], found.max(axis=1))
        bends[partners] = np.maximum(bends[partners], found.max(axis=0))
    return bends


def _square_correlations(sample: Sample, residual: Array, columns: Array) -> Array:
    squares = _standardised(sample, sample.rows, columns) ** 2
    return _correlation(residual[sample.rows] @ squares / sample.n, squares.mean(axis=0), (squares**2).mean(axis=0))


def _correlation(covariance: Array, mean: Array, mean_square: Array) -> Array:
    """Zero for a product that is constant, as the square of a balanced dummy is."""
    variance = mean_square - mean**2
    return np.abs(covariance) * (variance > 1e-8) / np.sqrt(np.maximum(variance, 1e-8))


def _standardised(sample: Sample, rows: Array, columns: Array) -> Array:
    return (sample.x[np.ix_(rows, columns)] - sample.mean[columns]) * inverse_sd(sample)[columns]


def _blocks(positions: Array) -> list[Array]:
    return np.split(positions, range(_BLOCK, len(positions), _BLOCK))
