"""Signs that a text column is not what it seems: numbers, an id, or one level under two spellings."""

import re
import unicodedata

import numpy as np
import pandas as pd

from causalhd.errors import CausalError
from causalhd.formula.edits import dropping, replacing, written

_NUMBER = re.compile(r"\s*[-+\u2212(]?[$€£]?\s*[-+]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%$€£)-]?\s*")
_FEW_LEVELS = 12  # as many as months; numbers with more distinct values are hardly meant as categories
_MISSING_MARKS = {"na", "n/a", "n.a.", "#n/a", "nan", "null", "missing", ".", "..", "-", "--", "?"}
# What str() makes of a missing value. An empty string is how Stata, SPSS and spreadsheets write one.
_PRINTED_GAPS = {"", "nan", "NaN", "<NA>", "NaT"}


def printed_gaps(levels: pd.Index) -> list[str]:
    """The levels that can only be missing values."""
    if levels.dtype.kind in "iufbM":
        return []
    return [level for level in levels.tolist() if isinstance(level, str) and level.strip() in _PRINTED_GAPS]


def missing_ids(levels: pd.Index) -> list[str]:
    """'NA' and 'None' may be names, but not among ids that are all numbered."""
    if levels.dtype.kind in "iufbM":
        return []
    unnumbered = [level for level in levels.tolist() if isinstance(level, str) and not re.search(r"\d", level)]
    only_marks = all(level.strip().casefold() in {"", "<na>", "nat", "none", *_MISSING_MARKS} for level in unnumbered)
    return unnumbered if only_marks and len(levels) > len(unnumbered) else printed_gaps(levels)


def _counts(levels: pd.Categorical) -> pd.Series:
    counts = pd.Series(np.bincount(levels.codes[levels.codes >= 0], minlength=len(levels.categories)))
    return counts.set_axis(levels.categories)[counts.to_numpy() > 0]


def missing_mark(levels: pd.Categorical) -> str | None:
    """A level such as 'n/a', if there is one."""
    marks = (level for level in _counts(levels).index if str(level).strip().casefold() in _MISSING_MARKS)
    return next(marks, None)


def two_spellings(levels: pd.Categorical) -> tuple[str, str] | None:
    """Two levels that differ only in case, spacing, a last full stop or Unicode form, if there are any."""
    seen: dict[str, str] = {}
    for level in () if levels.categories.dtype.kind in "iufbM" else _counts(levels).index:
        if isinstance(level, str):
            plain = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")
            if seen.setdefault(plain, level) != level:
                return seen[plain], level
    return None


def lone_levels(levels: pd.Categorical) -> list[str]:
    """Text that occurs once, where most levels are common."""
    counts = _counts(levels)
    return [level for level in counts.index[counts == 1] if isinstance(level, str)] if counts.median() >= 10 else []


def refuse_two_spellings(name: str, levels: pd.Categorical) -> None:
    if pair := two_spellings(levels):
        raise CausalError(
            f"{name!r} has both {pair[0]!r} and {pair[1]!r}. If they are one level, give them one spelling, "
            "as with .str.strip().str.lower(); if not, rename one.",
            edits=[replacing(written(name), f"C({written(name)}.str.strip().str.lower())")],
        )


def refuse_numbers_as_text(name: str, levels: pd.Categorical) -> None:
    """Text that is mostly numbers would silently become an indicator for each value."""
    counts = _counts(levels)
    marked = np.array([str(level).strip().casefold() in _MISSING_MARKS for level in counts.index], dtype=bool)
    numeric = np.array([bool(_NUMBER.fullmatch(str(level))) for level in counts.index], dtype=bool)
    if counts[numeric].sum() <= 0.9 * counts[~marked].sum():
        return
    unreadable = counts.index[pd.isna(pd.to_numeric(counts.index.astype(object), errors="coerce"))]
    strays = [*counts.index[~numeric], *unreadable, *counts.index]
    raise CausalError(
        f"{name!r} is text, yet most of it looks like numbers (one value is {strays[0]!r}). Convert it: "
        "pandas' readers take na_values= for missing marks, decimal=',' for decimal commas and "
        f"thousands= for separators. If the values are categories, write C({written(name)}).",
        # An indicator for each of many values is no remedy, though it would run.
        edits=[replacing(written(name), f"C({written(name)})")] if len(counts) <= _FEW_LEVELS else [],
    )


def refuse_identifier(name: str, levels: pd.Categorical) -> None:
    counts = _counts(levels)
    if len(counts) > max(2, counts.sum() / 2):
        raise CausalError(
            f"{name!r} has {len(counts):,} different values in {counts.sum():,} rows, so it looks like an id. "
            f"Leave it out, as in '. - {name}', or write C({name}) if an indicator for each is meant.",
            edits=[dropping([written(name)])],
        )
