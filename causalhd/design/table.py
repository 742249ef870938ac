"""Any supported container, read column by column into float64 or categories. It is never written to."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from causalhd.errors import CausalError
from causalhd.formula.factors import Column
from causalhd.formula.terms import require_columns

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

    def raw(self, name: str) -> pd.Series:
        """The column with its own dtype."""
        if name not in self._labels:
            require_columns([name], self.names)
        if name in self._repeated:
            raise CausalError(f"The data have more than one column named {name!r}. Rename or drop one.")
        return self.aligned(self._data[self._labels[name]], name)

    def aligned(self, values: Any, name: str) -> pd.Series:
        """One value for each row, by position."""
        series = values if isinstance(values, pd.Series) else _series(values, name)
        if self.index is None:
            self.index = pd.RangeIndex(len(series))
        if len(series) != len(self.index):
            raise CausalError(f"{name!r} has {len(series):,} values, and the data have {len(self.index):,} rows.")
        return series

    def is_empty(self, name: str) -> bool:
        return name not in self._repeated and bool(self.raw(name).isna().all())

    def column(self, name: str) -> Column:
        """The column as a formula sees it."""
        return as_column(self.raw(name), name)


def _series(values: Any, name: str) -> pd.Series:
    if hasattr(values, "to_pandas") and not hasattr(values, "to_arrow"):  # Arrow
        return values.to_pandas(integer_object_nulls=True)
    if hasattr(values, "to_arrow"):  # polars, read without needing pyarrow
        if hasattr(values.dtype, "categories") and type(values.dtype).__name__ == "Enum":
            return pd.Series(pd.Categorical(values.to_list(), values.dtype.categories.to_list()))
        if values.dtype.is_nested() or (values.dtype.is_integer() and values.null_count()):
            return pd.Series(values.to_list(), dtype=object)
        values = values.to_numpy()
    if isinstance(values, str | Mapping | set) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
        raise CausalError(f"{name!r} must be a one-dimensional array with a value for each row.")
    return pd.Series(values, copy=False, dtype=object if len(values) == 0 else None)


def as_column(series: pd.Series, name: str) -> Column:
    """Numbers become float64 before any arithmetic, since narrow integers overflow silently."""
    if isinstance(dtype := series.dtype, np.dtype) and dtype.kind in "fiub":
        return np.asarray(series.values, dtype=float)
    if isinstance(dtype, pd.CategoricalDtype):
        return _without_blanks(series.array)
    values = series.to_numpy(dtype=object, na_value=None)
    kind = infer_dtype(values[~pd.isna(values)])
    if kind in _NUMBERS:
        return np.where(pd.isna(values), np.nan, values).astype(float)
    if kind in _TEXT and (kind == "string" or all(map(pd.api.types.is_scalar, values))):
        return _without_blanks(pd.Categorical(pd.Series(values, dtype=object).map(str, na_action="ignore")))
    raise CausalError(
        f"{name!r} holds {'lists' if kind in _TEXT else kind} values, which a formula cannot use. "
        "Convert it to numbers or categories (a date to its year, say), or leave it out."
    )


def _without_blanks(levels: pd.Categorical) -> pd.Categorical:
    """An empty string is how Stata, SPSS and spreadsheets write missing text."""
    blank = [level for level in levels.categories if isinstance(level, str) and not level.strip()]
    return levels.remove_categories(blank) if blank else levels


def as_labels(series: pd.Series, name: str) -> pd.Categorical:
    """Identifiers, which are never cast: two long integer ids can share one float."""
    try:
        return _without_blanks(pd.Categorical(series))
    except (TypeError, NotImplementedError):
        raise CausalError(f"{name!r} holds values that cannot serve as labels. Use numbers or text.") from None
