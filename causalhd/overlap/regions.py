"""Regions of the controls that an arm lacks, told from ordinary tails and named in the data's own units."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sizes import rows_per_unit
from causalhd.errors import counted, listing
from causalhd.overlap.boxes import Box, Condition, empty_boxes
from causalhd.scores.checks import CHANCE
from causalhd.solvers import passes

# Together these separated real holes from ordinary tails on public data sets.
LEAST_SHARE = 0.1  # of the target
LEAST_EXPECTED = 40  # rows of the arm, were it spread evenly
_STRAYS, _MOST_STRAYS = 0.01, 4  # of those expected; a miscoded row or two do not fill a region
_SMALL_LEVEL = 5  # expected rows; a level with fewer is often empty by chance


@dataclass(frozen=True)
class Region:
    name: str
    inside: Array  # a mask of the rows searched


@dataclass(frozen=True)
class RegionSearch:
    """Where the arm `member` is missing from the `target`. All three arrays are over the same rows."""

    design: Design
    x: Array
    member: Array
    target: Array  # sums to 1
    clusters: Array | None

    def find(self) -> Region | None:
        """Levels that the arm lacks beyond chance; else the largest box of one condition, or of two."""
        if self.x.shape[1] == 0:
            return None
        # Rows that were assigned together count as one.
        share, together = self.member.mean(), rows_per_unit(self.member * 1.0, self.clusters)
        return self._levels(share, together) or self._box(share / together)

    def absent_levels(self) -> list[Region]:
        """The levels of factors, and values of 0/1 controls, that no row of the arm has."""
        columns = np.flatnonzero(self.design.controls.levels)
        means = passes.dots(self.x, columns, self.member / self.member.sum())
        absent = []
        for j in columns[np.abs(means - self.x[self.member.argmax(), columns]) < 1e-9].tolist():
            value = self.x[self.member.argmax(), j]
            sign = 1 if value > 0 else -1
            inside = sign * self.x[:, j] < 0
            if inside.any():
                absent.append(Region(self._condition_name(Condition(j, sign, 0.0), inside), inside))
        return absent

    def _levels(self, share: float, together: float) -> Region | None:
        needed = [level for level in self.absent_levels() if self.target @ level.inside > 0]
        tried = np.count_nonzero(self.design.controls.levels)
        certain = [level for level in needed if tried * (1 - share) ** (level.inside.sum() / together) < CHANCE]
        if certain:
            return _joined(certain)
        sizeable = [level for level in needed if level.inside.sum() * share / together >= _SMALL_LEVEL]
        return _joined(sizeable) if sizeable and self._is_hole(_joined(sizeable).inside, share / together) else None

    def _box(self, rate: float) -> Region | None:
        if rate * len(self.x) < LEAST_EXPECTED:
            return None
        least_rows = LEAST_SHARE * np.count_nonzero(self.target)
        strays = min(int(_STRAYS * rate * least_rows), _MOST_STRAYS)
        for boxes in empty_boxes(self.x, self.member, self.target, strays):
            masks = {box: np.all([part.holds(self.x) for part in box], axis=0) for box in boxes}
            if holes := [box for box, inside in masks.items() if self._is_hole(inside, rate)]:
                box = max(holes, key=lambda box: self.target @ masks[box])
                return Region(self._box_name(box, masks[box]), masks[box])
        return None

    def _is_hole(self, inside: Array, rate: float) -> bool:
        return bool(self.target @ inside >= LEAST_SHARE and rate * inside.sum() >= LEAST_EXPECTED)

    def _box_name(self, box: Box, inside: Array) -> str:
        ordered = sorted(box, key=lambda part: (self.design.controls.positions[part.column], part.sign))
        return " and ".join(self._condition_name(part, inside) for part in ordered)

    def _condition_name(self, condition: Condition, inside: Array) -> str:
        j, sign, controls = condition.column, condition.sign, self.design.controls
        name, values = self.design.names[j], self.x[inside, j]
        if controls.of_factors[j] and controls.levels[j]:
            factor = controls.terms[j]
            return f"{factor} {'!=' if sign > 0 else '='} {name[len(factor) + 1 : -1]}"
        edge = controls.in_own_units(j, values.max() if sign > 0 else values.min())
        return f"{name} {'=' if np.ptp(values) == 0 else '<=' if sign > 0 else '>='} {edge:.6g}"


def _joined(levels: list[Region]) -> Region:
    name = listing((level.name for level in levels), 4).replace(", ", " or ")
    return Region(name, np.any([level.inside for level in levels], axis=0))


def lacking(region: Region, search: RegionSearch, arm: str, noun: str = "row") -> str:
    """The sentence that reports a region."""
    count = int(search.member @ (region.inside * 1))
    held = f"only {count} of them" if count else "none of them"
    return (
        f"Where {region.name} there {'is' if region.inside.sum() == 1 else 'are'} "
        f"{counted(int(region.inside.sum()), noun)} ({search.target @ region.inside:.0%} of the target), and {held} "
        f"{'are' if count > 1 else 'is'} {arm}. The data say nothing of the effect there."
    )
