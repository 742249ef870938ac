"""The columns that terms are made from. Terms are computed a block of rows at a time, and never kept."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalhd.arrays import Array
from causalhd.forest.binning import BINS, Bins
from causalhd.learners.search.terms import STEP, Factor, Term, evaluate
from causalhd.limits import require_memory
from causalhd.matrices import passes
from causalhd.reuse import reused
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample

LINEAR_INSTEAD = "Use method='double_selection', and write the terms that you need."


class _Binned(NamedTuple):
    """One column, on the sample's rows."""

    sign: float
    limits: Array  # its range, to which other rows are held
    binary: bool
    cuts: Array
    centres: Array
    codes: Array
    commonest: int  # of its bins


def _binned(values: Array, *, signed: bool) -> _Binned:
    centred = values - values.mean()
    sign = -1.0 if signed and (centred * centred) @ centred < -1e-9 * len(values) else 1.0
    values = sign * values
    ordered = np.sort(values)
    bins = Bins.of(ordered[:, None])
    binary, codes = bins.counts[0] <= 2, bins.codes(values[:, None])[:, 0]
    limits, sizes = ordered[[0, -1]], np.bincount(codes, minlength=BINS)
    centres = np.bincount(codes, values, BINS) / np.maximum(sizes, 1)
    return _Binned(sign, limits, binary, bins.cuts[0], centres, codes, int(sizes.argmax()))


@reused
def _binned_controls(sample: Sample) -> list[_Binned]:
    return [_binned(column[sample.rows], signed=True) for column in sample.x.T]


