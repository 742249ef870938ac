"""What a formula sees of a column: numbers or levels."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.matrices.entries import Entries

# float64 with NaN for missing, or levels. Integers too long for a float stay Python's own, in an object array.
Column: TypeAlias = Array | pd.Categorical

# A control may also be a sparse column, or a matrix: sparse, or an array with two dimensions.
Control: TypeAlias = Column | Entries

LONGEST_FLOAT = 2**53  # beyond it, neighbouring integers share one float


def is_matrix(values: Control) -> bool:
    return isinstance(values, Entries) or values.ndim == 2


def is_long(values: Column) -> bool:
    return values.dtype == object


def as_numbers(values: Array) -> Array:
    """Python numbers and missing values, as a `Column`."""
    missing = pd.isna(values)
    rounded = np.where(missing, np.nan, values).astype(float)
    seen = values[~missing]
    is_huge = LONGEST_FLOAT <= np.abs(rounded[~missing]).max(initial=0) < np.inf
    if not is_huge or all(isinstance(v, float) for v in seen) or any(v != int(v) for v in seen):
        return rounded
    exact = np.full(len(values), np.nan, dtype=object)
    exact[~missing] = [int(v) for v in seen]
    return exact


def origin_of(values: Column) -> int:
    """What to subtract before rounding to floats: 0, unless rounding would blur the gaps between the values."""
    if not is_long(values):
        return 0
    seen = values[~pd.isna(values)]
    blurred = len(seen) > 0 and np.spacing(float(abs(seen.max()))) > 1e-9 * (seen.max() - seen.min()) > 0
    return seen.min() if blurred else 0


def rounded_or_levels(values: Column) -> Column:
    """For code that takes floats or levels alone. Long integers that differ only in their last digits are codes."""
    if not is_long(values):
        return values
    levels = pd.Categorical(values)
    merged = len(levels.categories) - levels.categories.astype(float).nunique()
    # A few of many clock readings may fall on one float without being codes.
    return levels if merged > len(levels.categories) / 20 else values.astype(float)


def level_name(level: object) -> str:
    """A level as users would type it: 1990, not 1990.0."""
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)


def code_name(code: object) -> str:
    """The same for an arm or a kind of event, where 1, 1.0, True and "1" are one code."""
    return level_name(int(code) if isinstance(code, bool | np.bool_) else code)
