"""One column of any library as a pandas Series, with no digit, level order or missing value lost."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from causalhd.errors import CausalError


def as_series(values: Any, name: str, declared_order: bool = False) -> pd.Series:
    """`declared_order` says that an Arrow dictionary was made from categories, and not in order of appearance."""
    if isinstance(values, pd.Series):
        _refuse_unstored_gaps(values, name)
        return _from_pandas(values)
    if hasattr(values, "to_arrow"):
        return _from_polars(values)
    if hasattr(values, "to_pandas"):
        return _from_arrow(values, declared_order)
    if isinstance(values, str | Mapping | set) or not hasattr(values, "__len__") or getattr(values, "ndim", 1) != 1:
        raise CausalError(f"{name!r} must be a one-dimensional array with a value for each row.")
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    return _from_pandas(pd.Series(values, copy=False)) if hasattr(values, "dtype") else _from_list(list(values))


def _from_list(values: list[Any]) -> pd.Series:
    """pandas would make floats of integers that have a gap among them."""
    series = pd.Series(values, dtype=object)
    is_whole = pd.api.types.infer_dtype(series) == "integer" or any(type(value) is int for value in values)
    return series if is_whole and series.isna().any() else series.infer_objects()


def _from_pandas(series: pd.Series) -> pd.Series:
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype != np.float16:
        return series
    if isinstance(dtype, pd.SparseDtype):
        return series.sparse.to_dense()
    if dtype.kind == "f":  # a nullable float can hold NaN beside its own missing value, and pandas sees only one
        return pd.Series(series.to_numpy(dtype=float, na_value=np.nan), series.index, name=series.name)
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        return _from_arrow(series.array.__arrow_array__(), False).set_axis(series.index).rename(series.name)
    return series


def _refuse_unstored_gaps(series: pd.Series, name: str) -> None:
    """Some versions of pandas mark the zeros of a sparse matrix as missing when they make a frame of it."""
    if not (isinstance(series.dtype, pd.SparseDtype) and pd.isna(series.dtype.fill_value)):
        return
    stored = series.array.sp_values
    if stored.dtype.kind == "f" and len(stored) < len(series) / 2 and stored.all():
        raise CausalError(
            f"The sparse column {name!r} marks the cells that it does not store as missing, and holds no zero. "
            "If they are zeros, pass data.fillna(0); if they are missing, make the column dense."
        )


def _from_polars(values: Any) -> pd.Series:
    """Read without needing pyarrow."""
    kind = type(values.dtype).__name__
    if kind == "Enum":
        return _categories(values.to_list(), values.dtype.categories.to_list(), ordered=True)
    if kind == "Categorical":
        return _categories(values.to_list(), None)
    if values.dtype.is_nested():
        return pd.Series(values.to_list(), dtype=object)
    if values.dtype.is_integer() and (values.null_count() or kind.endswith("128")):
        return _from_list(values.to_list())
    return _from_pandas(pd.Series(values.to_numpy(), copy=False))


def _from_arrow(values: Any, declared_order: bool) -> pd.Series:
    if not hasattr(values.type, "index_type"):
        return _from_pandas(values.to_pandas(integer_object_nulls=True))
    # Unless it is declared, a dictionary's order is that of the rows, on which no answer may depend.
    chunks = getattr(values, "chunks", [values])
    levels = [level for chunk in chunks for level in chunk.dictionary.to_pylist()]
    return _categories(
        values.to_pylist(), levels if declared_order or values.type.ordered else None, values.type.ordered
    )


def _categories(values: list[Any], levels: Iterable[Any] | None, ordered: bool = False) -> pd.Series:
    levels = None if levels is None else [level for level in dict.fromkeys(levels) if not pd.isna(level)]
    return pd.Series(pd.Categorical(pd.Series(values, dtype=object), levels, ordered))
