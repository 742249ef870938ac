"""The first pass: how many rows can be used, and which values they take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from causalhd.design.rows import MOST_MISSING
from causalhd.design.table import Table, as_labels
from causalhd.design.text import missing_ids, missing_mark, printed_gaps
from causalhd.errors import CausalError, counted, listing
from causalhd.formula.columns import Column
from causalhd.formula.replay import holds_numbers
from causalhd.formula.terms import variables_of, without_columns
from causalhd.partitions import passes
from causalhd.partitions.passes import Sums
from causalhd.partitions.reading import Reader

MOST_LEVELS = 5000  # of one column; each takes a dense column, and some rows of the sample


@dataclass(frozen=True)
class Tally:
    """What a variable holds, in some partitions."""

    counts: pd.Series | None  # of its values in the usable rows; None if they are too many, or of no interest
    has_numbers: bool
    levels: pd.CategoricalDtype | None  # if it has text or categories

    def __add__(self, other: "Tally") -> "Tally":
        counts = None if self.counts is None or other.counts is None else self.counts.add(other.counts, fill_value=0)
        dtypes = [own.levels for own in (self, other) if own.levels is not None]
        return Tally(
            counts if counts is not None and len(counts) <= MOST_LEVELS else None,
            self.has_numbers or other.has_numbers,
            reduce(passes.common_levels, dtypes[: 1 if counts is None else 2]) if dtypes else None,
        )


@dataclass(frozen=True)
class Survey:
    reader: Reader  # which now knows every level
    sums: Sums

    @classmethod
    def of(cls, parts: Sequence[Any], reader: Reader) -> "Survey":
        sums = passes.total(_surveyed, parts, reader)
        tallies = {name: sums["tally", name] for name in reader.variables if ("tally", name) in sums}
        listed = {factor.variables[0] for factor in reader.factors if factor.lists_levels}
        for name, tally in tallies.items():
            if tally.has_numbers and tally.levels is not None:
                raise _of_two_kinds(name)
            if tally.counts is None and (tally.levels is not None or name in listed):
                raise CausalError(
                    f"{name!r} has over {MOST_LEVELS:,} levels, which is too many for a Dask frame. Leave it out, "
                    "merge its levels, or convert it to numbers if that is what it holds.",
                    edits=[without_columns([name], reader.roles.controls)],
                )
        for name in reader.labelled:
            if {("numbers", name), ("text", name)} <= sums.keys():
                raise _of_two_kinds(name)
            if {("mark is a gap", name), ("mark is a group", name)} <= sums.keys():
                raise CausalError(
                    f"{name!r} has a label such as 'NA', which looks like a missing value in only some partitions. "
                    "Read it as one with na_values=, or rename it."
                )
        levels = {name: tally.levels for name, tally in tallies.items() if tally.levels is not None}
        return cls(replace(reader, levels=levels), sums)

    @property
    def rows(self) -> int:
        return self.sums["rows"]

    @property
    def mean_weight(self) -> float:
        return self.sums["weight"] / self.rows

    @property
    def counts(self) -> dict[str, pd.Series]:
        """Of each value, for the variables that may stand for levels."""
        tallies = ((name, self.sums["tally", name]) for name in self.reader.variables)
        return {name: tally.counts for name, tally in tallies if tally.counts is not None}

    def dropped(self, missing: str | None, used: int | None = None) -> list[str]:
        """Notes on the rows that are left out, or the refusal that `missing=` asks for.

        The terms that make gaps of their own, as `ifelse(x < 0, NA, x)` does, leave only `used` rows.
        """
        gaps = {key[1]: count for key, count in self.sums.items() if key[0] == "gaps" and count}
        total, weightless = self.rows + self.sums["incomplete"], self.sums["weightless"]
        notes = [f"Dropped {counted(weightless, 'row')} with zero weight."] if weightless else []
        if total == 0:
            raise CausalError(f"The weights {self.reader.weights!r} are zero in every row. Give positive weights.")
        if used is not None and used < self.rows:
            gaps["the formula's terms"] = self.rows - used
        if (lost := total - (self.rows if used is None else used)) == 0:
            return notes
        worst = sorted(gaps, key=lambda name: (-gaps[name], name))
        found = f"{lost:,} of {total:,} rows have missing values: {listing(f'{k} ({gaps[k]:,})' for k in worst)}."
        if missing == "raise":
            raise CausalError(f"{found} Fill them in, or drop those rows.", {"missing": "drop"})
        if lost == total or (missing is None and lost > MOST_MISSING * total):
            raise CausalError(
                f"{found} Leave out the worst columns.",
                {"missing": "drop"},
                edits=[without_columns(worst[:k], self.reader.roles.controls) for k in (1, len(worst))],
            )
        return [*notes, f"{found} They were dropped, which biases the effect if gaps go with the outcome."]


def _of_two_kinds(name: str) -> CausalError:
    return CausalError(
        f"{name!r} holds numbers in some partitions and text in others. Give it one dtype when you read it."
    )


def _readings_of(name: str, raw: pd.Series) -> Sums:
    """How this partition's labels of clusters or strata are read, which the others must agree with."""
    given, read = pd.Categorical(raw).categories, as_labels(raw, name)
    found = {
        "numbers" if holds_numbers(read.categories) else "text": (read.codes >= 0).any(),
        "mark is a gap": set(missing_ids(given)) - set(printed_gaps(given)),
        "mark is a group": not holds_numbers(read.categories) and missing_mark(read) is not None,
    }
    return {(reading, name): 1 for reading, is_so in found.items() if is_so}


def _surveyed(part: pd.DataFrame, reader: Reader) -> Sums:
    rows, roles = reader.rows(part), reader.roles
    sums: Sums = rows.dropped | {"rows": len(rows.positions), "weight": rows.weights.sum()}
    for name in reader.labelled:
        sums |= _readings_of(name, Table(part).raw(name))
    if len(rows.positions) == 0:
        return sums
    computed = [(factor,) for factor in reader.factors if factor.code]
    may_be_levels = set(variables_of([roles.outcome, *roles.treatments, *computed]))
    return sums | {("tally", name): _tally(values, name in may_be_levels) for name, values in rows.columns.items()}


def _tally(values: Column, may_be_levels: bool) -> Tally:
    is_text = isinstance(values, pd.Categorical)
    counts = None
    # The first rows settle it for a column of measurements.
    if is_text or (may_be_levels and len(pd.unique(values[: 2 * MOST_LEVELS])) <= MOST_LEVELS + 1):
        counts = pd.Series(values).value_counts(sort=False)
        counts = counts.set_axis(counts.index.astype(object))[counts.to_numpy() > 0]
    is_seen = not np.all(pd.isna(values))
    if not is_seen:
        return Tally(pd.Series(index=pd.Index([], dtype=object), dtype=float), False, None)
    return Tally(
        counts if counts is not None and len(counts) <= MOST_LEVELS else None,
        not is_text,
        values.dtype if is_text else None,
    )
