"""The doubly robust transform of a censored outcome (Rubin and van der Laan 2007).

A row has weight 1 / G while it is followed, G being its chance of not yet having been censored. What that weight
loses when the row is censored, or gains while it is not, is handed to the model of the event, which carries it to the
horizon. The mean of the result is right if either G or that model is. Only the model is coarsened to a grid of times:
G is exact, so with no controls the mean is the Kaplan-Meier or Aalen-Johansen estimate.
"""

import numpy as np

from causalhd.arrays import Array
from causalhd.censoring.hazards import ArmHazards, Hazards
from causalhd.censoring.predictors import least_share
from causalhd.compiled import kernel
from causalhd.design.follow_up import CENSORED, COMPETING, EVENT

_CELLS = 64  # each holds an equal share of the events; finer cells change a standard error by under 0.1%


def transformed(hazards: Hazards, times: Array) -> tuple[Array, Array]:
    """For each row: whether its event has come by each of some rising times, and the time lost to it by the last."""
    n = sum(len(arm.rows) for arm in hazards.arms)
    risks, lost = np.empty((len(times), n)), np.empty(n)
    for arm in hazards.arms:
        followed = np.exp(censoring_hazard(arm, arm.time, n))
        at_exit = np.where(arm.status == CENSORED, 0.0, followed)
        seen = at_exit * (arm.status == EVENT)
        modelled, modelled_loss = _modelled(arm, at_exit, times, -np.log(least_share(n)))
        risks[:, arm.rows] = seen * (arm.time <= times[:, None]) + modelled
        lost[arm.rows] = seen * np.maximum(times[-1] - arm.time, 0) + modelled_loss
    return risks, lost


def censoring_hazard(arm: ArmHazards, time: Array, rows: int) -> Array:
    """-log G for each of the arm's rows, just before one time or each row's own."""
    own = arm.censoring.relative * arm.censoring.baseline.before(time)
    return np.minimum(own, arm.any_censoring.before(time) - np.log(least_share(rows)))


def grid(times: Array, count: int) -> Array:
    """All the distinct times if they are few, and otherwise that many of their quantiles."""
    distinct = np.unique(times)
    if len(distinct) <= count:
        return distinct
    return np.unique(np.quantile(times, np.arange(1, count + 1) / count, method="inverted_cdf"))


def _modelled(arm: ArmHazards, at_exit: Array, times: Array, most_extra: float) -> tuple[Array, Array]:
    """A cell holds the events after one end and up to the next, and the censoring from that end until the next."""
    ends = np.union1d(grid(arm.time[arm.status <= COMPETING], _CELLS), times)
    ends = ends[ends <= times[-1]]
    event, competing = arm.event.baseline, arm.competing.baseline
    steps, other_steps = (np.diff(own.through(ends), prepend=0) for own in (event, competing))
    remaining = np.diff(event.through(ends, times[-1] - event.times), prepend=0) / np.maximum(steps, 1e-300)

    # The share of a cell's hazard that its censored rows have, on average, already outlived.
    censored = arm.time[(arm.status == CENSORED) & (arm.time < ends[-1])]
    cell, both = ends.searchsorted(censored, "right"), steps + other_steps
    passed = event.through(censored) + competing.through(censored) - (both.cumsum() - both)[cell]
    whole = np.bincount(cell, minlength=len(ends)) * both
    outlived = np.divide(np.bincount(cell, passed, len(ends)), whole, out=np.zeros(len(ends)), where=whole > 0)

    censoring, most = arm.censoring.baseline.before(ends), arm.any_censoring.before(ends) + most_extra
    cells = np.column_stack([ends, censoring, most, outlived.clip(0, 1), steps, other_steps, remaining])
    rows = np.column_stack([arm.time, at_exit, arm.censoring.relative, arm.event.relative, arm.competing.relative])
    risks, lost = np.zeros((len(times), len(rows))), np.zeros(len(rows))
    _carry(rows, cells, times, risks, lost)
    return risks, lost


@kernel
def _carry(rows: Array, cells: Array, times: Array, risks: Array, lost: Array) -> None:
    for i in range(len(rows)):
        time, at_exit, censoring, event, competing = rows[i]
        weight, carried, risk, reported = 1.0, 0.0, 0.0, 0
        for k in range(len(cells)):
            end, censoring_total, most, outlived, step, other_step, remaining = cells[k]
            now = np.exp(min(censoring * censoring_total, most)) if time >= end else at_exit
            handed, weight = weight - now, now
            carried += handed * (1 - outlived)
            failing = carried * (1 - np.exp(-event * step))
            risk += failing
            lost[i] += failing * remaining
            carried -= failing
            if other_step > 0:
                carried *= np.exp(-competing * other_step)
            carried += handed * outlived
            if end == times[reported]:
                risks[reported, i] = risk
                reported += 1
