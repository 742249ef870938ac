"""The columns of one term, from the values of its factors."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias, cast

import numpy as np
import pandas as pd
from scipy import sparse

from causalhd.arrays import Array
from causalhd.formula.factors import Value, missing_rows
from causalhd.matrices.entries import Entries

Values: TypeAlias = Sequence[Value | Entries]  # of a term's factors


def width_of(value: Value | Entries) -> int:
    if isinstance(value, Entries):
        return value.width
    return len(value.categories) if isinstance(value, pd.Categorical) else len(value)


def is_dense(values: Values) -> bool:
    """Whether every factor has a number in every cell. If not, the term is built from the cells that are not 0."""
    return all(isinstance(value, dict) for value in values)


def dense_columns(values: Values) -> Iterator[Array]:
    """One column at a time, so that none is products twice."""
    first, *rest = values
    for column in _columns(first):
        if rest:
            yield from (column * other for other in dense_columns(rest))
        else:
            yield column


def _columns(value: Value | Entries) -> Iterator[Array]:
    return map(value.column, range(value.width)) if isinstance(value, Entries) else iter(value.values())


def _leader(values: Values) -> int | None:
    """The widest sparse factor. The term is 0 wherever that is."""
    positions = [k for k, value in enumerate(values) if isinstance(value, Entries)]
    return max(positions, key=lambda k: width_of(values[k]), default=None)


def most_cells(values: Values, length: int) -> int:
    """How many `cells` goes through."""
    leader = _leader(values)
    others = [width_of(v) for k, v in enumerate(values) if k != leader and not isinstance(v, pd.Categorical)]
    return (length if leader is None else len(cast(Entries, values[leader]).rows)) * math.prod(others)


def cells(values: Values, length: int) -> tuple[Array, Array, Array]:
    """The rows, columns and values of all but those that are surely 0."""
    widths, leader = [width_of(value) for value in values], _leader(values)
    steps = [math.prod(widths[k + 1 :]) for k in range(len(values))]  # the last factor varies fastest
    if leader is None:
        rows, columns, products = np.arange(length), np.zeros(length, np.intp), np.ones(length)
    else:
        first = cast(Entries, values[leader])
        rows, products = first.rows, first.values
        columns = np.repeat(steps[leader] * np.arange(first.width), first.counts)
    for k, value in enumerate(values):
        if isinstance(value, pd.Categorical):  # each cell moves to the column of its row's level
            columns = columns + steps[k] * value.codes[rows].clip(0).astype(np.intp)
        elif k != leader:  # each cell becomes one for every column of this factor
            products = np.concatenate([products * column[rows] for column in _columns(value)])
            rows = np.tile(rows, widths[k])
            columns = (columns + steps[k] * np.arange(widths[k])[:, None]).ravel()
    return rows, columns, products


def entries_of(values: Values, length: int) -> Entries:
    if len(values) == 1 and isinstance(values[0], Entries):
        return values[0]
    rows, columns, products = cells(values, length)
    return Entries.of_scipy(sparse.coo_array((products, (rows, columns)), (length, math.prod(map(width_of, values)))))


def write_cells(values: Values, out: Array) -> None:
    """Into an array for the term's columns, with NaN in the rows where a dense factor is missing."""
    rows, columns, products = cells(values, len(out))
    out[:] = 0
    out[rows, columns] = products
    for value in values:
        if not isinstance(value, Entries):
            out[missing_rows(value)] = np.nan
