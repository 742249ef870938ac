"""The rows that `trim=` leaves out, and whom the answer is then for."""

from dataclasses import dataclass, field

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, counted, listing, require_between
from causalhd.overlap.check import propensities
from causalhd.scores.checks import NoCounterparts
from causalhd.scores.propensity import Arms

_MOST_REGIONS = 20  # beyond which nobody could say whom the answer is for


@dataclass(frozen=True)
class Trimming:
    rows: Array = field(default_factory=lambda: np.empty(0, np.intp))  # positions in the caller's data
    by_bound: str = ""  # what a bound on the propensity dropped
    regions: tuple[str, ...] = ()

    def by_propensity(self, design: Design, estimand: str, trim: float | str) -> "Trimming":
        """Without the rows where an arm that the estimand needs has a propensity under `trim`."""
        if isinstance(trim, str | bool):
            raise CausalError(f"trim= is 'auto' or a number between 0 and 0.5, not {trim!r}.", {"trim": "auto"})
        require_between("trim", trim, 0, 0.5)
        part, dropped = design.assignment, (propensities(design)[:, Arms.of(design, estimand).modelled] < trim).any(1)
        counts = np.bincount(part.arm[dropped], minlength=len(part.levels))
        by_arm = listing(f"{count:,} with {part.name} = {level}" for count, level in zip(counts, part.levels))
        found = f"trim={trim:g} dropped {dropped.sum():,} of {design.n:,} rows ({by_arm})."
        if (counts == np.bincount(part.arm)).any():
            raise CausalError(
                f"{found} That empties an arm: trim less, or use fewer controls.", {"trim": "auto"}, {"trim": None}
            )
        return Trimming(design.rows[dropped], found)

    def without(self, hole: NoCounterparts, whole: Design) -> "Trimming":
        assert hole.rows is not None
        rows, part = np.union1d(self.rows, hole.rows), whole.assignment
        left = part.columns[~np.isin(whole.rows, rows)]
        if len(self.regions) == _MOST_REGIONS or len(left) == 0 or not np.ptp(left, axis=0).all():
            where = "; where ".join([*self.regions, hole.region][:4])
            raise CausalError(
                f"Trimming leaves nothing to compare: an arm is missing where {where}. "
                f"Remove the controls that determine {part.name!r} or follow from it."
            ) from None
        return Trimming(rows, self.by_bound, (*self.regions, hole.region))

    def notes(self, design: Design, *, asked: bool) -> list[str]:
        """`design` holds the rows that remain."""
        if not asked:
            return []
        found = [self.by_bound] if self.by_bound else []
        if self.regions:
            where = "; and where ".join(self.regions)
            found.append(f"Trimming left out {counted(len(self.rows), 'row')} in all: an arm is missing where {where}.")
        if len(self.rows):
            found.append(f"The effect is for the population that remains, of {counted(design.n, 'row')}.")
        return [" ".join(found) or "Trimming found no region that an arm lacks, and left out nothing."]
