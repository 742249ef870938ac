"""Folds of units, drawn so that they depend on the data and not on labels or row order."""

from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.order import by_first_row
from causalhd.estimators.did.cohorts import CellPlan
from causalhd.learners.folds import partitions
from causalhd.panel.panel import Panel
from causalhd.parallel import generator
from causalhd.solvers.sample import Sample

FOLDS = 5  # as in `dml`
MOST_REPEATS = 10  # as `dml` takes on its smallest samples
REPEATED_UNITS = 1_200  # units times extra splits: the luck of one split fades as units grow


def unit_partitions(
    design: Design,
    panel: Panel,
    plan: CellPlan,
    clusters: Array | None,
    folds: int | pd.Series | None,
    repeats: int | None,
    seed: int,
) -> list[Array]:
    """For each repeat, every unit's fold. Cohorts are dealt evenly, and clusters stay whole."""
    order = np.flatnonzero(plan.used)[np.lexsort(_contents(design, panel, plan, clusters)[:, plan.used])]
    given = panel.per_unit(design, pd.factorize(folds)[0], "folds")[order] if isinstance(folds, pd.Series) else folds
    drawn = _dealt(
        plan.cohort[order], None if clusters is None else by_first_row(clusters[order]), given, repeats, seed
    )
    of_units = np.zeros((len(drawn), len(panel.units)), dtype=np.intp)
    of_units[:, order] = drawn
    return list(of_units)


def row_partitions(
    design: Design, panel: Panel, plan: CellPlan, folds: int | pd.Series | None, repeats: int | None, seed: int
) -> list[Array]:
    """The same for the rows of repeated cross-sections, with each cohort dealt evenly in each period."""
    strata = plan.cohort[panel.unit_of] * len(panel.periods) + panel.period_of
    return _dealt(strata, design.clusters, folds, repeats, seed)


def _dealt(strata: Array, clusters: Array | None, folds: Any, repeats: int | None, seed: int) -> list[Array]:
    if repeats is None:
        repeats = 1 if np.ndim(folds) else min(1 + round(REPEATED_UNITS / len(strata)), MOST_REPEATS)
    sample = Sample(np.empty((len(strata), 0)), None, clusters)
    return partitions(sample, FOLDS if folds is None else folds, repeats, seed, strata)


def _contents(design: Design, panel: Panel, plan: CellPlan, clusters: Array | None) -> Array:
    """Keys that tell units apart, the most significant last: cohort, outcomes, controls, then their cluster's."""
    seen, mixture = panel.rows >= 0, np.zeros(design.n)
    rng = generator(0)
    for column, coefficient in zip(design.x.T, rng.uniform(1, 2, design.p)):
        mixture += coefficient * column
    keys = np.vstack([np.where(seen, mixture[panel.rows], np.nan), panel.y, plan.cohort])
    if clusters is None:
        return keys
    standard = (design.y - design.y.mean()) / design.y.std()
    content = np.bincount(clusters[panel.unit_of], mixture + standard + np.e * design.d + np.pi)
    return np.vstack([np.round(content, 6)[clusters], keys])
