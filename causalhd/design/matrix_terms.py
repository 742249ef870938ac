"""Controls that are matrices or sparse columns, which are read without filling them in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.formula.columns import Control
from causalhd.limits import require_dense
from causalhd.matrices.entries import Entries


def is_matrix_like(values: Any) -> bool:
    return (sparse.issparse(values) or isinstance(values, np.ndarray)) and values.ndim == 2


def as_matrix(values: Any, name: str) -> Array | Entries:
    if values.dtype.kind not in "fiub":
        raise CausalError(f"The matrix {name!r} holds {values.dtype} values. Convert it to real numbers.")
    if values.shape[1] == 0:
        raise CausalError(f"The matrix {name!r} has no columns. Leave it out.")
    if sparse.issparse(values):
        return Entries.of_scipy(values)
    require_dense(
        len(values), values.shape[1], f"Pass {name!r} as a scipy matrix if it is mostly zeros, or use fewer columns."
    )
    return np.asarray(np.ma.filled(values.astype(float, order="F", copy=False), np.nan))


def holds_zeros(dtype: Any) -> bool:
    """Whether it is pandas' sparse type, for numbers that are 0 unless they are stored."""
    return isinstance(dtype, pd.SparseDtype) and dtype.kind in "fiub" and dtype.fill_value in (0,)


def as_entries(values: pd.arrays.SparseArray) -> Entries:
    rows, stored = values.sp_index.to_int_index().indices, values.sp_values
    return Entries.of_vector(rows[stored != 0], stored[stored != 0], len(values))


def column_of(matrix: Array | Entries, j: int, name: str) -> Array:
    width = matrix.width if isinstance(matrix, Entries) else matrix.shape[1]
    if j >= width:
        raise CausalError(f"There is no column {name}[{j}]: the matrix {name!r} has {width:,}, numbered from 0.")
    return matrix.column(j) if isinstance(matrix, Entries) else matrix[:, j]


def gaps_of(matrices: Mapping[str, Control], length: int) -> dict[str, Array]:
    """The rows in which each has a missing cell, for those that have any."""
    gaps = {}
    for name, matrix in matrices.items():
        cells = matrix.values if isinstance(matrix, Entries) else matrix
        if np.isnan(cells.min(initial=0)):
            rows = matrix.rows[np.isnan(cells)] if isinstance(matrix, Entries) else np.isnan(cells).any(axis=1)
            gaps[name] = np.zeros(length, dtype=bool)
            gaps[name][rows] = True
    return gaps


def on_rows(matrices: Mapping[str, Control], used: Array) -> dict[str, Control]:
    position, count = np.where(used, used.cumsum() - 1, -1), int(used.sum())
    return {
        name: matrix.on_rows(position, count) if isinstance(matrix, Entries) else matrix.T[:, used].T
        for name, matrix in matrices.items()
    }


def reordered(matrices: Mapping[str, Control], order: Array) -> dict[str, Array]:
    """Filled in, for a design that is dense anyway."""
    filled = {}
    for name, matrix in matrices.items():
        if isinstance(matrix, Entries):
            matrix = matrix.column(0) if matrix.is_vector else matrix.as_scipy().toarray()
        filled[name] = matrix[order]
    return filled