class Columns:
    """The sample's columns, then some derived ones, then the assignment's, such as 0/1 indicators of arms.

    All but the last are signed to be skewed to the right, so that no answer depends on a column's sign.
    """

    unsearched: Array = np.empty(0, np.intp)  # columns that enter no term
    price_factor = 1.0  # by which every t^2 is too large

    def __init__(self, sample: Sample, derived: Sequence[Array] = (), assigned: Sequence[Array] = ()) -> None:
        self.sample, self.p, self.first_arm = sample, sample.p, sample.p + len(derived)
        added = [*(sample.centred(column) / sample.spread(column) for column in derived), *assigned]
        self.added, self.count = np.reshape(added, (len(added), len(sample.x))).T, sample.p + len(added)
        binned = [*_binned_controls(sample)]
        binned += [_binned(column[sample.rows], signed=j < self.first_arm) for j, column in enumerate(added, self.p)]
        self.signs, self._limits, self.binary, self.cuts, self.centres, self.codes, self.commonest = map(
            np.array, zip(*binned)
        )

    @property
    def gross(self) -> "Columns":
        """Those whose terms have had nothing taken out."""
        return self

    def at(self, x: Array, added: Array) -> "Columns":
        """For evaluating terms on other rows. Terms without arm factors need only the derived columns of `added`."""
        other = copy.copy(self)
        other.sample, other.added = Sample(x), np.asfortranarray(added)
        return other

    @cached_property
    def first_cells(self) -> Array:
        """Where each column's bins start in a histogram of them all, and the end."""
        return np.concatenate([[0], np.cumsum(np.isfinite(self.cuts).sum(axis=1) + 1)])

    def cells(self, rows: slice) -> tuple[Array, Array]:
        """For some of the sample's rows: where each one's cells start, and the cells.

        A row has a cell for each column that is not in its commonest bin, so most dummies cost nothing.
        """
        by_row = self.codes[:, rows].T
        listed = by_row != self.commonest.astype(np.uint8)
        cells = (by_row + self.first_cells[:-1].astype(np.uint32))[listed]
        return np.concatenate([[0], np.cumsum(listed.sum(axis=1))]).astype(np.uintp), cells

    def column(self, j: int) -> Array:
        return self.signs[j] * (self.sample.x[:, j] if j < self.p else self.added[:, j - self.p])

    def plain(self, j: int) -> Factor:
        """The column itself; a two-valued one as a step, so that it can be turned."""
        return Factor(j, STEP, float(self.cuts[j, 0])) if self.binary[j] else Factor(j)

    def blocks(self, terms: Sequence[Term], rows: Array | None = None) -> Iterator[tuple[slice, Array]]:
        """Runs of positions in `rows`, by default all rows, each with its block of terms x rows."""
        rows = np.arange(len(self.sample.x)) if rows is None else rows
        factors = np.array([field for term in terms for factor in term for field in factor], float).reshape(-1, 4)
        used, factors[:, 0] = np.unique(factors[:, 0].astype(np.intp), return_inverse=True)
        ends, limits = np.cumsum([0, *map(len, terms)])[1:], self._limits[used]
        sources = (self.sample.x, used[used < self.p]), (self.added, used[used >= self.p] - self.p)
        for part in passes.slices(len(rows), len(terms) // 4):
            values = np.vstack([passes.gather(x, own, rows[part]) for x, own in sources])
            values *= self.signs[used, None]
            block = np.empty((len(terms), part.stop - part.start))
            evaluate(values.clip(limits[:, :1], limits[:, 1:], out=values), factors, ends, block)
            yield part, block

    def matrix(self, terms: Sequence[Term]) -> Array:
        """A column for each term, on every row."""
        out = np.empty((len(self.sample.x), len(terms)), order="F")
        for rows, block in self.blocks(terms):
            out[rows] = block.T
        return out

    def combine(self, terms: Sequence[Term], coef: Array) -> Array:
        """`matrix(terms) @ coef`."""
        return np.concatenate([block.T @ coef for _, block in self.blocks(terms)])

    def totals(self, terms: Sequence[Term], weights: Array) -> Array:
        """`weights.T @ matrix(terms)`."""
        return sum(weights[rows].T @ block.T for rows, block in self.blocks(terms))

    def covariance(self, terms: Sequence[Term], weights: Array, *extra: Array) -> tuple[Array, Array]:
        """The weighted means of the terms and then of any `extra` columns, and their centred sums of products."""
        rows, count, origin = self.sample.rows, len(terms) + len(extra), None
        sums, products = np.zeros(count), np.zeros((count, count))
        for part, block in self.blocks([*terms, *[()] * len(extra)], rows):
            for row, values in zip(block[len(terms) :], extra):
                row[:] = values[rows[part]]
            own = weights[rows[part]]
            origin = block @ own / own.sum() if origin is None else origin  # near the means, to keep precision
            block -= origin[:, None]
            sums += block @ own
            block *= np.sqrt(own)
            products += block @ block.T
        return origin + sums / weights.sum(), products - np.outer(sums, sums) / weights.sum()

    def score_products(self, terms: Sequence[Term], means: Array, scores: Array) -> Array:
        """The meat of a sandwich: the products of the centred terms times `scores`, summed first within clusters."""
        rows, clusters = self.sample.rows, self.sample.clusters
        units = rows if clusters is None else clusters[rows]
        order, products = np.argsort(units, kind="stable"), np.zeros((len(terms), len(terms)))
        rows, opens, unclosed = rows[order], np.diff(units[order], prepend=-1) != 0, np.zeros((len(terms), 1))
        for part, block in self.blocks(terms, rows):
            block = np.hstack([unclosed, (block - means[:, None]) * scores[rows[part]]])
            totals = np.add.reduceat(block, np.flatnonzero(np.append(True, opens[part])), axis=1)
            products += totals[:, :-1] @ totals[:, :-1].T
            unclosed = totals[:, -1:]
        return products + unclosed @ unclosed.T

    def projection(self, terms: Sequence[Term]) -> Projection:
        return Projection(self.matrix(terms), self.sample.shares)

    def without_arms(self, terms: Iterable[Term]) -> list[Term]:
        return [tuple(factor for factor in term if factor.column < self.first_arm) for term in terms]

    def applies_in(self, terms: Sequence[Term], arm: int) -> Array:
        """Whether each term's arm factors are all 1 for a row whose indicator number `arm` alone is on."""
        own = self.first_arm + arm if arm >= 0 else None
        tests = ([(f.column == own) != f.down for f in term if f.column >= self.first_arm] for term in terms)
        return np.array([all(test) for test in tests], dtype=bool)


class WithinColumns(Columns):
    """Each term is formed from the columns as they stood, and then `remove` takes fixed effects out of it.

    That needs every row at once, so the terms of the latest pool are kept.
    """

    def __init__(
        self, sample: Sample, assigned: Sequence[Array], remove: Callable[[Array], Array], price_factor: float
    ) -> None:
        self._gross = Columns(sample, (), assigned)
        vars(self).update(vars(self._gross))
        self._remove, self.price_factor, self._within = remove, price_factor, dict[Term, Array]()

    @property
    def gross(self) -> Columns:
        return self._gross

    def blocks(self, terms: Sequence[Term], rows: Array | None = None) -> Iterator[tuple[slice, Array]]:
        rows = np.arange(len(self.sample.x)) if rows is None else rows
        if new := [term for term in dict.fromkeys(terms) if term not in self._within]:
            if len(new) > len(terms) / 2:  # another pool
                self._within = {term: self._within[term] for term in terms if term in self._within}
            require_memory(8 * len(rows) * (len(self._within) + len(new)), "The terms that auto tries", LINEAR_INSTEAD)
            self._within |= {term: self._remove(self._gross.matrix([term])[:, 0]) for term in new}
        held = [self._within[term] for term in terms]
        for part in passes.slices(len(rows), len(terms) // 4):
            yield part, np.array([values[rows[part]] for values in held]).reshape(len(terms), part.stop - part.start)


class TermSample(Sample):
    """Standardised terms, with as much of a `Sample` as the top-up needs. Only wide data form `x`."""

    def __init__(self, columns: Columns, terms: Sequence[Term]) -> None:
        whole, self._columns, self._terms = columns.sample, columns, terms
        self.rows, self.shares, self.n, self.p = whole.rows, whole.shares, whole.n, len(terms)
        self.centre = columns.totals(terms, self.shares)
        squares = sum((block - self.centre[:, None]) ** 2 @ self.shares[rows] for rows, block in columns.blocks(terms))
        varies = squares > (1e-14 * self.centre) ** 2
        self.unit = varies / np.sqrt(np.where(varies, squares, 1))
        self.mean, self.sd = np.zeros(self.p), 1.0 * varies

    @cached_property
    def x(self) -> Array:  # type: ignore[override]
        x = self._columns.matrix(self._terms)
        x -= self.centre
        x *= self.unit
        return x

    @cached_property
    def _covariance(self) -> Array:
        return self._columns.covariance(self._terms, self.shares)[1] * np.outer(self.unit, self.unit)

    def whole_covariance(self) -> Array:
        return self._covariance

    def moments(self, fit: Projection) -> Array:
        total = np.zeros((fit.rank, self.p))
        for rows, block in self._columns.blocks(self._terms):
            total += (fit.basis_at(np.arange(rows.start, rows.stop)).T * fit.shares[rows]) @ block.T
        total[0] -= self.centre
        return total * self.unit

    def combine(self, coef: Array) -> Array:
        used, scaled = coef.nonzero()[0], coef * self.unit
        return self._columns.combine([self._terms[j] for j in used], scaled[used]) - self.centre @ scaled
