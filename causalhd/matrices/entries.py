"""Sparse columns, as their non-zero entries."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from causalhd.arrays import Array

BYTES = 12  # of an entry: its value and its row


@dataclass(frozen=True, eq=False)
class Entries:
    """Column j has `values[starts[j] : starts[j + 1]]`, in those `rows`, which rise. Nothing writes to them.

    It is scipy's compressed format, but far quicker to make, as a frame with thousands of columns needs.
    """

    starts: Array
    rows: Array  # uint32, so that kernels need not check for negative positions
    values: Array
    length: int
    is_vector: bool = False  # it is one column of the user's data, and not a matrix

    @classmethod
    def of_vector(cls, rows: Array, values: Array, length: int) -> "Entries":
        return cls(np.array([0, len(rows)]), rows.astype(np.uint32), values.astype(float), length, is_vector=True)

    @classmethod
    def of_dense(cls, columns: Iterable[Array]) -> "Entries":
        held = ((np.flatnonzero(column != 0), column) for column in columns)
        return cls.joined([cls.of_vector(rows, column[rows], len(column)) for rows, column in held])

    @classmethod
    def of_scipy(cls, matrix: Any) -> "Entries":
        """Repeated cells add up, as they do in scipy. The matrix is not changed."""
        own = sparse.csc_array(matrix.astype(float, copy=False))
        if not (own.has_canonical_format and own.data.all()):
            own = own.copy()
            own.sum_duplicates()
            own.eliminate_zeros()
        rows = own.indices.astype(np.int32, copy=False).view(np.uint32)
        rows, values = np.require(rows, None, "CW"), np.require(own.data, None, "CW")
        return cls(own.indptr.astype(np.intp), rows, values, own.shape[0])

    @classmethod
    def joined(cls, parts: Sequence["Entries"]) -> "Entries":
        """Side by side."""
        if len(parts) == 1:
            return parts[0]
        counts = np.concatenate([[0], *(part.starts[1:] - part.starts[:-1] for part in parts)])
        rows, values = np.concatenate([part.rows for part in parts]), np.concatenate([part.values for part in parts])
        return cls(counts.cumsum(), rows, values, parts[0].length)

    @property
    def width(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        """As kernels take them."""
        return self.starts, self.rows, self.values

    def as_scipy(self) -> Any:
        starts = self.starts.astype(np.int32) if len(self.rows) < 2**31 else self.starts  # else scipy widens the rows
        return sparse.csc_array((self.values, self.rows.view(np.int32), starts), shape=(self.length, self.width))

    def column(self, j: int) -> Array:
        column, own = np.zeros(self.length), slice(self.starts[j], self.starts[j + 1])
        column[self.rows[own]] = self.values[own]
        return column

    def on_rows(self, position: Array, length: int) -> "Entries":
        """Without some rows. `position` gives each row's new one, in the same order, or -1."""
        moved = position[self.rows]
        stays = moved >= 0
        starts = self.starts - np.flatnonzero(~stays).searchsorted(self.starts)
        return Entries(starts, moved[stays].astype(np.uint32), self.values[stays], length, self.is_vector)

    def rearranged(self, columns: Array, rows: Array) -> "Entries":
        """Some columns, with all the rows in another order."""
        own, position = self.as_scipy()[:, columns], np.empty(self.length, np.int32)
        position[rows] = np.arange(self.length)
        own.indices, own.has_sorted_indices = position[own.indices].astype(own.indptr.dtype, copy=False), False
        own.sort_indices()
        return Entries.of_scipy(own)
