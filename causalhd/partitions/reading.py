"""One partition's usable rows, read so that nothing depends on the dtypes or the other rows that it happens to hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.rows import gaps_in, positive_weights
from causalhd.design.table import Table, as_column, as_labels
from causalhd.formula.columns import Column, level_name
from causalhd.formula.factors import Factor
from causalhd.formula.replay import holds_numbers
from causalhd.formula.terms import Roles, variables_of

_MISSING = np.uint64(1)  # the hash of a missing value, in a column of any kind


@dataclass(frozen=True)
class Rows:
    """Those that have a positive weight and every value that the formula needs."""

    positions: Array  # in the partition
    columns: dict[str, Column]
    weights: Array
    clusters: list[Array]  # for each clustering, the hash of each row's label
    strata: Array  # likewise, or zeros
    dropped: dict[str | tuple[str, str], int]  # "weightless" and "incomplete" rows, and ("gaps", column)

    def hashes(self, seed: int) -> Array:
        """Of each row's values."""
        columns = (hashed(self.columns[name]) for name in sorted(self.columns))
        mixture = self.strata + np.uint64(seed % 2**64)
        for own in (*columns, hashed(self.weights), *self.clusters):
            mixture = mixed(mixture, own)
        return mixture


@dataclass(frozen=True)
class Reader:
    roles: Roles
    clusters: tuple[str, ...]
    strata: str | None
    weights: str | None
    levels: Mapping[str, pd.CategoricalDtype] = field(default_factory=dict)  # in the whole frame, once it is surveyed

    @property
    def factors(self) -> list[Factor]:
        roles = self.roles
        return list(dict.fromkeys(f for term in (roles.outcome, *roles.treatments, *roles.controls) for f in term))

    @property
    def variables(self) -> list[str]:
        return variables_of([tuple(self.factors)])

    @property
    def names(self) -> list[str]:
        """Of all the columns that are read."""
        return list(dict.fromkeys([*self.variables, *self.labelled, *filter(None, [self.weights])]))

    @property
    def labelled(self) -> list[str]:
        return [*self.clusters, *filter(None, [self.strata])]

    def labels(self, part: pd.DataFrame) -> dict[str, pd.Categorical]:
        table = Table(part)
        return {name: as_labels(table.raw(name), name) for name in self.labelled}

    def groups(self, labels: Mapping[str, pd.Categorical], rows: Array) -> tuple[list[Array], Array]:
        """The hashes of some rows' clusters, which are nested in strata, and of their strata."""
        clusters = [_of_labels(labels[name][rows]) for name in self.clusters]
        if self.strata is None:
            return clusters, np.zeros(len(rows), dtype=np.uint64)
        strata = _of_labels(labels[self.strata][rows])
        return [mixed(strata, own) for own in clusters], strata

    def columns(self, part: pd.DataFrame) -> dict[str, Column]:
        """The formula's variables, on every row."""
        text = [name for name, dtype in part.dtypes.items() if isinstance(dtype, pd.StringDtype)]
        table = Table(part.astype(dict.fromkeys(text, "category")) if text else part)  # each level is then read once
        columns = {name: table.column(name) for name in self.variables}
        return columns | {
            name: pd.Categorical(columns[name]).set_categories(dtype.categories, dtype.ordered)
            for name, dtype in self.levels.items()
        }

    def rows(self, part: pd.DataFrame) -> Rows:
        table, columns, labels = Table(part), self.columns(part), self.labels(part)
        required = {name: columns[name] for factor in self.factors for name in factor.required}
        weights, wanted = np.ones(len(part)), np.ones(len(part), dtype=bool)
        if self.weights is not None:
            weights = required[self.weights] = as_column(table.raw(self.weights), self.weights)
            # A partition need not have a positive weight of its own.
            padded = weights if isinstance(weights, pd.Categorical) else np.append(weights, 1)
            wanted = positive_weights(self.weights, padded)[:-1]
        gaps, used = gaps_in(required | labels), wanted.copy()
        for gap in gaps.values():
            used &= ~gap
        dropped: dict[str | tuple[str, str], int] = {("gaps", k): int((gap & wanted).sum()) for k, gap in gaps.items()}
        dropped |= {"weightless": int((~wanted).sum()), "incomplete": int((wanted & ~used).sum())}
        rows = slice(None) if used.all() else used
        return Rows(
            np.flatnonzero(used),
            {name: values[rows] for name, values in columns.items()},
            weights[rows],
            *self.groups(labels, np.flatnonzero(used)),
            dropped,
        )


def mixed(one: Array, other: Array) -> Array:
    """The hash of a pair of hashes."""
    return pd.util.hash_array(one * np.uint64(3) + other)


def hashed(values: Column) -> Array:
    if isinstance(values, pd.Categorical):
        return _of_labels(values)
    numbers = values.astype(float) + 0.0  # which turns -0 into 0
    return np.where(np.isnan(numbers), _MISSING, pd.util.hash_array(numbers))


def _of_labels(labels: pd.Categorical) -> Array:
    """Whole numbers hash alike as integers and as floats, which they become in a partition that has a gap."""
    levels = labels.categories
    if holds_numbers(levels):
        numbers = levels.to_numpy(dtype=float)
        bits, is_whole = numbers.view(np.int64).copy(), np.isfinite(numbers) & (numbers == numbers.round())
        bits[is_whole] = levels[is_whole].astype(np.int64)
        own = pd.util.hash_array(bits)
    else:
        own = pd.util.hash_array(np.array([level_name(level) for level in levels.tolist()], dtype=object))
    return np.append(own, _MISSING)[labels.codes]
