"""A weighted Cox model of the event on the arms alone, with Efron's ties and Lin and Wei's influence values."""

from collections.abc import Iterator

import numpy as np

from causalhd.arrays import Array
from causalhd.censoring.cox import maximise
from causalhd.censoring.hazards import ArmHazards, Hazards
from causalhd.censoring.transform import censoring_hazard, grid
from causalhd.design.follow_up import EVENT

_PERIODS = 32  # within each, the weights for censoring stay as they are at its middle


def log_hazard_ratios(hazards: Hazards, weights: Array) -> tuple[Array, Array]:
    """Of each arm to the first, and their influence values. Every arm must have an event."""
    arms, n = hazards.arms, len(weights)
    event_times = np.concatenate([arm.time[arm.status == EVENT] for arm in arms])
    times, sizes = np.unique(event_times, return_counts=True)
    ends = times.searchsorted(grid(event_times, _PERIODS if hazards.informative else 1), "right")
    periods = [slice(start, end) for start, end in zip([0, *ends], ends)]

    def by_period(arm: ArmHazards) -> Iterator[tuple[slice, Array, Array]]:
        """The rows' weights in each period, and which rows have their event in it."""
        for period in periods:
            own, within = weights[arm.rows], times[period]
            if hazards.informative:
                middle = within[[len(within) // 2]]
                own = own * np.exp(censoring_hazard(arm, middle, n) - arm.any_censoring.before(middle))
            yield period, own, (arm.status == EVENT) & (arm.time >= within[0]) & (arm.time <= within[-1])

    at_risk, failing = np.zeros((2, len(times), len(arms)))
    for k, arm in enumerate(arms):
        for period, own, fails in by_period(arm):
            at_risk[period, k] = np.append(own[::-1].cumsum()[::-1], 0)[arm.time.searchsorted(times[period])]
            failing[:, k] += np.bincount(times.searchsorted(arm.time[fails]), own[fails], len(times))

    # One entry for each event: its time, the share of its tie that has gone before it, and the tie's mean weight.
    tie, first = np.repeat(np.arange(len(times)), sizes), sizes.cumsum() - sizes
    gone, mass = (np.arange(len(tie)) - first[tie]) / sizes[tie], (failing.sum(axis=1) / sizes)[tie]
    exposed = at_risk[tie] - gone[:, None] * failing[tie]

    def likelihood(coef: Array) -> tuple[float, Array, Array]:
        risks = exposed * np.exp(np.append(0, coef))
        shares = risks[:, 1:] / risks.sum(axis=1, keepdims=True)
        value = failing.sum(axis=0)[1:] @ coef - mass @ np.log(risks.sum(axis=1))
        return value, failing.sum(axis=0)[1:] - mass @ shares, np.diag(mass @ shares) - (shares.T * mass) @ shares

    coef = maximise(likelihood, np.zeros(len(arms) - 1), 1e-8)
    relative = np.exp(np.append(0, coef))
    totals, scores = exposed @ relative, np.zeros((n, len(coef)))
    for k, arm in enumerate(arms):
        gaps = (np.eye(len(arms))[k] - exposed * relative / totals[:, None])[:, 1:]
        expected = gaps * (relative[k] * mass / totals)[:, None]
        running = np.vstack([np.zeros(len(coef)), np.add.reduceat(expected, first).cumsum(axis=0)])
        at_event = np.add.reduceat(gaps / sizes[tie, None] + expected * gone[:, None], first)
        reached, own_scores = times.searchsorted(arm.time, "right"), np.zeros((len(arm.rows), len(coef)))
        for period, own, fails in by_period(arm):
            residuals = running[period.start] - running[reached.clip(period.start, period.stop)]
            residuals[fails] += at_event[reached[fails] - 1]
            own_scores += own[:, None] * residuals
        scores[arm.rows] = own_scores
    return coef, n * np.linalg.solve(likelihood(coef)[2], scores.T).T
