"""The comparisons that make up the cells, on a panel or on repeated cross-sections."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError
from causalhd.estimators.did.cohorts import Cell, CellPlan
from causalhd.panel.panel import Panel


@dataclass(frozen=True, eq=False)
class CohortComparison:
    """A cohort beside its comparison units, for some responses that share a propensity."""

    name: str
    rows: Array  # of the design, where the controls are read
    members: Array  # each one's position among all that can be dealt into folds: units, or rows
    units: Array  # each one's independent unit
    treated: Array
    weights: Array
    y: Array  # responses x rows
    terms: list[tuple[Cell, int, float]]  # a cell takes the effect on this response, with this sign

    def controls(self, design: Design) -> Array:
        """`design.x[rows]`, but column-major, as the solvers read it."""
        return design.x.T.take(self.rows, axis=1).T

    @property
    def sizes(self) -> tuple[int, int]:
        """Comparison and treated rows."""
        count = int(np.count_nonzero(self.treated))
        return len(self.rows) - count, count


@dataclass(frozen=True, eq=False)
class Layout:
    """The comparisons, and the independent units that their errors are counted by."""

    comparisons: list[CohortComparison]
    cohort: Array  # of each unit
    sampling: Sampling
    wave: Array  # the period of a unit that is seen in only one; else 0
    notes: list[str]


def of_panel(design: Design, panel: Panel, plan: CellPlan, clusters: Array | None) -> Layout:
    """Each response is a change from the base period. `clusters` are the units'."""
    weights, position, comparisons = design.weights[panel.first_rows], np.cumsum(plan.used) - 1, []
    for contrast in plan.contrasts:
        units, cells = contrast.units, contrast.cells
        comparisons.append(
            CohortComparison(
                f"cohort {panel.period(cells[0].cohort)}",
                panel.rows[min(cells[0].period, cells[0].base), units],
                units,
                position[units],
                contrast.treated,
                weights[units],
                np.array([panel.y[cell.period, units] - panel.y[cell.base, units] for cell in cells]),
                [(cell, k, 1.0) for k, cell in enumerate(cells)],
            )
        )
    notes = []
    if len(panel.varies_within_units(design.weights)):
        notes.append(f"{design.sources['weights']} changes over time, and each unit keeps its earliest value.")
    sampling = _sampling(weights[plan.used], None if clusters is None else clusters[plan.used])
    return Layout(comparisons, plan.cohort[plan.used], sampling, np.zeros(int(plan.used.sum()), dtype=np.intp), notes)


def of_cross_sections(design: Design, panel: Panel, plan: CellPlan, pool_groups: bool) -> Layout:
    """Each response is one period's outcome, and a cell is the gap in its period less that in its base."""
    group, period, weights = panel.unit_of, panel.period_of, design.weights
    starts = panel.first_treated[plan.used]
    # With one group to a cohort, nothing could show the groups' own noise.
    pool_groups = pool_groups or len(np.unique(starts)) == len(starts)
    if not pool_groups:
        _require_groups_within_clusters(design, panel)
        cell_of = group * len(panel.periods) + period
        weights = weights * np.bincount(group, weights)[group] / np.bincount(cell_of, weights)[cell_of]
    used = np.flatnonzero(plan.used[group])
    key = (np.arange(design.n) if design.clusters is None else design.clusters) if pool_groups else 0
    unit_of = np.full(design.n, -1)
    unit_of[used] = pd.factorize((key * len(panel.units) + group)[used])[0]
    in_period, comparisons = [np.flatnonzero(period == t) for t in range(len(panel.periods))], []
    for contrast in plan.contrasts:
        side, terms = np.full(len(panel.units), -1), defaultdict(list)
        side[contrast.units] = contrast.treated
        for cell in contrast.cells:
            terms[cell.period].append((cell, 0, 1.0))
            terms[cell.base].append((cell, 0, -1.0))
        for t, own in terms.items():
            rows = in_period[t][side[group[in_period[t]]] >= 0]
            name = f"cohort {panel.period(contrast.cells[0].cohort)}"
            treated, y = side[group[rows]] == 1, design.y[None, rows]
            comparisons.append(CohortComparison(name, rows, rows, unit_of[rows], treated, weights[rows], y, own))
    first = used[np.unique(unit_of[used], return_index=True)[1]]
    by_row = pool_groups and design.clusters is None
    note = "Errors are by row, so they assume that no shock hits a whole group in one period."
    return Layout(
        comparisons,
        plan.cohort[group[first]],
        _sampling(
            np.bincount(unit_of[used], design.weights[used]),
            None if design.clusters is None else design.clusters[first],
        ),
        period[first] if by_row else np.zeros(len(first), dtype=np.intp),
        [note] if by_row else [],
    )


def _require_groups_within_clusters(design: Design, panel: Panel) -> None:
    if design.clusters is not None and len(panel.varies_within_units(design.clusters)):
        raise CausalError(
            f"Errors are by {panel.units.name} at least, and {design.sources['cluster']!r} changes within one. Leave "
            "the clusters out, or pool the groups of each cohort.",
            {"pool_groups": True},
            {"cluster": None},
        )


def _sampling(weights: Array, clusters: Array | None) -> Sampling:
    codes = None if clusters is None else pd.factorize(clusters)[0]
    return Sampling(weights / weights.mean(), codes, small_sample=False, leverage_correction=False)
