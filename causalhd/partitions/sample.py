"""The rows on which terms are chosen. Which they are depends on their values, and not on where they lie.

A row's hash decides whether it is drawn. Equal rows share a hash, so they are first counted over the whole frame, and
then drawn in proportion. A few witnesses are added, so that the sample lacks no level and no extreme value.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.formula.terms import variables_of
from causalhd.partitions import passes
from causalhd.partitions.reading import Reader, Rows, hashed, mixed
from causalhd.partitions.survey import Survey

MOST_ROWS = 250_000  # on which the search for terms takes some tens of seconds
_MOST_CELLS = 15_000_000  # 120 MB, of which a fit makes a few copies
_FEWEST_ROWS = 20_000  # however wide they are, so that there are several for each level
_MOST_ARMS = 20  # values of a treatment; with more it is taken for a dose
_RARE_SHARE = 0.4  # of the sample, shared out among the arms or the outcomes so that a rare one has rows enough


def rows_for(width: int) -> int:
    """The size of the sample."""
    return min(MOST_ROWS, max(_MOST_CELLS // width, _FEWEST_ROWS))


@dataclass(frozen=True)
class Drawn:
    frame: pd.DataFrame
    stands_for: Array  # how many of the whole frame's rows each of these does


@dataclass(frozen=True)
class _Rule:
    reader: Reader
    seed: int
    rate: float
    rates: dict[str, pd.Series]  # by the value of a treatment with arms, or of an outcome with two values
    levelled: list[str]  # the variables whose every value needs a witness

    def rate_of(self, rows: Rows) -> Array:
        rate = np.full(len(rows.positions), self.rate)
        for name, rates in self.rates.items():
            codes, values = pd.factorize(rows.columns[name])
            rate = np.maximum(rate, np.append(rates.reindex(np.asarray(values, dtype=object)), 0)[codes])
        return rate.clip(max=1)


def draw(parts: Sequence[Any], survey: Survey, seed: int) -> Drawn:
    reader, counts = survey.reader, survey.counts
    size = rows_for(len(reader.variables) + sum(len(counts[name]) for name in reader.levels))
    most = dict.fromkeys(variables_of([reader.roles.outcome]), 2)
    most |= dict.fromkeys(variables_of(reader.roles.treatments), _MOST_ARMS)
    grouping = {name: counts[name] for name in most if name in counts and 0 < len(counts[name]) <= most[name]}
    rates = {name: _RARE_SHARE * size / len(own) / own for name, own in grouping.items()}
    rule = _Rule(reader, seed, size / survey.rows, rates, list(counts))

    listed = passes.mapped(_listed, parts, rule)
    like = pd.DataFrame({"key": np.empty(0, np.uint64), "expected": np.empty(0)})
    totals = passes.totals_by_key([own[0] for own in listed], like, survey.rows)
    copies, witnesses = passes.computed(
        passes.merged(passes.mapped(_copies, totals), pd.concat), passes.merged([own[1] for own in listed], _firsts)
    )
    keys = copies.index.union(pd.Index(witnesses["key"].unique())).sort_values()
    (frame,) = passes.computed(passes.merged(passes.mapped(_fetched, parts, rule, keys), _distinct))
    if len(frame) < len(keys):
        raise CausalError("The Dask frame gives other rows each time that it is computed. Seed it, or persist it.")
    frame, copies = frame.sort_index(), copies.reindex(keys, fill_value=0).to_numpy()
    stands_for = np.where(copies > 0, 1 / rule.rate_of(reader.rows(frame)), 1.0)
    repeated = np.arange(len(frame)).repeat(np.maximum(copies, 1))
    return Drawn(frame.iloc[repeated].reset_index(drop=True), stands_for[repeated])


def _listed(part: pd.DataFrame, rule: _Rule) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each row's hash and chance; and the partition's candidates for witnesses."""
    rows = rule.reader.rows(part)
    keys = rows.hashes(rule.seed)
    return pd.DataFrame({"key": keys, "expected": rule.rate_of(rows)}), _witnesses(rows, keys, rule)


def _witnesses(rows: Rows, keys: Array, rule: _Rule) -> pd.DataFrame:
    """Of each group, the row with the least `value`: a level in one arm, or one end of a column of numbers."""
    cell = np.zeros(len(keys), dtype=np.uint64)
    for name in rule.rates:
        cell = mixed(cell, hashed(rows.columns[name]))
    found = [pd.DataFrame({"variable": 0, "group": cell[:0], "value": 0.0, "key": keys[:0]})]
    ends = []
    for number, (name, values) in enumerate(rows.columns.items(), 1):
        if name in rule.levelled:
            least = pd.Series(keys).groupby(mixed(cell, hashed(values))).min()
            found.append(pd.DataFrame({"variable": number, "group": least.index, "value": 0.0, "key": least.array}))
        elif not (gaps := np.isnan(numbers := np.asarray(values, dtype=float))).all():
            for side, end in enumerate((np.nanmin(numbers), np.nanmax(numbers))):
                ends.append((number, side, -end if side else end, keys[(numbers == end) & ~gaps].min()))
    columns = [("variable", int), ("group", np.uint64), ("value", float), ("key", np.uint64)]
    return pd.concat([*found, pd.DataFrame(np.array(ends, dtype=columns))])


def _firsts(witnesses: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(witnesses).sort_values(["value", "key"]).drop_duplicates(["variable", "group"])


def _copies(totals: pd.DataFrame) -> pd.Series:
    """The expected number of each distinct row, rounded up or down at random by its hash."""
    copies = (totals["expected"] + totals.index.to_numpy() / 2**64).astype(np.intp)
    return copies[copies > 0]


def _fetched(part: pd.DataFrame, rule: _Rule, wanted: pd.Index) -> pd.DataFrame:
    rows = rule.reader.rows(part)
    keys = pd.Index(rows.hashes(rule.seed))
    taken = keys.isin(wanted) & ~keys.duplicated()
    return part.iloc[rows.positions[taken]].set_axis(keys[taken])


def _distinct(pieces: Sequence[pd.DataFrame]) -> pd.DataFrame:
    whole = passes.joined(pieces)
    return whole[~whole.index.duplicated()]
