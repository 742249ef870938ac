"""Terms and data to a matrix, with an indicator for every level, and the same again for new data."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.formula.columns import Column, is_long, level_name
from causalhd.formula.factors import Factor, Value, evaluate
from causalhd.formula.terms import Term
from causalhd.limits import require_size

Values: TypeAlias = dict[Factor, Value]


class Encoder:
    """Builds the columns of some terms. The first data that it sees fix the levels, knots and centres."""

    def __init__(self, terms: Sequence[Term]) -> None:
        self.terms = terms
        self.names: list[str] = []
        self.term_of: list[int] = []  # for each column, its position in `terms`
        self.levels: dict[Factor, pd.Index] = {}
        self._states: dict[Factor, dict[str, Any]] = {}

    def matrix(self, columns: Mapping[str, Column], rows: int) -> Array:
        """A new float64 matrix in column-major order, with NaN where a value is missing."""
        factors = dict.fromkeys(itertools.chain(*self.terms))
        values: Values = {factor: self.evaluate(factor, columns) for factor in factors}
        labels = {
            factor: [f"{factor.name}[{level_name(level)}]" for level in value.categories]
            if isinstance(value, pd.Categorical)
            else list(value)
            for factor, value in values.items()
        }
        widths = [math.prod(len(labels[factor]) for factor in term) for term in self.terms]
        require_size(rows, sum(widths))
        if not self.names:
            self.term_of = np.repeat(np.arange(len(widths)), widths).tolist()
            self.names = [
                ":".join(parts)
                for term in self.terms
                for parts in itertools.product(*(labels[factor] for factor in term))
            ]
        matrix = np.empty((rows, sum(widths)), order="F")
        with np.errstate(over="ignore"):  # the design refuses what is not finite, by name
            products = (column for term in self.terms for column in _products(term, values))
            for j, column in enumerate(products):
                matrix[:, j] = column
        return matrix

    def evaluate(self, factor: Factor, columns: Mapping[str, Column]) -> Value:
        """The factor's values, with the levels that it had at first."""
        if factor.code or is_long(columns[factor.name]):
            self._states.setdefault(factor, {})
        value = evaluate(factor, columns, self._states.get(factor, {}), new_rows=bool(self.names))
        if self.names and isinstance(value, pd.Categorical) != (factor in self.levels):
            held = "categories" if factor in self.levels else "numbers"
            raise CausalError(f"{factor.name!r} held {held} in the fit, and does not now. Convert it.")
        if not isinstance(value, pd.Categorical):
            return value
        value = value.remove_unused_categories()
        levels = self.levels.setdefault(factor, value.categories)
        if len(unseen := value.categories[~value.categories.isin(levels)]):
            raise CausalError(
                f"{factor.name!r} has the level {level_name(unseen[0])!r}, which the fit never saw. "
                "Recode or leave out those rows."
            )
        return value.set_categories(levels)


def _columns(value: Value) -> Iterator[Array]:
    if not isinstance(value, pd.Categorical):
        return iter(value.values())
    unknown = np.where(value.codes < 0, np.nan, 0.0)
    return (unknown + (value.codes == code) for code in range(len(value.categories)))


def _products(term: Term, values: Values) -> Iterator[Array]:
    """One column at a time, so that a factor's indicators are never held twice."""
    first, *rest = term
    for column in _columns(values[first]):
        if rest:
            yield from (column * other for other in _products(tuple(rest), values))
        else:
            yield column
