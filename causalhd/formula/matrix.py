"""Terms and data to a matrix, with an indicator for every level, and the same again for new data."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.formula import cells
from causalhd.formula.columns import Control, is_long, is_matrix, level_name
from causalhd.formula.factors import Factor, Value, evaluate, missing_rows
from causalhd.formula.terms import Term, term_name
from causalhd.limits import require_memory, require_size, require_width
from causalhd.matrices import Blocks, Matrix
from causalhd.matrices.entries import BYTES, Entries

MOSTLY_ZERO = 0.25  # the share of rows up to which a column is quicker to read by its non-zero entries
_FEW_COLUMNS, _FEW_CELLS = 50, 2**22  # below either, a dense design is small and its passes are quick
_NAME_BYTES = 300  # of what is kept about each column


class UnseenLevel(CausalError):
    """New rows have a level that the first ones lacked."""


class Encoder:
    """Builds the columns of some terms. The first data that it sees fix the levels, knots and centres."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = terms
        self.names: list[str] = []
        self.term_of: list[int] = []  # for each column, its position in `terms`
        self.levels: dict[Factor, pd.Index] = {}
        self._states: dict[Factor, dict[str, Any]] = {}

    def matrix(self, columns: Mapping[str, Control], rows: int, *, sparse: bool = False) -> Matrix:
        """A new float64 matrix in column-major order, with NaN where a value is missing.

        With `sparse`, a large one whose columns are mostly zeros comes as `Blocks`, however the data held them.
        """
        values = {factor: self._value(factor, columns) for factor in dict.fromkeys(itertools.chain(*self.terms))}
        counts = {factor: cells.width_of(value) for factor, value in values.items()}
        widths = [math.prod(counts[factor] for factor in term) for term in self.terms]
        # A matrix is as wide as the user made it. Only what the formula multiplies out can be a mistake.
        require_width(sum(w for w, term in zip(widths, self.terms) if len(term) > 1 or term[0] in self.levels))
        require_memory(_NAME_BYTES * sum(widths), f"The names of {sum(widths):,} columns", "Leave out the empty ones.")
        self._name({factor: _labels(factor, value) for factor, value in values.items()}, widths)
        with np.errstate(over="ignore", invalid="ignore"):  # the design refuses what is not finite, by name
            if sparse and sum(widths) >= _FEW_COLUMNS and rows * sum(widths) >= _FEW_CELLS:
                compressed = {factor: _compressed(value, rows) for factor, value in values.items()}
                blocks = _blocks([[compressed[factor] for factor in term] for term in self.terms], widths, rows)
                if blocks is not None:
                    return blocks
            return _array([[values[factor] for factor in term] for term in self.terms], widths, rows)

    def learnt(self) -> dict[Factor, dict[str, Any]]:
        """The terms' knots, centres and summaries, for those that took any from the first rows."""
        return {
            factor: state for factor, state in self._states.items() if factor.code and any(map(_is_set, state.values()))
        }

    def _name(self, labels: Mapping[Factor, list[str]], widths: list[int]) -> None:
        term_of = np.repeat(np.arange(len(widths)), widths).tolist()
        if not self.names:
            self.term_of = term_of
            self.names = [
                ":".join(parts) for term in self.terms for parts in itertools.product(*map(labels.__getitem__, term))
            ]
        elif term_of != self.term_of:
            k, fitted = next((k, w) for k, w in enumerate(np.bincount(self.term_of)) if w != widths[k])
            raise CausalError(f"{term_name(self.terms[k])!r} had {fitted:,} columns in the fit, and has {widths[k]:,}.")

    def _value(self, factor: Factor, columns: Mapping[str, Control]) -> Value | Entries:
        if factor.code or not is_matrix(columns[factor.name]):
            return self.evaluate(factor, columns)
        given = columns[factor.name]
        return given if isinstance(given, Entries) else dict(zip(_numbered(factor, given.shape[1]), given.T))

    def evaluate(self, factor: Factor, columns: Mapping[str, Control]) -> Value:
        """The factor's values, with the levels that it had at first."""
        if factor.code or is_long(columns[factor.name]):
            self._states.setdefault(factor, {})
        value = evaluate(factor, columns, self._states.get(factor, {}), new_rows=bool(self.names))
        if self.names and isinstance(value, pd.Categorical) != (factor in self.levels):
            held = "categories" if factor in self.levels else "numbers"
            raise CausalError(f"{factor.name!r} held {held} in the fit, and does not now. Convert it.")
        if not isinstance(value, pd.Categorical):
            return value
        value = value.remove_unused_categories()
        levels = self.levels.setdefault(factor, value.categories)
        if len(unseen := value.categories[~value.categories.isin(levels)]):
            raise UnseenLevel(
                f"{factor.name!r} has the level {level_name(unseen[0])!r}, which the fit never saw. "
                "Recode or leave out those rows."
            )
        return value.set_categories(levels)


