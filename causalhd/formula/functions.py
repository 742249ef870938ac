"""The functions that a term may call: formulaic's, and those that users of R and Stata expect."""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import UNSET, TreatmentContrasts
from formulaic.utils.stateful_transforms import stateful_transform

from causalhd.formula.columns import level_name
from causalhd.limits import require_size


def _categorical(values: Any, contrasts: Any = None, *, levels: Any = None, ref: Any = None) -> pd.Categorical:
    """`C()`. Every level gets an indicator, so of a contrast only its reference level matters."""
    coded = pd.Categorical(values)
    if levels is not None:
        left_out = [level for level in coded.remove_unused_categories().categories if level not in levels]
        if left_out:
            raise ValueError(f"levels= leaves out {level_name(left_out[0])}")
        coded = coded.set_categories(list(levels))
    contrasts = contrasts() if isinstance(contrasts, type) else contrasts
    if contrasts is not None and not isinstance(contrasts, TreatmentContrasts):
        raise ValueError("every level gets its own indicator, so leave the contrast out")
    if contrasts is not None and contrasts.base is not UNSET:
        ref = contrasts.base
    if ref is None:
        return coded
    # R names the levels of a number in quotes.
    first = [level for level in coded.categories if ref in (level, level_name(level))]
    if not first:
        raise ValueError(f"{ref!r} is not one of its levels")
    return coded.reorder_categories(sorted(coded.categories, key=lambda level: level != first[0]))


def _sized(basis: Callable[..., Any], **defaults: Any) -> Callable[..., Any]:
    """A basis that is refused before it is built if its columns are too many."""

    def checked(values: Any, *arguments: Any, _state: Any = None, **named: Any) -> Any:
        counts = [*arguments[:1], named.get("df"), named.get("degree")]
        width = max((count for count in counts if isinstance(count, int)), default=1)
        require_size(len(values), width)
        if not _state and width > len(values):
            raise ValueError(f"{width:,} columns cannot be fitted to {len(values):,} rows")
        return basis(values, *arguments, _state=_state, **defaults | named)

    return checked


@stateful_transform
def _natural_spline(values: Any, df: int | None = None, knots: Any = None, _state: Any = None) -> Any:
    """R's `ns()`: `df` columns beside the intercept. With no inner knot it is a line."""
    if knots is None and df in (None, 1):
        return {1: values}
    knots = None if knots is None else np.atleast_1d(knots)
    return _sized(TRANSFORMS["cr"])(values, df=df, knots=knots, constraints="center", _state=_state)


@stateful_transform
def _polynomial(values: Any, degree: int = 1, raw: bool = False, _state: Any = None) -> Any:
    """`poly()`, with its columns numbered by degree whether raw or not."""
    basis = np.asarray(_sized(TRANSFORMS["poly"])(values, degree, raw=raw, _state=_state))
    return dict(enumerate(basis.T, start=1))


@stateful_transform
def _cut(values: Any, breaks: Any, right: bool = True, include_lowest: bool = False, _state: Any = None) -> Any:
    """R's `cut()`: intervals between the breaks, or that many of equal width."""
    if not _state:
        _state["breaks"] = pd.cut(values, breaks, right=right, retbins=True)[1]
    intervals = pd.Categorical(pd.cut(values, _state["breaks"], right=right, include_lowest=include_lowest))
    ends = [f"{end:.6g}" for end in _state["breaks"]]
    return intervals.rename_categories([f"{low} to {high}" for low, high in pairwise(ends)])


def _summary(statistic: str) -> Callable[..., Any]:
    """A statistic of the observed values, whatever R's `na.rm` says."""
    return lambda values, na_rm=True: pd.Series(values).agg(statistic)


def _combined(*parts: Any) -> list[Any]:
    return [value for part in parts for value in (part if np.ndim(part) else [part])]


def _is_among(values: Any, *choices: Any) -> Any:
    """As in R, 1 and "1" match."""
    codes, found = pd.factorize(pd.Series(values), use_na_sentinel=False)
    wanted = _combined(*choices)
    return (found.isin(wanted) | found.astype(object).map(level_name).isin(list(map(level_name, wanted))))[codes]


def _indicators_of_fixest(values: Any, *others: Any, ref: Any = None) -> pd.Categorical:
    if others:
        raise ValueError("write i(a, b) as C(a):b")
    return _categorical(values, ref=ref)


def _interaction(*factors: Any) -> pd.Categorical:
    return pd.Categorical([":".join(map(level_name, row)) for row in zip(*factors)])


def _survival(*parts: Any, **named: Any) -> None:
    """`fit` reads this outcome before any term is computed, so a call that arrives here is out of place."""
    raise ValueError("Surv() can only be a whole outcome of fit(), compare() or monte_carlo()")


# These see integers of any length as they are. The others get floats.
LABEL_FUNCTIONS: dict[str, Any] = {
    **dict.fromkeys(("C", "factor", "as_factor", "as_character"), _categorical),
    "i": _indicators_of_fixest,
    **dict.fromkeys(("ifelse", "if_else", "cond"), np.where),
    **dict.fromkeys(("is_na", "missing"), pd.isna),
    "relevel": lambda values, ref: _categorical(values, ref=ref),
    "I": TRANSFORMS["I"],
    "inlist": _is_among,
    "interaction": _interaction,
}
# lag() would depend on the order of the rows, and formulaic's exp10 is x**10.
FUNCTIONS: dict[str, Any] = {
    **{name: value for name, value in TRANSFORMS.items() if name not in ("lag", "hashed", "Q")},
    **LABEL_FUNCTIONS,
    **{name: stateful_transform(_sized(TRANSFORMS[name])) for name in ("cr", "cs", "cc")},
    **{name: _summary(name) for name in ("mean", "median", "min", "max", "sum", "var")},
    **{name: getattr(np, name) for name in ("sqrt", "log1p", "abs", "floor", "round", "sign", "sin", "cos", "tanh")},
    "bs": stateful_transform(_sized(TRANSFORMS["bs"], extrapolation="extend")),  # new rows may lie beyond the fit's
    "ns": _natural_spline,
    "poly": _polynomial,
    "cut": _cut,
    "sd": _summary("std"),
    "quantile": lambda values, probs, na_rm=True: np.nanquantile(values, probs),
    "log": lambda values, base=np.e: np.log(values) / np.log(base),  # numpy's second argument is where to write
    "ln": np.log,
    "exp10": lambda values: 10.0**values,
    "asinh": np.arcsinh,
    "ceiling": np.ceil,
    "pmin": lambda *values: reduce(np.minimum, values),
    "pmax": lambda *values: reduce(np.maximum, values),
    "inrange": lambda values, low, high: (low <= values) & (values <= high),
    "as_numeric": lambda values: np.asarray(values, dtype=float),
    "as_integer": lambda values: np.trunc(np.asarray(values, dtype=float)),
    "rank": lambda values: pd.Series(values).rank(),
    "c": _combined,
    "Surv": _survival,
    "range": range,
    "pd": pd,
    "NA": None,
}
