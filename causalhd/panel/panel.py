"""A long panel, checked and pivoted once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.text import refuse_two_spellings
from causalhd.errors import CausalError, counted, listing
from causalhd.panel.periods import period_name, rank_periods, unevenly_spaced

MOST_SPARSE = 50  # cells of the pivoted panel for each row of data, once it is large


@dataclass(frozen=True, eq=False)
class Panel:
    """Arrays of periods x units. Periods are counted from 0."""

    units: pd.Index
    periods: pd.Index
    unit_of: Array  # each row of the design
    period_of: Array
    rows: Array  # the design's row (of a group, any one), or -1 in a hole
    y: Array  # NaN in a hole
    first_treated: Array  # each unit's first period seen treated; the number of periods if there is none
    last_untreated: Array  # -1 if there is none
    notes: list[str]

    @cached_property
    def latest_seen(self) -> Array:
        """For each period, the last one up to it in which some unit has a row."""
        return np.maximum.accumulate(np.arange(len(self.periods)) * (self.rows >= 0).any(axis=1))

    @property
    def first_rows(self) -> Array:
        """Each unit's earliest row of the design."""
        return self.rows[(self.rows >= 0).argmax(axis=0), np.arange(len(self.units))]

    def unit(self, position: int) -> str:
        return f"{self.units.name} {self.units[position : position + 1].tolist()[0]!r}"

    def names(self, units: Array) -> list[str]:
        return sorted(map(str, self.units[units]))

    def varies_within_units(self, values: Array) -> Array:
        """The rows at which a row-wise value is not that of their unit's other rows."""
        own = np.empty(len(self.units), dtype=values.dtype)
        own[self.unit_of] = values
        return np.flatnonzero(own[self.unit_of] != values)

    def per_unit(self, design: Design, values: Array, option: str) -> Array:
        """Each unit's value of a row-wise option, which must not change within a unit."""
        if len(changing := self.varies_within_units(values)):
            rows = np.flatnonzero(np.isin(self.unit_of, self.unit_of[changing]))
            raise CausalError(
                f"{option}={design.sources.get(option, '...')!r} changes within "
                f"{self.unit(self.unit_of[first_in_data(design, rows)])}. Give each unit one value, such as its first.",
                {option: None},
            )
        return values[self.rows.max(axis=0)]

    def period(self, position: int) -> str:
        return period_name(self.periods[position])


def require_column(design: Design, option: str, value: object) -> str:
    """The name of the column behind a row-wise option."""
    if not isinstance(value, pd.Series):
        raise CausalError(f"{option}= must name a column of the data, not {value!r}.")
    return design.sources.get(option, option)


def read_panel(design: Design, unit: pd.Series, time: pd.Series, *, grouped: bool = False) -> Panel:
    """If `grouped`, the units are groups, with any number of rows in a period."""
    unit_name, time_name = (
        require_column(design, "group" if grouped else "unit", unit),
        require_column(design, "time", time),
    )
    if design.treatment.treated is None:
        raise CausalError(
            f"Say which level of {design.treatment.name!r} means 'treated in this period', as in "
            f"treated={design.treatment.levels[-1]!r}.",
            {"treated": design.treatment.levels[-1]},
        )
    try:
        codes, units = pd.factorize(unit)
        ranks, periods, lost = _calendar(design, time, time_name)
    except (TypeError, NotImplementedError):
        raise CausalError(f"{unit_name!r} and {time_name!r} must hold numbers, text or dates, not lists.") from None
    if units.dtype.kind not in "iufbM":
        refuse_two_spellings(unit_name, pd.Categorical(units.to_numpy()))
    if len(units) == design.n:
        raise CausalError(
            f"No {unit_name} is seen twice, so these are repeated cross-sections and not a panel. Name the "
            "column of the groups that are treated together, such as states, as group= in place of unit=."
        )
    if len(periods) * len(units) > max(10**7, MOST_SPARSE * design.n):
        raise CausalError(
            f"{time_name!r} has {len(periods):,} periods, and the average {unit_name} is seen in "
            f"{design.n / len(units):.1f} of them. Round the times to periods that units share."
        )
    rows = np.full((len(periods), len(units)), -1)
    rows[ranks, codes] = np.arange(design.n)
    seen = rows >= 0
    treated = seen & (design.d == 1)[rows]
    untreated = seen & ~treated
    if lost is not None:  # a period without outcomes still dates the units that start in it
        where = units.get_indexer(lost.unit)
        for status, d in ((treated, 1), (untreated, 0)):
            own = (lost.d == d).to_numpy() & (where >= 0)
            status[lost.period[own], where[own]] = True
    uneven = f"The periods of {time_name} are unevenly spaced; time is counted in waves."
    panel = Panel(
        units.rename(unit_name),
        periods,
        codes,
        ranks,
        rows,
        np.where(seen, design.y[rows], np.nan),
        np.where(treated.any(axis=0), treated.argmax(axis=0), len(periods)),
        np.where(untreated.any(axis=0), len(periods) - 1 - untreated[::-1].argmax(axis=0), -1),
        ([uneven] if unevenly_spaced(periods) else []) + _wholly_missing(design, units, periods[~seen.any(axis=1)]),
    )
    _require_one_status_per_cell(design, panel, grouped)
    _require_lasting_treatment(design, panel, untreated)
    return panel


