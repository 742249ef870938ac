"""Columns as one-byte codes, so that a search for cuts needs histograms and no sorting."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel

BINS = 64  # so that the occupied bins of a node are the bits of one integer
MISSING = BINS  # the code of NaN; observed values have codes 0 to BINS - 1
_ENOUGH = 1 << 15  # rows that place quantiles as well as all would
_HALFWAY = 0.500123  # off centre, so that rounding never decides the side of a value midway between two others


@dataclass(frozen=True)
class Bins:
    """Quantile bins of each column. A column with at most `BINS` values has a bin for each."""

    cuts: Array  # p x BINS, rising and padded with inf; code b holds cuts[j, b - 1] < x <= cuts[j, b]

    @classmethod
    def of(cls, x: Array, rows: Array | None = None) -> "Bins":
        """Learnt from all rows of `x`, or from some positions. NaN is missing."""
        cuts = np.full((x.shape[1], BINS), np.inf)
        for edges, column in zip(cuts, np.asarray(x, dtype=float).T):
            column = column if rows is None else column[rows]
            step = max(1, len(column) // _ENOUGH)
            distinct = _place_cuts(np.sort(column[::step]), edges)
            if step > 1 and distinct < 4 * BINS:  # the rows passed over may hold rare values
                _place_cuts(np.sort(column), edges)
        return cls(cuts)

    @property
    def counts(self) -> Array:
        """How many bins each column uses, apart from the one for missing values."""
        return np.isfinite(self.cuts).sum(axis=1) + 1

    def codes(self, x: Array) -> Array:
        """n x p uint8, column-major. New rows beyond the range fall in the outermost bins."""
        codes = np.empty(x.shape, dtype=np.uint8, order="F")
        for j, edges in enumerate(self.cuts):
            _encode(np.require(x[:, j], float, ["C", "W"]), edges, codes[:, j])
        return codes


@kernel
def _place_cuts(ordered: Array, edges: Array) -> int:
    """Fill `edges` from a sorted column with NaN last, and return its number of distinct values."""
    ends, distinct = np.empty(len(ordered) + 1, dtype=np.int64), 0
    ends[0] = 0
    for i in range(len(ordered)):
        if ordered[i] == ordered[i] and (i + 1 == len(ordered) or ordered[i + 1] != ordered[i]):
            distinct += 1
            ends[distinct] = i + 1
    # A value that fills a bin alone counts as one bin's worth, which leaves the other bins to the rest.
    share, heavy = ends[distinct] / BINS, 0
    while distinct > BINS:
        found = light = 0
        for k in range(distinct):
            size = ends[k + 1] - ends[k]
            found += size > share
            light += size * (size <= share)
        if found == heavy:
            break
        share, heavy = light / (BINS - found), found
    for b in range(BINS):
        edges[b] = np.inf
    below, placed = 0.0, 0
    for k in range(1, distinct):
        below += min(ends[k] - ends[k - 1], share)
        reached = below + min(ends[k + 1] - ends[k], share) / 2 >= (placed + 1) * share * (1 - 1e-12)
        if placed < BINS - 1 and (distinct <= BINS or reached):
            low, high = ordered[ends[k] - 1], ordered[ends[k]]
            cut = low + _HALFWAY * (high - low)
            edges[placed] = cut if cut < high else low
            placed += 1
    return distinct


@kernel
def _encode(column: Array, edges: Array, codes: Array) -> None:
    for i in range(len(column)):
        value, code, step = column[i], 0, BINS // 2
        while step:  # a binary search without branches
            code += step * (value > edges[np.uint64(code + step - 1)])
            step //= 2
        codes[i] = code if value == value else MISSING
