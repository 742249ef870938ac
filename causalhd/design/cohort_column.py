"""A panel's treatment may be given as each unit's first treated period, in place of a 0/1 column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.table import Table
from causalhd.formula.terms import Term


def treated_by_cohort(terms: Sequence[Term], per_row: Mapping[str, Any], table: Table) -> dict[str, Array]:
    """The 0/1 treatment under its column's name if that column holds first periods, and otherwise nothing."""
    key = "unit" if "unit" in per_row else "group"
    if not {key, "time"} <= per_row.keys() or len(terms) != 1 or len(terms[0]) != 1 or terms[0][0].code:
        return {}
    name = terms[0][0].name
    start = table.raw(name)
    kind = _kind(start)
    if not kind or (kind == "number" and start.dropna().isin([0, 1]).all()):
        return {}
    unit, time = table.per_row(key, per_row[key]), table.per_row("time", per_row["time"])
    codes = pd.factorize(unit.astype(str) if unit.dtype == object else unit)[0]
    if kind != _kind(time) or start[codes >= 0].groupby(codes[codes >= 0]).nunique(dropna=False).max() != 1:
        return {}
    is_never = start.isna()
    if kind == "number":
        if (time.dropna() % 1 == 0).all() and (start[np.isfinite(start.astype(float))] % 1 != 0).any():
            return {}  # a dose
        if time.min() >= 0:
            is_never |= start <= 0
    has_begun = (time.array >= start.array) & ~is_never.to_numpy(dtype=bool)
    return {name: pd.Series(has_begun).fillna(False).to_numpy(dtype=float)}


def cohort_notes(treated: Mapping[str, Array]) -> list[str]:
    return [
        f"{name} is read as the first treated period. It means never treated if it is missing, later than the data, "
        "or 0 or less where no period is negative."
        for name in treated
    ]


def _kind(values: pd.Series) -> object:
    """Columns of one kind can be compared. None for those that have no sure order."""
    if values.dtype.kind in "iuf":
        return "number"
    if values.dtype.kind == "M":
        return "date", getattr(values.dtype, "tz", None) is None
    return values.dtype if isinstance(values.dtype, pd.PeriodDtype) else None
