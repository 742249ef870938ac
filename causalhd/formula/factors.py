"""One factor of a term: a column of the data, or a Python expression in columns."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.formula import replay
from causalhd.formula.columns import Column, is_long, origin_of
from causalhd.formula.edits import dropping, replacing, written
from causalhd.formula.expressions import handled_when_missing, makes_gaps

Value: TypeAlias = pd.Categorical | dict[str, Array]  # levels, or numeric columns by name

_READS_OTHER_ROWS = "reads other rows"


class Factor(NamedTuple):
    """`code` is empty for a bare column; otherwise it reads `variables[i]` under the name `_i`."""

    name: str
    variables: tuple[str, ...]
    code: str = ""

    @property
    def text(self) -> str:
        """As a formula spells it."""
        return self.name if self.code else written(self.name)

    @property
    def required(self) -> tuple[str, ...]:
        """The columns without which it is missing: all but those that it fills in or tests for gaps."""
        handled = handled_when_missing(self.code) if self.code else ()
        return tuple(name for i, name in enumerate(self.variables) if f"_{i}" not in handled)

    @property
    def has_own_gaps(self) -> bool:
        """Where it is missing cannot be told from its columns alone."""
        return bool(self.code) and (self.required != self.variables or makes_gaps(self.code))

    @property
    def lists_levels(self) -> bool:
        """It is `C()` of a bare column, perhaps with a reference level."""
        return self.code.startswith(("C(_0)", "C(_0,", "i(_0)", "i(_0,", "relevel(_0,", "relevel(C(_0),"))


def lookup(name: str) -> Factor:
    return Factor(name, (name,))


def evaluate(factor: Factor, columns: Mapping[str, Column], state: dict[str, Any], new_rows: bool = False) -> Value:
    """The factor's values, which are missing wherever a column that it requires is.

    `state` learns knots, centres and summaries from the rows of the fit, and replays them on `new_rows`.
    """
    if not factor.code:
        values = columns[factor.name]
        return values if isinstance(values, pd.Categorical) else {factor.name: _floats(values, state, new_rows)}
    try:
        if new_rows and state.get(_READS_OTHER_ROWS):
            raise replay.NotReplayable
        value = _computed(factor, columns, state, new_rows)
    except CausalError:
        raise
    except replay.NotReplayable:
        raise CausalError(
            f"The term {factor.name} gives a row a value that depends on the other rows, so it cannot be carried "
            "over to new ones. Compute it as a column, for the fitted and the new rows alike, and fit again."
        ) from None
    except Exception as error:  # a formula is code, so anything can go wrong
        text = [name for name in factor.variables if isinstance(columns[name], pd.Categorical)]
        hint = f" {text[0]!r} holds text or categories, not numbers." if text else ""
        edits = [replacing(factor.name, f"C({written(name)})") for name in text if len(factor.variables) == 1]
        raise CausalError(f"Cannot compute the term {factor.name}: {error}.{hint}", edits=edits) from None
    if not new_rows and replay.may_read_other_rows(factor.code):
        state[_READS_OTHER_ROWS] = not _is_the_same_on_fewer_rows(factor, columns, state, value)
    return value


def missing_rows(value: Value) -> Array:
    return value.codes < 0 if isinstance(value, pd.Categorical) else np.isnan([*value.values()]).any(axis=0)


def _floats(values: Array, state: dict[str, Any], new_rows: bool) -> Array:
    if not is_long(values) and "origin" not in state:
        return values
    origin = state.get("origin", 0) if new_rows else state.setdefault("origin", origin_of(values))
    return (values - origin).astype(float)


def _computed(factor: Factor, columns: Mapping[str, Column], state: dict[str, Any], new_rows: bool) -> Value:
    gaps = {name: pd.isna(columns[name]) for name in factor.variables}
    required = factor.required
    observed = np.ones(len(columns[factor.variables[0]]), dtype=bool)
    for name in required:
        observed &= ~gaps[name]
    inputs = {}
    for i, name in enumerate(factor.variables):
        column = pd.Series(columns[name][observed])
        takes_new_levels = name not in required and column.dtype == "category"
        inputs[f"_{i}"] = column.astype(object) if takes_new_levels else column
    values = replay.run(factor.code, inputs, state, new_rows)
    return _spread(factor, values, observed, np.any([*gaps.values()], axis=0)[observed] | makes_gaps(factor.code))


def _is_the_same_on_fewer_rows(factor: Factor, columns: Mapping[str, Column], state: dict, value: Value) -> bool:
    """Ranks, running totals and the like show themselves when the rows are shuffled and most are left out."""

    def cells(value: Value) -> Array:
        return np.asarray(value, dtype=str) if isinstance(value, pd.Categorical) else np.column_stack([*value.values()])

    whole = cells(value)
    order = np.random.default_rng(0).permutation(len(whole))
    extremes = [[whole.argmin(axis=0).flat[0]], [whole.argmax(axis=0).flat[0]]]
    for rows in (order[: len(order) // 2], order[len(order) // 2 :], *extremes):
        try:
            part = cells(_computed(factor, {name: columns[name][rows] for name in factor.variables}, state, True))
            same = part == whole[rows] if whole.ndim == 1 else np.isclose(part, whole[rows], 1e-9, 0, equal_nan=True)
        except Exception:  # the code ran on all the rows, so it needs them
            return False
        if not same.all():
            return False
    return True


def _spread(factor: Factor, values: Any, observed: Array, incomplete: Array) -> Value:
    """Put values computed on the observed rows back among all rows. Only an `incomplete` row may have none."""
    name = factor.name
    if not isinstance(values, dict) and np.ndim(values) == 1 and not _is_numeric(values):
        levels = pd.Categorical(values)
        levels = levels.remove_categories(levels.categories[levels.categories == "nan"])  # np.nan among text
        _require_defined(factor, (levels.codes >= 0) | incomplete)
        codes = np.full(len(observed), -1)
        codes[observed] = levels.codes
        return pd.Categorical.from_codes(codes, levels.categories)
    if not isinstance(values, dict) and np.ndim(values) == 2:
        values = dict(enumerate(np.asarray(values).T))
    named = {f"{name}[{k}]": v for k, v in values.items()} if isinstance(values, dict) else {name: values}
    block = np.full((len(named), len(observed)), np.nan)
    for row, computed in zip(block, named.values()):
        if np.shape(computed) != (observed.sum(),) or np.iscomplexobj(computed):
            raise ValueError("it does not give one real number for each row")
        row[observed] = computed
        _require_defined(factor, np.isfinite(row[observed]) | (np.isnan(row[observed]) & incomplete))
    return dict(zip(named, block))


def _is_numeric(values: Any) -> bool:
    return pd.api.types.is_numeric_dtype(values) or replay.holds_numbers(values)


def _require_defined(factor: Factor, defined: Array) -> None:
    if not defined.all():
        tamed = [f"{function}({factor.name.partition('(')[2]}" for function in ("log1p", "asinh")]
        edits = [replacing(factor.name, new) for new in tamed] if factor.code.startswith(("log(", "np.log(")) else []
        raise CausalError(
            f"The term {factor.name} is infinite or undefined in {(~defined).sum():,} of the rows, though its "
            "columns are observed there. Change the transform; dropping those rows would select the sample.",
            edits=[*edits, dropping([factor.name])],
        )