def _is_set(recorded: Any) -> bool:
    return bool(recorded) if isinstance(recorded, bool | dict) else True


def _numbered(factor: Factor, count: int) -> list[str]:
    return [f"{factor.name}[{j}]" for j in range(count)]


def _labels(factor: Factor, value: Value | Entries) -> list[str]:
    if isinstance(value, pd.Categorical):
        return [f"{factor.name}[{level_name(level)}]" for level in value.categories]
    if isinstance(value, Entries):
        return [factor.name] if value.is_vector else _numbered(factor, value.width)
    return list(value)


def _array(terms: list[cells.Values], widths: list[int], rows: int) -> Array:
    require_size(rows, sum(widths))
    matrix = np.empty((rows, sum(widths)), order="F")
    for values, width, end in zip(terms, widths, itertools.accumulate(widths)):
        if cells.is_dense(values):
            for j, column in enumerate(cells.dense_columns(values), end - width):
                matrix[:, j] = column
        else:
            cells.write_cells(values, matrix[:, end - width : end])
    return matrix


def _compressed(value: Value | Entries, rows: int) -> Value | Entries:
    """Numbers that are mostly zeros, as entries."""
    if not isinstance(value, dict):
        return value
    # The first rows settle it for most dense columns. One that they misjudge is stored densely, which does no harm.
    if all(column[:64].all() for column in value.values()):
        return value
    nonzeros = sum(np.count_nonzero(column != 0) for column in value.values())
    return Entries.of_dense(value.values()) if nonzeros <= MOSTLY_ZERO * rows * len(value) else value


def _blocks(terms: list[cells.Values], widths: list[int], rows: int) -> Blocks | None:
    """None if too few of the columns are sparse for it to pay."""
    is_dense = np.array([cells.is_dense(values) for values in terms])
    sparse_terms = [terms[k] for k in np.flatnonzero(~is_dense)]
    in_dense_term = is_dense.repeat(widths)
    if not _pays(~in_dense_term) or any(_has_gaps(values) for values in sparse_terms):
        return None
    count, given_dense = sum(cells.most_cells(values, rows) for values in sparse_terms), int(in_dense_term.sum())
    require_memory(
        BYTES * count + 8 * rows * given_dense,
        f"A design with {count:,} sparse entries and {given_dense:,} dense columns",
        "Use fewer interactions or rows.",
    )
    entries = Entries.joined([cells.entries_of(values, rows) for values in sparse_terms])

    # The dense block holds the dense terms, and then the common columns of the others, such as a frequent level.
    is_common = entries.counts > MOSTLY_ZERO * rows
    is_sparse = ~in_dense_term
    is_sparse[~in_dense_term] = ~is_common
    if not _pays(is_sparse):
        return None
    of_dense_terms = (column for k in np.flatnonzero(is_dense) for column in cells.dense_columns(terms[k]))
    dense = np.empty((rows, np.count_nonzero(~is_sparse)), order="F")
    for j, column in enumerate(itertools.chain(of_dense_terms, map(entries.column, np.flatnonzero(is_common)))):
        dense[:, j] = column
    slots = np.empty(len(is_sparse), np.intp)
    slots[in_dense_term] = np.arange(given_dense)
    beyond_dense = dense.shape[1] + np.arange(entries.width)
    slots[~in_dense_term] = np.where(is_common, given_dense + is_common.cumsum() - 1, beyond_dense)
    return Blocks.of(dense, entries, slots)


def _pays(is_sparse: Array) -> bool:
    return np.count_nonzero(is_sparse) >= max(_FEW_COLUMNS, len(is_sparse) / 2)


def _has_gaps(values: cells.Values) -> bool:
    """A missing factor makes every column of its term missing, which entries cannot show."""
    return any(missing_rows(value).any() for value in values if not isinstance(value, Entries))
