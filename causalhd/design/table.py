"""Any supported container, read column by column into float64 or categories. It is never written to."""

from collections import Counter
from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from causalhd.design import matrix_terms
from causalhd.design.containers import as_series
from causalhd.design.text import missing_ids, printed_gaps
from causalhd.errors import CausalError
from causalhd.formula.columns import LONGEST_FLOAT, Column, Control, as_numbers, level_name, rounded_or_levels
from causalhd.formula.edits import dropping, written
from causalhd.formula.terms import Term, require_columns, variables_of
from causalhd.reuse import reused

_NUMBERS = {"floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"}
_TEXT = {"string", "bytes", "mixed", "mixed-integer"}


class Table:
    """The caller's data: `names`, the row labels `index`, and columns on request."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, pd.DataFrame):
            labels = data.columns.tolist()
        elif isinstance(data, Mapping):
            labels = list(data)
        elif hasattr(data, "column_names"):
            labels = list(data.column_names)
        elif hasattr(data, "get_column"):
            labels = list(data.columns)
        else:
            raise CausalError(
                f"data must be a pandas or polars frame, an Arrow table or a dict of arrays, not "
                f"{type(data).__name__}. Read a file, or collect a lazy frame, first."
            )
        self.names = tuple(map(str, labels))
        if isinstance(data, pd.DataFrame):  # a view whose columns are quick to read: numbered, without attrs
            data, labels = data.copy(deep=False), list(range(len(labels)))
            data.columns, data.attrs = pd.RangeIndex(len(labels)), {}
        self._data = data
        self._labels = dict(zip(self.names, labels))
        self._repeated = {name for name, count in Counter(self.names).items() if count > 1}
        self.index: pd.Index | None = data.index if isinstance(data, pd.DataFrame) else None
        self._replaced: dict[str, Any] = {}
        self._positions_agree = True  # if not, a column without row labels cannot be placed
        self._categories: set[str] = set()  # of an Arrow table, the columns that were pandas categories
        if isinstance(data, Mapping):
            self._join([values.index for values in data.values() if isinstance(values, pd.Series)])
        elif saved := getattr(getattr(data, "schema", None), "pandas_metadata", None):
            self._categories = {column["name"] for column in saved["columns"] if column["pandas_type"] == "categorical"}

    def _join(self, indexes: list[pd.Index]) -> None:
        """Series in a dict are matched by label, as in a data frame."""
        self._positions_agree = all(index.equals(indexes[0]) for index in indexes)
        if self._positions_agree:
            self.index = indexes[0] if indexes else None
        elif all(index.is_unique for index in indexes):
            self.index = reduce(pd.Index.union, indexes)
        else:
            raise CausalError(
                "The Series in data have different indexes with repeated labels, so their rows cannot be matched. "
                "Give them one index, or pass arrays if they are in the same order."
            )

    def __len__(self) -> int:
        return np.shape(self._data[self._labels[self.names[0]]])[0] if self.index is None else len(self.index)

    def with_columns(self, columns: Mapping[str, Any]) -> "Table":
        """The same rows, with some columns replaced or added. Their values are placed by position."""
        table = copy(self)
        table._replaced = self._replaced | dict(columns)
        table.names = (*self.names, *(name for name in columns if name not in self.names))
        return table

    def raw(self, name: str) -> pd.Series:
        """The column with its own dtype. `codes[3]` is a column of the matrix `codes`."""
        if name in self._replaced:
            return self.aligned(self._replaced[name], name)
        if name not in self._labels:
            matrix, _, number = name.removesuffix("]").rpartition("[")
            if matrix in self._compact and number.isdecimal():
                return self.aligned(matrix_terms.column_of(self.matrix(matrix), int(number), matrix), name)
            require_columns([name], self.names)
        if name in self._repeated:
            raise CausalError(f"The data have more than one column named {name!r}. Rename or drop one.")
        if matrix_terms.is_matrix_like(values := self._data[self._labels[name]]):
            raise CausalError(
                f"{name!r} is a matrix, which can be only a control, alone or in a product such as {name}:age. "
                "Transform it first, or give one of its columns as a one-dimensional array."
            )
        if self._positions_agree:
            return self.aligned(values, name)
        if not isinstance(values, pd.Series):
            raise CausalError(
                f"The Series in data have different indexes and {name!r} has none, so its rows cannot be matched "
                "to theirs. Make it a Series too."
            )
        series = as_series(values, name)
        gains_gaps = series.dtype.kind in "iub" and len(series) < len(self.index)  # type: ignore[arg-type]
        return (series.astype(object) if gains_gaps else series).reindex(self.index)

    def aligned(self, values: Any, name: str) -> pd.Series:
        """One value for each row, by position."""
        series = as_series(values, name, name in self._categories)
        self._require_length(len(series), name)
        return series

    def per_row(self, option: str, given: Any) -> pd.Series:
        """A row-wise option, given as the name of a column or as values."""
        return self.raw(given) if isinstance(given, str) else self.aligned(given, option)

    def _require_length(self, length: int, name: str) -> None:
        if self.index is None:
            self.index = pd.RangeIndex(length)
        if length != len(self.index):
            raise CausalError(f"{name!r} has {length:,} values, and the data have {len(self.index):,} rows.")

    @cached_property
    def _compact(self) -> set[str]:
        """The matrices and sparse columns."""
        if not self._positions_agree or not isinstance(self._data, pd.DataFrame | Mapping):
            return set()
        if isinstance(self._data, pd.DataFrame):
            found = (matrix_terms.holds_zeros(dtype) for dtype in self._data.dtypes.tolist())
        else:
            found = (
                matrix_terms.is_matrix_like(values) or matrix_terms.holds_zeros(getattr(values, "dtype", None))
                for values in self._data.values()
            )
        return {name for name, is_compact in zip(self.names, found) if is_compact} - self._repeated

    def matrix_names(self, terms: Iterable[Term]) -> list[str]:
        """The variables of these controls that are matrices or sparse columns, and that no expression reads."""
        if not (compact := self._compact - self._replaced.keys()):
            return []
        computed = {name for term in terms for factor in term if factor.code for name in factor.variables}
        return [name for name in variables_of(terms) if name in compact and name not in computed]

    @reused
    def matrix(self, name: str) -> Control:
        """One of `matrix_names`."""
        values = self._data[self._labels[name]]
        self._require_length(values.shape[0], name)
        if values.ndim == 2:
            return matrix_terms.as_matrix(values, name)
        return matrix_terms.as_entries(getattr(values, "array", values))

    def contents(self) -> dict[str, Any]:
        """As `fit` takes data, with rows matched by position. Columns with repeated names are left out."""
        compact = self._compact - self._replaced.keys()
        return {
            name: getattr(given := self._data[self._labels[name]], "array", given)
            if name in compact
            else self.raw(name).reset_index(drop=True)
            for name in self.names
            if name not in self._repeated
        }

    def is_empty(self, name: str) -> bool:
        return name not in self._repeated and bool(self.raw(name).isna().all())

    @reused
    def column(self, name: str) -> Column:
        """The column as a formula sees it."""
        return _exact_column(self.raw(name), name)


def as_column(series: pd.Series, name: str) -> Column:
    """Floats or levels."""
    return rounded_or_levels(_exact_column(as_series(series, name), name))


def _exact_column(series: pd.Series, name: str) -> Column:
    """Numbers become float64 before any arithmetic, since narrow integers overflow silently."""
    if isinstance(dtype := series.dtype, np.dtype) and dtype.kind in "fiub":
        numbers = np.asarray(series.values, dtype=float)
        if dtype.kind in "fb" or np.abs(numbers).max(initial=0) < LONGEST_FLOAT:
            return numbers
    if isinstance(dtype, pd.CategoricalDtype):
        return _without(series.array, printed_gaps(dtype.categories))
    values = series.to_numpy(dtype=object, na_value=None)
    kind = infer_dtype(values[~pd.isna(values)])
    if kind in _NUMBERS:
        return as_numbers(values)
    if kind in _TEXT and (kind == "string" or all(map(pd.api.types.is_scalar, values))):
        levels = pd.Categorical(pd.Series(values, dtype=object).map(str, na_action="ignore"))
        return _without(levels, printed_gaps(levels.categories))
    raise CausalError(
        f"{name!r} holds {'lists' if kind in _TEXT else kind} values, which a formula cannot use. "
        "Convert it to numbers or categories (a date to its year, say), or leave it out.",
        edits=[dropping([written(name)])],
    )


def _without(levels: pd.Categorical, missing: list[Any]) -> pd.Categorical:
    return levels.remove_categories(missing) if missing else levels


def as_labels(series: pd.Series, name: str) -> pd.Categorical:
    """Identifiers, which are never cast to floats: two long integer ids can share one."""
    try:
        levels = pd.Categorical(series)
    except (TypeError, NotImplementedError):
        raise CausalError(f"{name!r} holds values that cannot serve as labels. Use numbers or text.") from None
    if levels.categories.inferred_type in ("mixed", "mixed-integer"):  # a reader may give 7 in one row, "7" in another
        levels = pd.Categorical(pd.Series(levels).astype(object).map(level_name, na_action="ignore"))
    return _without(levels, missing_ids(levels.categories))


def with_gaps_marked(series: pd.Series) -> pd.Series:
    """A row-wise option, such as a unit or a period, in which text that stands for a missing value is missing."""
    if series.dtype.kind not in "OU":
        return series
    marks = missing_ids(pd.Index(series.dropna().astype(str).unique()))
    return series.mask(series.isin(marks)) if marks else series
