"""The treated units and donors of a synthetic control, and its fit."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, counted, listing
from causalhd.panel.donors import complete_donors, refuse_controls
from causalhd.panel.panel import read_panel
from causalhd.solvers.simplex import simplex_weights

_LEAST_PERIODS = 2  # before treatment, since the noise is measured by changes
_TIE_BREAK = 1e-4  # a ridge, in units of the noise's variance, that only picks the most even of equal fits


@dataclass(frozen=True, eq=False)
class CohortFit:
    """The synthetic control of the units that start in one period."""

    start: int
    cells: int  # treated units times treated periods
    unit_weights: Array
    time_weights: Array | None
    actual: Array
    counterfactual: Array

    @property
    def gaps(self) -> Array:
        return self.actual - self.counterfactual


def mean_effect(fits: list[CohortFit]) -> float:
    """Over all treated units and periods."""
    return float(np.average([fit.gaps[fit.start :].mean() for fit in fits], weights=[fit.cells for fit in fits]))


@dataclass(frozen=True, eq=False)
class Study:
    """Outcomes are units x periods."""

    treated: Array
    starts: Array  # each treated unit's first treated period
    donors: Array
    differenced: bool  # a constant gap is allowed, and earlier periods are weighted too
    treated_names: pd.Index
    donor_names: pd.Index
    periods: pd.Index

    def fits(self) -> list[CohortFit]:
        return [self._fit(start) for start in np.unique(self.starts).tolist()]

    def _fit(self, start: int) -> CohortFit:
        members = self.treated[self.starts == start]
        actual, before = members.mean(axis=0), self.donors[:, :start]
        cells, changes = len(members) * (len(self.periods) - start), np.diff(before)
        noise, gaps = changes.var(ddof=min(1, changes.size - 1)), before - actual[:start]
        if not self.differenced:
            weights = simplex_weights(gaps, _TIE_BREAK * noise)
            return CohortFit(start, cells, weights, None, actual, weights @ self.donors)
        weights = simplex_weights(_centred(gaps), np.sqrt(cells) * noise * start)
        time_weights = simplex_weights(_centred(before.T - self.donors[:, start:].mean(axis=1)), _TIE_BREAK * noise)
        level = weights @ gaps @ time_weights
        return CohortFit(start, cells, weights, time_weights, actual, weights @ self.donors - level)

    def placebo(self, chosen: Array) -> "Study":
        """With those donors in the place of the treated units."""
        return replace(self, treated=self.donors[chosen], donors=np.delete(self.donors, chosen, axis=0))

    def without_treated(self, units: Array) -> "Study":
        return replace(self, treated=np.delete(self.treated, units, axis=0), starts=np.delete(self.starts, units))

    def without_donors(self, units: Array) -> "Study":
        return replace(self, donors=np.delete(self.donors, units, axis=0))


def _centred(gaps: Array) -> Array:
    """What a free intercept leaves."""
    return gaps - gaps.mean(axis=1, keepdims=True)


def read_study(
    design: Design, unit: pd.Series, time: pd.Series, donors: Collection[Any] | None, *, differenced: bool
) -> tuple[Study, list[str]]:
    """And notes. Units are put in an order that their data decide, so that labels move no draw."""
    refuse_controls(design)
    panel = read_panel(design, unit, time)
    ever = np.flatnonzero(panel.first_treated < len(panel.periods))
    pool, notes = complete_donors(panel, ever, donors)
    has_holes = np.isnan(panel.y[:, ever]).any(axis=0)
    is_early = ~has_holes & (panel.first_treated[ever] < _LEAST_PERIODS)
    for dropped, why in ((has_holes, "missing periods"), (is_early, f"under {_LEAST_PERIODS} earlier periods")):
        if dropped.any():
            count, names = counted(int(dropped.sum()), "treated unit"), listing(panel.names(ever[dropped]))
            notes.append(f"Dropped {count} with {why}: {names}.")
    treated = ever[~has_holes & ~is_early]
    if len(treated) == 0 or len(pool) < 2:
        raise CausalError(
            f"A synthetic control needs a treated unit and two that never are, all seen in every period, and there "
            f"are {len(treated):,} and {len(pool):,}. {' '.join(notes)}".strip(),
            {"donors": None},
            {"method": "did", **dict.fromkeys(("donors", "inference", "draws"))},
        )
    treated = treated[np.lexsort(panel.y[::-1, treated])]
    outcomes, names = panel.y.T, panel.units
    study = Study(
        outcomes[treated],
        panel.first_treated[treated],
        outcomes[pool],
        differenced,
        names[treated],
        names[pool],
        panel.periods,
    )
    return study, [*panel.notes, *notes]
