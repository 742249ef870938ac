"""Periods put in the order that people mean, or refused."""

import datetime
import re
from numbers import Real

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError, listing
from causalhd.formula.columns import level_name

_DIGITS = re.compile(r"(\d+)")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def rank_periods(times: pd.Series, name: str) -> tuple[Array, pd.Index]:
    """Each row's period as 0, 1, ..., and the periods in that order."""
    codes, found = pd.factorize(times)
    declared = found.codes if isinstance(found, pd.CategoricalIndex) and found.ordered else None
    values = found.to_numpy() if isinstance(found, pd.CategoricalIndex) else found
    periods = pd.Index(values, dtype=values.dtype).infer_objects()
    is_text = periods.inferred_type == "string"
    order = _text_order(list(periods)) if is_text else None
    # An ordered category speaks for itself, unless its order is merely the alphabet's.
    if declared is not None and (order is None or not periods[declared.argsort()].is_monotonic_increasing):
        order = declared.argsort()
    elif not is_text:
        order = _value_order(periods)
    if order is None:
        raise CausalError(
            f"The periods of {name!r} ({listing(sorted(map(repr, periods)), 4)}) have no certain order. Convert "
            "them to numbers, to dates with pd.to_datetime(..., format=), or to an ordered pd.Categorical."
        )
    return order.argsort()[codes], periods[order].rename(name)


def _value_order(periods: pd.Index) -> Array | None:
    try:
        return None if periods.dtype.kind == "c" else periods.argsort()
    except TypeError:
        return None


def _text_order(texts: list[str]) -> Array | None:
    """Plain numbers, or one pattern such as "wave 3", "2001m10", "2001-10-31" or "Q4 2001"."""
    texts = [text.strip().casefold() for text in texts]
    numeric = all(_NUMBER.fullmatch(text) for text in texts)
    if numeric and any(re.fullmatch(r"0\d{4,}", text) for text in texts):  # a day or month comes first
        return None
    pieces = [_DIGITS.split(text) for text in texts]
    fields = _fields(pieces) if len({tuple(parts[::2]) for parts in pieces}) == 1 else None
    readings = [keys for keys in (fields, [(float(text),) for text in texts] if numeric else None) if keys]
    orders = {tuple(sorted(range(len(texts)), key=keys.__getitem__)) for keys in readings}
    # "2001.10" may be a month or a decimal, and "2001m02" repeats "2001m2".
    if len(orders) != 1 or any(len(set(keys)) < len(keys) for keys in readings) or _wraps(pieces):
        return None
    return np.array(orders.pop())


def _fields(pieces: list[list[str]]) -> list[tuple[float, ...]] | None:
    """The numbers in each text, most significant first, if that is beyond doubt."""
    columns = list(zip(*(parts[1::2] for parts in pieces)))
    is_year = [all(len(digits) == 4 for digits in column) for column in columns]
    if len(columns) == 2 and is_year == [False, True]:
        columns.reverse()
    elif not columns or not (is_year[0] or (len(columns) == 1 and not pieces[0][0].endswith("-"))):
        return None
    return [tuple(map(int, row)) for row in zip(*columns)]


def _wraps(pieces: list[list[str]]) -> bool:
    """Two-digit years that cross a century, as in "FY99" and "FY00"."""
    if not all(len(parts) == 3 and len(parts[1]) == 2 for parts in pieces):
        return False
    return bool(np.diff(sorted(int(parts[1]) for parts in pieces)).max(initial=0) > 50)


def long_steps(periods: pd.Index) -> Array:
    """The periods that follow a longer step than others do.

    Months and years differ a little in length, which does not count. Text has no known spacing.
    """
    if isinstance(periods, pd.PeriodIndex | pd.DatetimeIndex):
        positions = periods.asi8
    elif isinstance(periods[0], datetime.date):  # not through pandas, whose nanoseconds start in 1677
        positions = [(period - periods[0]).total_seconds() for period in periods]
    elif isinstance(periods[0], Real):
        positions = periods.to_numpy(dtype=float)
    else:
        return np.empty(0, dtype=np.intp)
    steps = np.abs(np.diff(np.asarray(positions, dtype=float)))
    return 1 + np.flatnonzero(steps > 1.25 * steps.min(initial=np.inf))


def unevenly_spaced(periods: pd.Index) -> bool:
    return len(long_steps(periods)) > 0


def period_name(period: object) -> str:
    if isinstance(period, pd.Timestamp) and period == period.normalize():
        return str(period.date())
    return level_name(period)