def _require_one_status_per_cell(design: Design, panel: Panel, grouped: bool) -> None:
    """A unit has one row in a period. A group may have many, if they are treated alike."""
    codes, ranks, rows, periods = panel.unit_of, panel.period_of, panel.rows, panel.periods
    unit_name, time_name = panel.units.name, periods.name
    if grouped and len(mixed := np.flatnonzero(design.d[rows[ranks, codes]] != design.d)):
        cells = codes * len(periods) + ranks
        row = first_in_data(design, np.flatnonzero(np.isin(cells, cells[mixed])))
        raise CausalError(
            f"{panel.unit(codes[row])} has both treated and untreated rows in {time_name} {panel.period(ranks[row])}. "
            "A group is treated as a whole: use finer groups, or longer periods."
        )
    if not grouped and np.count_nonzero(rows >= 0) < design.n:
        cells = codes * len(periods) + ranks
        row = first_in_data(design, np.flatnonzero(np.bincount(cells)[cells] > 1))
        raise CausalError(
            f"{panel.unit(codes[row])} has more than one row for {time_name} {panel.period(ranks[row])}. "
            "A panel has one row for each unit and period: drop or average the duplicates. If the rows are "
            "different people, these are repeated cross-sections.",
            {"unit": None, "group": unit_name},
        )


def _require_lasting_treatment(design: Design, panel: Panel, untreated: Array) -> None:
    switches_off, time_name = panel.last_untreated > panel.first_treated, panel.periods.name
    if switches_off.any():
        culprit = panel.unit_of[first_in_data(design, np.flatnonzero(switches_off[panel.unit_of]))]
        start = panel.first_treated[culprit]
        raise CausalError(
            f"{design.treatment.name!r} switches off for {panel.unit(culprit)}: it is treated in {time_name} "
            f"{panel.period(start)} and not in "
            f"{panel.period(start + untreated[start:, culprit].argmax())}. Code it as 1 from the first treated "
            "period on, or drop such units."
        )


def _calendar(design: Design, time: pd.Series, name: str) -> tuple[Array, pd.Index, pd.DataFrame | None]:
    """Each row's rank and the periods, with those in between that lost every row; and what those rows record."""
    if design.recorded is None:
        return *rank_periods(time, name), None
    lost = design.recorded[~design.recorded.time.isin(time)]
    ranks, periods = rank_periods(pd.concat([time, lost.time]) if len(lost) else time, name)
    first, last = ranks[: design.n].min(), ranks[: design.n].max()
    lost = lost.assign(period=ranks[design.n :] - first)
    return ranks[: design.n] - first, periods[first : last + 1], lost[lost.period.between(0, last - first)]


def _wholly_missing(design: Design, units: pd.Index, periods: pd.Index) -> list[str]:
    """Notes on the periods, and the units, of which no row is left."""
    notes = []
    if len(periods):
        notes.append(
            f"No complete row is left for {periods.name} {listing(map(period_name, periods))}. Cohorts keep their "
            "dates, and a base period that is missing gives way to the one before it."
        )
    if design.recorded is not None and len(gone := design.recorded[~design.recorded.unit.isin(units)]):
        notes.append(
            f"Dropped {counted(gone.unit.nunique(), 'unit')} with no complete row "
            f"({gone.unit[gone.d == 1].nunique():,} treated), which no other count includes."
        )
    return notes


def first_in_data(design: Design, rows: Array) -> int:
    """Of some rows of the design, the one that comes first in the caller's data."""
    return int(rows[design.rows[rows].argmin()])
