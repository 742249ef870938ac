"""The terms most likely to improve a fit, found from histograms of its residual."""

from collections.abc import Iterator, Sequence

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.learners.search.columns import Columns
from causalhd.learners.search.terms import HINGE, LINE, MOST_FACTORS, STEP, Factor, Term, product
from causalhd.matrices import passes

_LEAST_STEP, _LEAST_HINGE = 0.001, 0.05  # of the parent's weight, on each side of a knot
_PAIRED_COLUMNS = 300  # the cost of trying every pair grows as the square of this
_HISTOGRAM_CELLS = 2**22  # held at a time


@kernel
def _fill(starts: Array, cells: Array, parent: Array, score: Array, weights: Array, histogram: Array) -> None:
    """Add r P and w P^2 by cell, paired as complex numbers for one addition. The last cell gets the totals."""
    total = 0j
    for i in range(len(parent)):
        if parent[i] != 0:
            both = complex(score[i] * parent[i], weights[i] * parent[i] * parent[i])
            total += both
            for k in range(starts[i], starts[i + 1]):
                histogram[cells[k]] += both
    histogram[-1] += total


@kernel
def _gains(histogram: Array, first: Array, commonest: Array, centres: Array, gains: Array, knots: Array) -> None:
    """For each column: the gain of its line, of its best step, and of its best hinge given the line."""
    score, weight = histogram[-1, 0], histogram[-1, 1]
    for j in range(len(commonest) if weight > 0 else 0):
        cells, bins = histogram[first[j] : first[j + 1]], first[j + 1] - first[j]
        rest_score, rest_weight, mean = score, weight, 0.0
        for b in range(bins):
            rest_score -= cells[b, 0]
            rest_weight -= cells[b, 1]
        cells[commonest[j], 0], cells[commonest[j], 1] = rest_score, rest_weight
        for b in range(bins):
            cells[b, 0] -= cells[b, 1] * score / weight
            mean += cells[b, 1] * centres[j, b] / weight
        spread = slope = 0.0
        for b in range(bins):
            spread += cells[b, 1] * (centres[j, b] - mean) ** 2
            slope += cells[b, 0] * (centres[j, b] - mean)
        has_line = bins > 2 and spread > 1e-8 * weight
        if has_line:
            gains[j, LINE] = slope * slope / spread
        r = rx = w = wx = wxx = 0.0  # over the bins above the knot
        for b in range(bins - 1, 0, -1):
            x, knot = centres[j, b] - mean, centres[j, b - 1] - mean
            r, rx = r + cells[b, 0], rx + cells[b, 0] * x
            w, wx, wxx = w + cells[b, 1], wx + cells[b, 1] * x, wxx + cells[b, 1] * x * x
            smaller = min(w, weight - w) / weight
            gain = r * r * weight / (w * (weight - w)) if smaller > _LEAST_STEP * (1 + 1e-6) else 0.0
            if gain > gains[j, STEP] * (1 + 1e-6):
                gains[j, STEP], knots[j, STEP] = gain, b - 1
            if has_line and b > 1 and smaller > _LEAST_HINGE * (1 + 1e-6):
                total, square, along = wx - knot * w, wxx - 2 * knot * wx + knot * knot * w, wxx - knot * wx
                left = square - total * total / weight - along * along / spread
                gain = (rx - knot * r - along * slope / spread) ** 2 / left if left > 1e-8 * square else 0.0
                if gain > gains[j, HINGE] * (1 + 1e-6):
                    gains[j, HINGE], knots[j, HINGE] = gain, b - 1


def parents_of(terms: Sequence[Term]) -> list[Term]:
    """1, each term, each factor, and each term less one factor or with one factor turned round."""
    parents: list[Term] = [()]
    for term in terms:
        parents.append(term)
        for k, factor in enumerate(term):
            rest = term[:k] + term[k + 1 :]
            parents += [(factor,), rest, product((*rest, factor.turned()))]
    return [parent for parent in dict.fromkeys(parents) if len(parent) < MOST_FACTORS]


def best_of(gains: Array, count: int) -> Array:
    """Flat positions of the largest positive gains. Rounding keeps ties in their order."""
    flat = gains.ravel()
    top = np.flatnonzero(flat >= max(np.partition(flat, -count)[-count] * 0.999 if count < len(flat) else 0, 1e-300))
    return top[np.argsort(-np.round(np.log(flat[top]), 5), kind="stable")[:count]]


def candidates(
    columns: Columns, parents: Sequence[Term], residual: Array, weights: Array, count: int, *, arms: bool
) -> list[Term]:
    """The `count` best products of a parent and one more factor, with the terms that should come with them."""
    rows, first, usable = columns.sample.rows, columns.first_cells, columns.count if arms else columns.first_arm
    score, weights = (weights * residual)[rows], weights[rows]
    gains, knots = np.zeros((len(parents), usable, 3)), np.zeros((len(parents), usable, 3), dtype=np.intp)
    for batch in np.array_split(np.arange(len(parents)), 1 + len(parents) * first[-1] // _HISTOGRAM_CELLS):
        histograms = np.zeros((len(batch), first[-1] + 1, 2))
        for part in passes.slices(len(rows), columns.count // 4):
            starts, cells = columns.cells(part)
            block = np.hstack([block for _, block in columns.gross.blocks([parents[k] for k in batch], rows[part])])
            for parent, histogram in zip(block, histograms):
                _fill(starts, cells, parent, score[part], weights[part], histogram.ravel().view(complex))
        for k, histogram in zip(batch, histograms):
            _gains(histogram, first, columns.commonest[:usable], columns.centres, gains[k], knots[k])
    gains[:, columns.unsearched] = 0
    found: list[Term] = []
    for k, j, kind in zip(*(index.tolist() for index in np.unravel_index(best_of(gains, count), gains.shape))):
        knot = (columns.cuts if kind == STEP else columns.centres)[j, knots[k, j, kind]]
        found += _family(parents[k], Factor(j, kind, 0.0 if kind == LINE else float(knot)))
    return found


def _family(parent: Term, factor: Factor) -> Iterator[Term]:
    line = Factor(factor.column)
    yield product((*parent, factor))
    if parent or factor.kind == HINGE:
        yield product((*parent, factor.turned()))
    if parent:
        yield parent
    if factor.kind == HINGE:
        yield product((*parent, line))
    if factor.kind == HINGE and not parent:
        yield line, line


def pairs(columns: Columns, residual: Array, weights: Array, count: int) -> list[Term]:
    """The best products of two columns, which can matter where neither column does alone."""
    sample, score = columns.sample, weights * residual
    varying = np.setdiff1d(np.flatnonzero(sample.sd > 0), columns.unsearched)
    if len(varying) > _PAIRED_COLUMNS:  # where the residual is more variable, a column may be in a product
        hint = passes.centred_squares(sample.x, sample.mean, score * residual)[varying] / sample.sd[varying] ** 2
        varying = np.sort(varying[np.argsort(-hint, kind="stable")[:_PAIRED_COLUMNS]])
    centre, rows = sample.mean[varying], sample.rows
    positive, negative = (passes.products(sample.x, varying, centre, rows, (s * score[rows]).clip(0)) for s in (1, -1))
    gains = np.triu(((positive - negative) / np.outer(sample.sd[varying], sample.sd[varying])) ** 2, 1)
    found: list[Term] = []
    for a, b in zip(*np.unravel_index(best_of(gains, count), gains.shape)):
        one, other = columns.plain(int(varying[a])), columns.plain(int(varying[b]))
        found += [(one, other), (one,), (other,)]
    return found
