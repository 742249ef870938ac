"""Who is compared with whom, between which periods (Callaway and Sant'Anna 2021)."""

from dataclasses import dataclass, field

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError, counted, listing
from causalhd.panel.panel import Panel
from causalhd.panel.periods import long_steps

SMALL_COHORT = 5  # units; the scatter of fewer gives their variance on three degrees of freedom at most


@dataclass(frozen=True)
class Cell:
    """The effect on a cohort in one period, measured from a base period. A cohort is named by its first period."""

    cohort: int
    period: int
    base: int


@dataclass(frozen=True, eq=False)
class Contrast:
    """Cells with the same units and the same values of the controls, which share their propensity."""

    units: Array
    treated: Array  # a mask over `units`
    cells: list[Cell] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class CellPlan:
    cohort: Array  # of each unit; -1 if it is only ever compared with, or not used
    used: Array  # the units that enter some cell
    contrasts: list[Contrast]
    notes: list[str]


def plan_cells(panel: Panel, anticipation: int, never_only: bool, varying_base: bool, fixed_controls: bool) -> CellPlan:
    count, start = len(panel.periods), panel.first_treated
    cohort, pool, end, notes = _cohorts(panel, anticipation)
    if not never_only:
        pool = np.ones(len(start), dtype=bool)
    seen, contrasts, empty = panel.rows >= 0, dict[tuple[object, ...], Contrast](), []
    balanced = seen.all()
    for g in np.flatnonzero(np.bincount(cohort[cohort >= 0])).tolist():
        member = cohort == g
        for t in range(int(varying_base), end):
            base = int(panel.latest_seen[t - 1 if varying_base and t < g else g - 1 - anticipation])
            if t == base or panel.latest_seen[t] != t:
                continue
            # A comparison unit must have been seen untreated late enough to rule out anticipation.
            inside = member | (pool & (panel.last_untreated >= min(max(t, base) + anticipation, count - 1)))
            if not balanced:
                inside &= seen[t] & seen[base]
            key = (g, np.count_nonzero(inside) if balanced else t, None if fixed_controls else min(t, base))
            if key not in contrasts:
                units = np.flatnonzero(inside)
                contrast = Contrast(units, member[units])
                if contrast.treated.all() or not contrast.treated.any():
                    empty.append(f"cohort {panel.period(g)} in {panel.period(t)}")
                    continue
                contrasts[key] = contrast
            contrasts[key].cells.append(Cell(g, t, base))
    if not any(cell.period >= cell.cohort for contrast in contrasts.values() for cell in contrast.cells):
        raise CausalError(
            "No treated unit is seen both before and after its start alongside a unit that is still untreated. "
            f"{' '.join(notes)} Add untreated units or earlier periods"
            + (", or lower anticipation=" if anticipation > 0 else "")
            + ".",
            *({"anticipation": fewer} for fewer in reversed(range(min(anticipation, count)))),
            {"comparison": None},
        )
    if empty:
        notes.append(f"Left out for want of treated or comparison units seen in both periods: {listing(empty, 4)}.")
    used = np.zeros(len(start), dtype=bool)
    for contrast in contrasts.values():
        used[contrast.units] = True
    found = list(contrasts.values())
    notes += _lost_units(panel, used, found) + _unseen_starts(panel, cohort)
    return CellPlan(cohort, used, found, notes)


def treated_in(contrasts: list[Contrast]) -> Array:
    """The units whose outcomes under treatment enter the estimate."""
    after = (contrast for contrast in contrasts if any(cell.period >= cell.cohort for cell in contrast.cells))
    return np.flatnonzero(np.bincount(np.concatenate([own.units[own.treated] for own in after])))


def _lost_units(panel: Panel, used: Array, contrasts: list[Contrast]) -> list[str]:
    """Whatever the reason: the other notes give those, and a unit may have more than one."""
    ever, notes = np.flatnonzero(panel.first_treated < len(panel.periods)), []
    if len(lost := np.setdiff1d(ever, treated_in(contrasts), assume_unique=True)):
        notes.append(
            f"The effect leaves out {len(lost):,} of the {len(ever):,} treated units: {listing(panel.names(lost))}."
        )
    if len(lost := np.setdiff1d(np.flatnonzero(~used), ever, assume_unique=True)):
        notes.append(
            f"Dropped {counted(len(lost), 'untreated unit')} not seen in both periods of any comparison: "
            f"{listing(panel.names(lost))}."
        )
    return notes


def _unseen_starts(panel: Panel, cohort: Array) -> list[str]:
    return [
        f"No unit is seen between {panel.period(g - 1)} and {panel.period(g)}, so cohort {panel.period(g)} holds "
        "all that started in that time, and its event times count from when it is first seen treated."
        for g in np.intersect1d(long_steps(panel.periods), cohort)
    ]


def small_cohorts(panel: Panel, cohort: Array) -> list[str]:
    """`cohort` is that of each independent unit."""
    starts, sizes = np.unique(cohort[cohort >= 0], return_counts=True)
    small = listing(map(panel.period, starts[sizes < SMALL_COHORT]))
    note = f"These cohorts have fewer than {SMALL_COHORT} units: {small}. Little is known of their own noise."
    return [note] if small else []


def _cohorts(panel: Panel, anticipation: int) -> tuple[Array, Array, int, list[str]]:
    """Each unit's cohort, the units that count as never treated, and the number of usable periods."""
    count, start, notes = len(panel.periods), panel.first_treated, []
    never, end = start == count, count
    early = ~never & ((start <= anticipation) | (panel.last_untreated < 0))
    undated = ~never & ~early & (panel.last_untreated < start - 1)
    for units, what in (
        (early, "Dropped {} treated too early to have a base period: {}."),
        (undated, "The period before treatment is missing for {}, so the start is unknown and no cohort has them: {}."),
    ):
        if units.any():
            notes.append(what.format(counted(int(units.sum()), "unit"), listing(panel.names(units))))
    dated = ~(never | early | undated)
    if dated.any() and not (panel.last_untreated == count - 1).any():
        last = start[dated].max()
        if last > panel.last_untreated.max():
            never, end = never | (dated & (start == last)), last - anticipation
            notes.append(
                f"No unit stays untreated, so cohort {panel.period(last)} is only compared with, and the periods "
                f"from {panel.period(end)} on are dropped."
            )
    return np.where(dated & (start < end), start, -1), never, end, notes
