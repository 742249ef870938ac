"""The strata of a frame, and their part in the sandwich, as in `design/sampling.py`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError, counted
from causalhd.partitions import passes
from causalhd.partitions.passes import Sums
from causalhd.partitions.reading import Reader

_UNITS = pd.DataFrame({"key": np.empty(0, np.uint64), "stratum": np.empty(0, np.uint64), "rows": np.empty(0)})


@dataclass(frozen=True, eq=False)
class Strata:
    name: str
    unit: str  # "cluster" or "row"
    drawn: pd.Series  # the units in each stratum, by its hash; those whose rows are all dropped count too

    @classmethod
    def of(cls, parts: Sequence[Any], reader: Reader, rows: int) -> "Strata":
        assert reader.strata is not None
        units = passes.mapped(_units, parts, reader)
        units = passes.totals_by_key(units, _UNITS, rows) if reader.clusters else units
        drawn = pd.Series(passes.total(_counted, units)["drawn"]).sort_index()
        return cls(reader.strata, "cluster" if reader.clusters else "row", drawn)

    def sums(self, strata: Array, terms: Array) -> Sums:
        """Of some units, given the hash of each one's stratum."""
        codes, drawn = self.drawn.index.get_indexer(strata), np.maximum(self.drawn.to_numpy(), 2)
        totals = [np.bincount(codes, own, len(drawn)) for own in (np.ones(len(codes)), *terms.T)]
        return {"products": (terms.T * (drawn / (drawn - 1))[codes]) @ terms, "by stratum": np.column_stack(totals)}

    def sandwich(self, sums: Sums) -> tuple[Array, int]:
        """From the `sums` of all the units; and the number of strata that they lie in."""
        used, drawn = sums["by stratum"][:, 0] > 0, self.drawn.to_numpy()
        if lonely := np.count_nonzero(used & (drawn < 2)):
            raise CausalError(
                f"In {counted(lonely, 'level')} of {self.name!r} there is only one {self.unit}, which shows no "
                "variance. Merge each with a like stratum. Without strata the error is a little too large.",
                {"strata": None},
            )
        totals = sums["by stratum"][used, 1:]
        return sums["products"] - totals.T @ (totals / (drawn[used, None] - 1)), np.count_nonzero(used)


def _units(part: pd.DataFrame, reader: Reader) -> pd.DataFrame:
    labels = reader.labels(part)
    known = np.all([own.codes >= 0 for own in labels.values()], axis=0)
    clusters, strata = reader.groups(labels, np.flatnonzero(known))
    return pd.DataFrame({"key": clusters[0] if clusters else strata, "stratum": strata, "rows": 1.0})


def _counted(units: pd.DataFrame) -> Sums:
    return {"drawn": Counter(units.reset_index()["stratum"].value_counts().to_dict())}
