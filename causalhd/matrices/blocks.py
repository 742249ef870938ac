"""A matrix with a dense block and a sparse one. `passes` says what each method computes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from causalhd.arrays import Array
from causalhd.limits import require_dense
from causalhd.matrices import dense, sparse
from causalhd.matrices.entries import Entries

_RUN = 2**15  # rows whose entries stay in the cache while every column meets them
_CANCELLED = 1e-11  # of a sum of squares; less is left by centring only if the column is constant on those rows


class _Split(NamedTuple):
    """Some columns less their centres, by storage. A sparse one is `unit * entries + shift`."""

    in_dense: Array  # positions among those asked for
    dense: Array  # positions in the block
    centre: Array
    in_sparse: Array
    sparse: Array
    unit: Array
    shift: Array


@dataclass(frozen=True, eq=False)
class Blocks:
    """Column j is `dense[:, slots[j]]`; or, for a slot beyond those, `unit[j]` times sparse entries plus `base[j]`.

    So sparse columns are centred without being filled in. That costs no digits, since they are mostly zeros.
    """

    dense: Array
    entries: Entries
    slots: Array
    unit: Array
    base: Array

    __array_ufunc__ = None  # so that numpy hands `v @ x` over
    ndim = 2

    @classmethod
    def of(cls, dense: Array, entries: Entries, slots: Array) -> "Blocks":
        return cls(dense, entries, slots, np.ones(len(slots)), np.zeros(len(slots)))

    @classmethod
    def like(cls, x: Any) -> "Blocks":
        """An array as blocks with no sparse column, and blocks as they are."""
        none = Entries(np.zeros(1, np.intp), np.empty(0, np.uint32), np.empty(0), len(x))
        return x if isinstance(x, Blocks) else cls.of(x, none, np.arange(x.shape[1]))

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), len(self.slots)

    @property
    def size(self) -> int:
        """The numbers that are stored."""
        return self.dense.size + len(self.entries.values)

    def __matmul__(self, coef: Array) -> Array:
        if coef.ndim == 2:
            return np.array([self @ own for own in coef.T]).reshape(coef.shape[1], len(self)).T
        return self._combine(self._all, coef, 0.0)

    def __rmatmul__(self, vector: Array) -> Array:
        if vector.ndim == 2:
            return np.array([own @ self for own in vector]).reshape(len(vector), len(self.slots))
        return self._dots(self._all, np.ascontiguousarray(vector, dtype=float))

    def __getitem__(self, key: Any) -> Array:
        """Some rows of some columns, as an array. Two lists pick a block, as with `np.ix_`."""
        rows, columns = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = np.arange(len(self))[rows], np.arange(len(self.slots))[columns]
        require_dense(rows.size, columns.size)
        block = self.gather(columns.ravel(), np.zeros(columns.size), rows.ravel(), np.ones(rows.size)).T
        return block[0 if rows.ndim == 0 else slice(None), 0 if columns.ndim == 0 else slice(None)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self[:].astype(dtype or float, copy=False)

    @property
    def T(self) -> Array:
        """Filled in, as by `np.asarray`."""
        return self[:].T

    def uncentred(self, centre: Array, scale: Array) -> Any:
        """`x * scale + centre` as scipy's compressed rows, for the moments that x was standardised by."""
        part = self._all
        held = self.dense[:, part.dense] * scale[part.in_dense] + centre[part.in_dense]
        held[np.abs(held) < 1e-14 * np.abs(centre[part.in_dense])] = 0  # what rounding leaves of a zero
        both = scipy.sparse.hstack(
            [scipy.sparse.csc_array(held), self.entries.as_scipy()[:, part.sparse]], format="csc"
        )
        return both[:, np.argsort(np.append(part.in_dense, part.in_sparse))].tocsr()

    def _split(self, columns: Array, centre: Array) -> _Split:
        slots, width = self.slots[columns], self.dense.shape[1]
        held, others = np.flatnonzero(slots < width), np.flatnonzero(slots >= width)
        unit, shift = self.unit[columns[others]], self.base[columns[others]] - centre[others]
        return _Split(held, slots[held], centre[held], others, slots[others] - width, unit, shift)

    @cached_property
    def _all(self) -> _Split:
        return self._split(np.arange(len(self.slots)), np.zeros(len(self.slots)))

    def combine(self, columns: Array, centre: Array, coef: Array, intercept: float) -> Array:
        return self._combine(self._split(columns, centre), coef, intercept)

    def _combine(self, part: _Split, coef: Array, intercept: float) -> Array:
        own = coef[part.in_sparse]
        out = dense.combine(self.dense, part.dense, part.centre, coef[part.in_dense], intercept + own @ part.shift)
        sparse.add_multiples(self.entries.arrays, part.sparse, own * part.unit, out)
        return out

    def dots(self, columns: Array, centre: Array, vector: Array) -> Array:
        return self._dots(self._split(columns, centre), vector)

    def _dots(self, part: _Split, vector: Array) -> Array:
        out, own = np.empty(len(part.dense) + len(part.sparse)), np.empty(len(part.sparse))
        sparse.dots(self.entries.arrays, part.sparse, vector, own)
        out[part.in_sparse] = part.unit * own + part.shift * vector.sum()
        out[part.in_dense] = dense.dots(self.dense, part.dense, part.centre, vector)
        return out

    def _in_raw_units(self, centre: Array) -> tuple[_Split, Array, Array]:
        """For passes over all columns: each dense slot's centre, and each sparse column's in its entries' units."""
        part, of_dense = self._split(np.arange(len(self.slots)), centre), np.zeros(self.dense.shape[1])
        of_dense[part.dense] = part.centre
        return part, of_dense, -part.shift / np.where(part.unit > 0, part.unit, 1)

    def _power_sums(self, columns: Array, centre: Array, weights: Array) -> Array:
        """Of the deviations of whole sparse columns, zeros included, to the powers 2, 3 and 4."""
        sums = np.empty((4, len(columns)))
        sparse.power_sums(self.entries.arrays, columns, centre, weights, sums)
        of_zeros = (weights.sum() - sums[0]) * centre * centre
        return sums[1:] + np.array([of_zeros, -of_zeros * centre, of_zeros * centre * centre])

    def centred_squares(self, centre: Array, weights: Array) -> Array:
        (part, of_dense, raw), out = self._in_raw_units(centre), np.empty(len(centre))
        out[part.in_dense] = dense.centred_squares(self.dense, of_dense, weights)[part.dense]
        out[part.in_sparse] = part.unit**2 * self._power_sums(part.sparse, raw, weights)[0]
        return out

    def cluster_squares(self, centre: Array, vector: Array, clusters: Array) -> Array:
        (part, of_dense, raw), out = self._in_raw_units(centre), np.empty(len(centre))
        totals, added = np.bincount(clusters, vector), np.empty(len(raw))
        sums = np.array([totals, np.zeros(len(totals))])
        sparse.cluster_squares(self.entries.arrays, part.sparse, raw, vector, clusters, sums, added)
        out[part.in_dense] = dense.cluster_squares(self.dense, of_dense, vector, clusters)[part.dense]
        out[part.in_sparse] = part.unit**2 * (raw**2 * (totals @ totals) + added)
        return out

    def gather(self, columns: Array, centre: Array, rows: Array, root: Array) -> Array:
        part, out = self._split(columns, centre), np.empty((len(columns), len(rows)))
        own = out if len(part.sparse) == len(columns) else np.empty((len(part.sparse), len(rows)))
        if own.size:
            low = int(rows.min())
            sparse.gather(self.entries.arrays, part.sparse, rows, low, np.zeros(rows.max() + 1 - low), own)
            own *= part.unit[:, None]
            own += part.shift[:, None]
            own *= root
        if own is not out:
            out[part.in_sparse], out[part.in_dense] = own, dense.gather(self.dense, part.dense, part.centre, rows, root)
        return out

    def _runs(self, part: _Split) -> Iterator[tuple[slice, Array]]:
        """Runs of rows, each with its dense columns, centred, and then a column of ones."""
        for low in range(0, len(self), _RUN):
            rows = np.arange(low, min(low + _RUN, len(self)))
            block = np.ones((len(rows), len(part.dense) + 1))
            block[:, :-1] = dense.gather(self.dense, part.dense, part.centre, rows, block[:, -1].copy()).T
            yield slice(low, low + len(rows)), block

    def _crossed(self, own: _Split, other: "Blocks", theirs: _Split, weights: Array) -> Array:
        """Weighted products of some of these columns with some of another matrix's."""
        # Sums are of raw entries, and of dense columns followed by a 1, which then centres the entries.
        width, their_width = len(own.dense) + 1, len(theirs.dense) + 1
        both_dense, both_sparse = np.zeros((width, their_width)), np.zeros((len(own.sparse), len(theirs.sparse)))
        own_sparse, their_sparse = np.zeros((len(own.sparse), their_width)), np.zeros((len(theirs.sparse), width))
        is_square = other is self and theirs is own
        for (run, block), (_, their_block) in zip(self._runs(own), other._runs(theirs)):
            low, held = run.start, weights[run]
            both_dense += (block.T * held) @ their_block
            rows = sparse.by_row(other.entries.arrays, theirs.sparse, low, held)
            sparse.add_products(self.entries.arrays, own.sparse, low, held, rows, their_block, both_sparse, own_sparse)
            if not is_square:
                none, unused = (np.zeros_like(rows[0]), *rows[1:]), np.empty((len(theirs.sparse), 0))
                sparse.add_products(other.entries.arrays, theirs.sparse, low, held, none, block, unused, their_sparse)
        their_sparse = own_sparse if is_square else their_sparse
        out = np.empty((len(own.dense) + len(own.sparse), len(theirs.dense) + len(theirs.sparse)))
        with_dense = own.unit[:, None] * own_sparse + np.outer(own.shift, both_dense[-1])
        with_entries = their_sparse.T * theirs.unit
        both_sparse *= own.unit[:, None]
        both_sparse *= theirs.unit
        both_sparse += np.array([own.shift, with_dense[:, -1]]).T @ np.array([with_entries[-1], theirs.shift])
        out[np.ix_(own.in_sparse, theirs.in_sparse)] = both_sparse
        out[np.ix_(own.in_sparse, theirs.in_dense)] = with_dense[:, :-1]
        out[np.ix_(own.in_dense, theirs.in_sparse)] = with_entries[:-1] + np.outer(both_dense[:-1, -1], theirs.shift)
        out[np.ix_(own.in_dense, theirs.in_dense)] = both_dense[:-1, :-1]
        return out

    def products(self, columns: Array, centre: Array, rows: Array, weights: Array, known: int) -> Array:
        on_rows, every = np.zeros(len(self)), self._split(columns, centre)
        on_rows[rows] = weights
        if known:
            return self._crossed(every, self, self._split(columns[known:], centre[known:]), on_rows).T
        total = self._crossed(every, self, every, on_rows)
        constant = every.in_sparse[total.diagonal()[every.in_sparse] <= _CANCELLED * every.shift**2 * weights.sum()]
        total[constant], total[:, constant] = 0, 0
        return total

    def times(self, columns: Array, centre: Array, matrix: Array, rows: Array, out: Array) -> None:
        part = self._split(columns, centre)
        entries = self.entries.as_scipy()[:, part.sparse].tocsr()
        scaled, shift = part.unit[:, None] * matrix[part.in_sparse], part.shift @ matrix[part.in_sparse]
        dense.times(self.dense, part.dense, part.centre, matrix[part.in_dense], rows, out)
        for some in dense.slices(len(rows), matrix.shape[1]):
            out[some] += entries[rows[some]] @ scaled + shift

    def squared_lengths(self, columns: Array, centre: Array, matrix: Array, rows: Array) -> Array:
        part, wanted, out = self._split(columns, centre), np.zeros(len(self)), np.zeros(len(self))
        wanted[rows] = 1
        of_sparse = part.unit[:, None] * matrix[part.in_sparse]
        of_dense = np.vstack([matrix[part.in_dense], part.shift @ matrix[part.in_sparse]])
        among, with_dense, root = of_sparse @ of_sparse.T, of_sparse @ of_dense.T, np.linalg.qr(of_dense.T, "r")
        for run, block in self._runs(part):
            out[run] = ((block @ root.T) ** 2).sum(axis=1)
            entries = sparse.by_row(self.entries.arrays, part.sparse, run.start, wanted[run])
            sparse.add_quadratic_forms(entries, block, among, with_dense, out[run])
        return out[rows]

    def moments(self, columns: Array, centre: Array, matrix: Array, weights: Array, other: Any) -> Array:
        other = Blocks.like(other)
        return matrix.T @ other._crossed(other._all, self, self._split(columns, centre), weights).T

    def standardise(self, weights: Array) -> Array:
        held, moments = self.slots < self.dense.shape[1], np.empty((5, len(self.slots)))
        moments[:, held] = dense.standardise(self.dense, weights)[:, self.slots[held]]
        columns, centre = self.slots[~held] - self.dense.shape[1], np.empty(np.count_nonzero(~held))
        sparse.dots(self.entries.arrays, columns, weights / len(weights), centre)
        two_valued = np.empty(len(columns))
        sparse.are_constant(self.entries.arrays, columns, dense.ALIKE, two_valued)
        with np.errstate(all="ignore"):  # the design refuses what is not finite, by name
            square, cube, fourth = self._power_sums(columns, centre, weights) / len(weights)
            unit = np.where(square > 0, square**-0.5, 0.0)
            moments[:, ~held] = centre, np.sqrt(square), cube * unit**3, fourth * unit**4, two_valued
            self.unit[~held], self.base[~held] = unit, -centre * unit
        vars(self).pop("_all", None)
        return moments

    def nonzeros(self) -> Array:
        return np.append(dense.nonzeros(self.dense), self.entries.counts)[self.slots]

    def rearranged(self, columns: Array, rows: Array) -> "Blocks":
        part, slots = self._split(columns, np.zeros(len(columns))), np.empty(len(columns), np.intp)
        slots[np.append(part.in_dense, part.in_sparse)] = np.arange(len(columns))
        held, entries = dense.rearranged(self.dense, part.dense, rows), self.entries.rearranged(part.sparse, rows)
        return Blocks(held, entries, slots, self.unit[columns], self.base[columns])

    def assembled(self, columns: Array, new: Array) -> "Blocks":
        """The entries are shared."""
        old, width = np.minimum(columns, len(self.slots) - 1), self.dense.shape[1]
        is_new = columns >= len(self.slots)
        held = is_new | (self.slots[old] < width)
        sources = np.where(is_new, columns - len(self.slots) + width, self.slots[old])[held]
        slots = np.where(held, held.cumsum() - 1, self.slots[old] - width + len(sources))
        block = dense.assembled(self.dense, sources, new)
        return replace(self, dense=block, slots=slots, unit=self.unit[old], base=self.base[old])
