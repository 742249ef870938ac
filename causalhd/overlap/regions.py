"""Regions of the controls that an arm lacks, told from ordinary tails and named in the data's own units."""

from dataclasses import dataclass

import numpy as np
from scipy.special import pdtr

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sizes import rows_per_unit
from causalhd.errors import counted, listing
from causalhd.matrices import Matrix, passes
from causalhd.overlap.boxes import Box, Condition, empty_boxes
from causalhd.scores.checks import CHANCE, is_slight

# Together these separated real holes from ordinary tails on public data sets.
LEAST_SHARE = 0.1  # of the target
LEAST_EXPECTED = 40  # rows of the arm, were it spread evenly
_STRAYS, _MOST_STRAYS = 0.01, 4  # of those expected; a miscoded row or two do not fill a region
_MOST_IN_TAIL = 0.4  # of the target; with more, the estimate would be mostly extrapolation
_THINNED = 0.05  # of an even spread; a logit that is merely pulled by a hole leaves far more in it
_SURPRISING = 1e-5  # a chance so small, since the box is the emptiest of some hundred thousand
_NAMED = 4  # levels in a message
_SMALL_LEVEL = 5  # expected rows; a level with fewer is often empty by chance


@dataclass(frozen=True)
class Region:
    name: str
    inside: Array  # a mask of the rows searched
    is_tail: bool = False  # the arm thins out towards it, and the propensity expects as few rows there as it has


@dataclass(frozen=True)
class AbsentLevels:
    """Two-valued columns of x, and the one value that an arm has in each. A level is the rows with the other."""

    x: Matrix
    columns: Array
    values: Array

    @property
    def _jumps(self) -> Array:
        """To the other value. With mean 0 and variance 1, the two multiply to -1."""
        return -1 / self.values - self.values

    def among(self, chosen: Array) -> "AbsentLevels":
        return AbsentLevels(self.x, self.columns[chosen], self.values[chosen])

    def totals(self, weights: Array) -> Array:
        """Over each level's rows."""
        return passes.dots(self.x, self.columns, weights, self.values) / self._jumps

    @property
    def inside(self) -> Array:
        """The rows in any."""
        return passes.combine(self.x, self.columns, 1 / self._jumps, centre=self.values) > 0.5


@dataclass(frozen=True)
class RegionSearch:
    """Where the arm `member` is missing from the `target`. All three arrays are over the same rows."""

    design: Design
    x: Matrix
    member: Array
    target: Array  # sums to 1
    clusters: Array | None
    chance: Array | None = None  # of being in the arm, by a smooth model

    def find(self) -> Region | None:
        """Levels that the arm lacks beyond chance; else the largest box of one condition, or of two."""
        if self.x.shape[1] == 0:
            return None
        # Rows that were assigned together count as one.
        share, together = self.member.mean(), rows_per_unit(self.member * 1.0, self.clusters)
        return self._levels(share, together) or self._box(share / together)

    def absent_levels(self) -> AbsentLevels:
        """The levels of factors, and values of 0/1 controls, that no row of the arm has."""
        columns = np.flatnonzero(self.design.controls.levels)
        values = self.x[self.member.argmax(), columns]
        constant = np.abs(passes.dots(self.x, columns, self.member / self.member.sum(), values)) < 1e-9
        levels = AbsentLevels(self.x, columns[constant], values[constant])
        return levels.among(levels.totals(np.ones(len(self.x))) > 0.5)

    def named(self, levels: AbsentLevels) -> Region:
        """The rows in any of some levels. Only the first few are named, so the others' rows need not be read."""
        names = [""] * len(levels.columns)
        for k, (j, value) in enumerate(zip(levels.columns[:_NAMED].tolist(), levels.values)):
            names[k] = self._condition_name(Condition(j, 1 if value > 0 else -1, 0.0), self.x[:, j] * value < 0)
        return Region(listing(names, _NAMED).replace(", ", " or "), levels.inside)

    def _levels(self, share: float, together: float) -> Region | None:
        absent, controls = self.absent_levels(), self.design.controls
        if len(absent.columns) == 0:
            return None
        units, needed = absent.totals(np.ones(len(self.x))).round() / together, absent.totals(self.target)
        is_needed = needed > 1e-12
        # Among thousands of codes some are all but sure of treatment. One matters only if it can move the estimate.
        is_needed &= ~(controls.codes[absent.columns] & is_slight(needed, self.target))
        by_chance = np.count_nonzero(controls.levels) * (1 - share) ** units  # that any level is so empty, at most
        certain = is_needed & (by_chance < CHANCE)
        if certain.any():
            return self.named(absent.among(certain))
        sizeable = absent.among((needed > 1e-12) & (units * share >= _SMALL_LEVEL))
        return self.named(sizeable) if self._is_hole(sizeable.inside, share / together) else None

    def _box(self, rate: float) -> Region | None:
        if rate * len(self.x) < LEAST_EXPECTED:
            return None
        least_rows = LEAST_SHARE * np.count_nonzero(self.target)
        strays = min(int(_STRAYS * rate * least_rows), _MOST_STRAYS)
        for boxes in empty_boxes(self.x, self.member, self.target, strays):
            masks = {box: np.all([part.holds(self.x) for part in box], axis=0) for box in boxes}
            if holes := [box for box, inside in masks.items() if self._is_hole(inside, rate)]:
                is_tail = {box: len(box) > 1 and self._is_expected(masks[box]) for box in holes}
                box = max(holes, key=lambda box: (not is_tail[box], self.target @ masks[box]))
                return Region(self._box_name(box, masks[box]), masks[box], is_tail[box])
        return None

    def _is_expected(self, inside: Array) -> bool:
        """Under strong confounding the corner where two controls both speak against an arm is all but empty."""
        if self.chance is None or self.target @ inside > _MOST_IN_TAIL:
            return False
        expected, evenly = self.chance @ inside, self.member.mean() * inside.sum()
        return bool(expected < _THINNED * evenly and pdtr(self.member[inside].sum(), expected) > _SURPRISING)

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
        inequality = "<=" if sign > 0 else ">="
        return f"{name} {'=' if np.ptp(values) == 0 else inequality} {edge:.6g}"


def lacking(region: Region, search: RegionSearch, arm: str, noun: str = "row") -> str:
    """The sentence that reports a region."""
    count = int(search.member @ (region.inside * 1))
    held = f"only {count} of them" if count else "none of them"
    return (
        f"Where {region.name} there {'is' if region.inside.sum() == 1 else 'are'} "
        f"{counted(int(region.inside.sum()), noun)} ({search.target @ region.inside:.0%} of the target), and {held} "
        f"{'are' if count > 1 else 'is'} {arm}. The data say nothing of the effect there."
    )
