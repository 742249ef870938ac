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

    in_dense: Array  # where the dense columns come among those asked for
    dense: Array  # their positions in the dense block
    centre: Array  # of the dense columns
    in_sparse: Array  # where the sparse columns come among those asked for
    sparse: Array  # their positions among the entries' columns
    unit: Array
    shift: Array

    @property
    def width(self) -> int:
        return len(self.dense) + len(self.sparse)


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
        if isinstance(x, Blocks):
            return x
        no_entries = Entries(np.zeros(1, np.intp), np.empty(0, np.uint32), np.empty(0), len(x))
        return cls.of(x, no_entries, np.arange(x.shape[1]))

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
            return np.array([self @ column for column in coef.T]).reshape(coef.shape[1], len(self)).T
        return self._combine(self._all, coef, 0.0)

    def __rmatmul__(self, vector: Array) -> Array:
        if vector.ndim == 2:
            return np.array([row @ self for row in vector]).reshape(len(vector), len(self.slots))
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
        in_dense, in_sparse = np.flatnonzero(slots < width), np.flatnonzero(slots >= width)
        unit, shift = self.unit[columns[in_sparse]], self.base[columns[in_sparse]] - centre[in_sparse]
        return _Split(in_dense, slots[in_dense], centre[in_dense], in_sparse, slots[in_sparse] - width, unit, shift)

    @cached_property
    def _all(self) -> _Split:
        return self._split(np.arange(len(self.slots)), np.zeros(len(self.slots)))

    def combine(self, columns: Array, centre: Array, coef: Array, intercept: float) -> Array:
        return self._combine(self._split(columns, centre), coef, intercept)

    def _combine(self, part: _Split, coef: Array, intercept: float) -> Array:
        of_sparse = coef[part.in_sparse]
        constant = intercept + of_sparse @ part.shift
        out = dense.combine(self.dense, part.dense, part.centre, coef[part.in_dense], constant)
        sparse.add_multiples(self.entries.arrays, part.sparse, of_sparse * part.unit, out)
        return out

    def dots(self, columns: Array, centre: Array, vector: Array) -> Array:
        return self._dots(self._split(columns, centre), vector)

    def _dots(self, part: _Split, vector: Array) -> Array:
        out, of_entries = np.empty(part.width), np.empty(len(part.sparse))
        sparse.dots(self.entries.arrays, part.sparse, vector, of_entries)
        out[part.in_sparse] = part.unit * of_entries + part.shift * vector.sum()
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
        part, of_dense, raw = self._in_raw_units(centre)
        out = np.empty(len(centre))
        out[part.in_dense] = dense.centred_squares(self.dense, of_dense, weights)[part.dense]
        out[part.in_sparse] = part.unit**2 * self._power_sums(part.sparse, raw, weights)[0]
        return out

    def cluster_squares(self, centre: Array, vector: Array, clusters: Array) -> Array:
        part, of_dense, raw = self._in_raw_units(centre)
        totals, added, out = np.bincount(clusters, vector), np.empty(len(raw)), np.empty(len(centre))
        sums = np.array([totals, np.zeros(len(totals))])
        sparse.cluster_squares(self.entries.arrays, part.sparse, raw, vector, clusters, sums, added)
        out[part.in_dense] = dense.cluster_squares(self.dense, of_dense, vector, clusters)[part.dense]
        out[part.in_sparse] = part.unit**2 * (raw**2 * (totals @ totals) + added)
        return out

    def gather(self, columns: Array, centre: Array, rows: Array, root: Array) -> Array:
        part, out = self._split(columns, centre), np.empty((len(columns), len(rows)))
        has_dense = len(part.dense) > 0
        filled = np.empty((len(part.sparse), len(rows))) if has_dense else out
        if filled.size:
            low = int(rows.min())
            sparse.gather(self.entries.arrays, part.sparse, rows, low, np.zeros(rows.max() + 1 - low), filled)
            filled *= part.unit[:, None]
            filled += part.shift[:, None]
            filled *= root
        if has_dense:
            out[part.in_sparse] = filled
            out[part.in_dense] = dense.gather(self.dense, part.dense, part.centre, rows, root)
        return out

    def _runs(self, part: _Split) -> Iterator[tuple[slice, Array]]:
        """Runs of rows, each with its dense columns, centred, and then a column of ones."""
        for low in range(0, len(self), _RUN):
            rows = np.arange(low, min(low + _RUN, len(self)))
            block = np.ones((len(rows), len(part.dense) + 1))
            block[:, :-1] = dense.gather(self.dense, part.dense, part.centre, rows, block[:, -1].copy()).T
            yield slice(low, low + len(rows)), block

    def _raw_products(
        self, left: _Split, other: "Blocks", right: _Split, weights: Array
    ) -> tuple[Array, Array, Array, Array]:
        """With D the dense columns and then a 1, and E the raw entries: D'WD, E'WE, E'WD and D'WE.

        In each, the first factor is of these columns `left`, and the second of the `other` matrix's columns `right`.
        """
        left_width, right_width = len(left.dense) + 1, len(right.dense) + 1
        dd, ee = np.zeros((left_width, right_width)), np.zeros((len(left.sparse), len(right.sparse)))
        ed, de = np.zeros((len(left.sparse), right_width)), np.zeros((len(right.sparse), left_width)).T
        is_symmetric = other is self and right is left
        for (run, left_block), (_, right_block) in zip(self._runs(left), other._runs(right)):
            low, run_weights = run.start, weights[run]
            dd += (left_block.T * run_weights) @ right_block
            by_row = sparse.by_row(other.entries.arrays, right.sparse, low, run_weights)
            sparse.add_products(self.entries.arrays, left.sparse, low, run_weights, by_row, right_block, ee, ed)
            if not is_symmetric:  # the same pass from the right, against no entries since E'WE is done
                empty, unused = (np.zeros_like(by_row[0]), *by_row[1:]), np.empty((len(right.sparse), 0))
                sparse.add_products(
                    other.entries.arrays, right.sparse, low, run_weights, empty, left_block, unused, de.T
                )
        return dd, ee, ed, ed.T if is_symmetric else de

    def _crossed(self, left: _Split, other: "Blocks", right: _Split, weights: Array) -> Array:
        """Weighted products of some of these columns with some of another matrix's.

        A sparse column is S = unit E + shift, so its products follow from those of E and of D's last column, the 1.
        """
        dd, ss, ed, de = self._raw_products(left, other, right, weights)
        sd = left.unit[:, None] * ed + np.outer(left.shift, dd[-1])
        scaled_de = de * right.unit
        ss *= left.unit[:, None]  # E'WE is the large one, so it becomes S'WS in place
        ss *= right.unit
        ss += np.array([left.shift, sd[:, -1]]).T @ np.array([scaled_de[-1], right.shift])
        out = np.empty((left.width, right.width))
        out[np.ix_(left.in_sparse, right.in_sparse)] = ss
        out[np.ix_(left.in_sparse, right.in_dense)] = sd[:, :-1]
        out[np.ix_(left.in_dense, right.in_sparse)] = scaled_de[:-1] + np.outer(dd[:-1, -1], right.shift)
        out[np.ix_(left.in_dense, right.in_dense)] = dd[:-1, :-1]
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
        part = self._split(columns, centre)
        wanted, out = np.zeros((2, len(self)))
        wanted[rows] = 1
        of_sparse = part.unit[:, None] * matrix[part.in_sparse]
        of_dense = np.vstack([matrix[part.in_dense], part.shift @ matrix[part.in_sparse]])
        among, with_dense = of_sparse @ of_sparse.T, of_sparse @ of_dense.T
        root = np.linalg.qr(of_dense.T, "r")  # it gives the dense part the same length in few columns
        for run, block in self._runs(part):
            out[run] = ((block @ root.T) ** 2).sum(axis=1)
            entries = sparse.by_row(self.entries.arrays, part.sparse, run.start, wanted[run])
            sparse.add_quadratic_forms(entries, block, among, with_dense, out[run])
        return out[rows]

    def moments(self, columns: Array, centre: Array, matrix: Array, weights: Array, other: Any) -> Array:
        other = Blocks.like(other)
        return matrix.T @ other._crossed(other._all, self, self._split(columns, centre), weights).T

    def standardise(self, weights: Array) -> Array:
        is_dense, moments = self.slots < self.dense.shape[1], np.empty((5, len(self.slots)))
        moments[:, is_dense] = dense.standardise(self.dense, weights)[:, self.slots[is_dense]]
        columns = self.slots[~is_dense] - self.dense.shape[1]
        centre = np.empty(len(columns))
        sparse.dots(self.entries.arrays, columns, weights / len(weights), centre)
        two_valued = np.empty(len(columns))
        sparse.are_constant(self.entries.arrays, columns, dense.ALIKE, two_valued)
        with np.errstate(all="ignore"):  # the design refuses what is not finite, by name
            square, cube, fourth = self._power_sums(columns, centre, weights) / len(weights)
            unit = np.where(square > 0, square**-0.5, 0.0)
            moments[:, ~is_dense] = centre, np.sqrt(square), cube * unit**3, fourth * unit**4, two_valued
            self.unit[~is_dense], self.base[~is_dense] = unit, -centre * unit
        vars(self).pop("_all", None)  # it holds the old units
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
        is_dense = is_new | (self.slots[old] < width)
        sources = np.where(is_new, columns - len(self.slots) + width, self.slots[old])[is_dense]
        slots = np.where(is_dense, is_dense.cumsum() - 1, self.slots[old] - width + len(sources))
        block = dense.assembled(self.dense, sources, new)
        return replace(self, dense=block, slots=slots, unit=self.unit[old], base=self.base[old])
