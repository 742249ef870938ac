"""The conditions of a treatment rule, in the data's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.formula.columns import Column, level_name, rounded_or_levels
from causalhd.learners.summaries import MANY_LEVELS
from causalhd.results.variables import control_names, main_controls, variable


@dataclass(frozen=True)
class Condition:
    """`variable <= threshold` or `variable = level`; with `negated`, its opposite."""

    variable: str
    negated: bool
    threshold: float | None = None
    level: Any = None
    with_missing: bool = False  # the fit had rows without a value, and they meet the negated condition

    def __str__(self) -> str:
        if self.threshold == np.inf:
            return f"{self.variable} is {'missing' if self.negated else 'known'}"
        if self.threshold is None:
            text = f"{self.variable} {'!=' if self.negated else '='} {level_name(self.level)}"
        else:
            text = f"{self.variable} {'>' if self.negated else '<='} {level_name(self.threshold)}"
        return f"({text} or missing)" if self.negated and self.with_missing else text

    def holds(self, values: Column) -> Array:
        """Neither it nor its opposite holds for a missing value, unless the fit had some."""
        if self.threshold is None:
            met = pd.Series(values).isin([self.level]).to_numpy()
        else:
            met = np.asarray(values, dtype=float) <= self.threshold
        return (met != self.negated) & (self.with_missing | ~pd.isna(values))


def simplified(conditions: Sequence[Condition]) -> list[Condition]:
    """The conditions on a path down a tree, less those that a later one implies."""

    def implies(later: Condition, earlier: Condition) -> bool:
        narrows = not later.negated if later.threshold is None else later.negated == earlier.negated
        return later.variable == earlier.variable and narrows

    return [own for k, own in enumerate(conditions) if not any(implies(later, own) for later in conditions[k + 1 :])]


def meeting(conditions: Sequence[Condition], columns: Mapping[str, Column], rows: int) -> Array:
    """Which rows meet them all."""
    return np.all([np.ones(rows, dtype=bool), *(own.holds(columns[own.variable]) for own in conditions)], axis=0)


def rule_variables(design: Design, on: str | Sequence[str] | None) -> dict[str, Column]:
    """The controls that a rule may use. A number that the formula takes as a factor has levels, and no order."""
    encoder = design.controls.encoder
    known = control_names(design)
    if isinstance(on, str):
        on = [on] if on in known else [name.strip(" `") for name in on.split("+")]
    if on is not None and not (isinstance(on, list | tuple) and all(isinstance(name, str) for name in on)):
        raise CausalError(f"on= takes the names of controls, not a {type(on).__name__}.")
    factors = {factor.variables[0] for factor in encoder.levels if factor.lists_levels}
    if on is None:  # a rule that names one of hundreds of levels would only fit noise
        large = {factor.variables[0] for factor, levels in encoder.levels.items() if len(levels) >= MANY_LEVELS}
        on = [name for name in main_controls(design) if name not in large]
    columns = {name: rounded_or_levels(variable(design, name)) for name in on}
    return {
        name: pd.Categorical(own).remove_unused_categories() if name in factors or own.dtype == "category" else own
        for name, own in columns.items()
    }


@dataclass(frozen=True)
class Feature:
    """What a tree may cut: a number, or whether a factor has one `level`."""

    variable: str
    values: Column
    level: Any = None

    def codes(self, most: int) -> Array:
        """Ordered codes, with missing values last. More than `most` values are merged at their quantiles."""
        if self.level is not None:
            return np.asarray(self.values != self.level, dtype=np.int32)
        known = ~np.isnan(self.values)
        tops = np.unique(self.values[known])
        if len(tops) > most:
            tops = np.unique(np.quantile(self.values[known], np.arange(1, most + 1) / most, method="lower"))
        return tops.searchsorted(self.values).astype(np.int32)

    def condition(self, below: Array, negated: bool) -> Condition:
        """The condition that picks the rows `below` a cut, or the others."""
        with_missing = bool(pd.isna(self.values).any())
        if self.level is not None:
            return Condition(self.variable, negated, level=self.level, with_missing=with_missing)
        values = np.asarray(self.values)
        low, high = values[below].max(), np.nanmin(values[~below], initial=np.inf)
        if np.isin(values, (0, 1)).all():
            return Condition(self.variable, False, level=int(negated))
        return Condition(self.variable, negated, _roundest(float(low), float(high)), with_missing=with_missing)


def features_of(columns: Mapping[str, Column]) -> list[Feature]:
    features = []
    for name, values in columns.items():
        levels = values.categories.tolist() if isinstance(values, pd.Categorical) else [None]
        features += [Feature(name, values, level) for level in levels]
    return features


def _roundest(low: float, high: float) -> float:
    """A short number that parts two neighbouring values, so that the rule as printed is the rule."""
    if low.is_integer() and high.is_integer():
        return low
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(1, 18))
    return next((value for value in rounded if low < value < high or value == np.inf), low)
