"""Proportional hazards within the rows of one arm, with Efron's treatment of tied times."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import ConvergenceError

_STEPS = 60  # halvings included; the likelihood is concave, so a fit that uses them all has no optimum within reach
_MOST_INDEX = 30.0  # of a log relative hazard; beyond it sums over risk sets lose the other rows


@dataclass(frozen=True, eq=False)
class Baseline:
    """A cumulative hazard that jumps at some times. A row with relative hazard r survives with exp(-r * total)."""

    times: Array
    jumps: Array

    def through(self, times: Array, values: Array | float = 1.0) -> Array:
        """With `values`, the sum of each jump times its value."""
        return np.append(0, np.cumsum(self.jumps * values))[self.times.searchsorted(times, "right")]

    def before(self, times: Array) -> Array:
        return np.append(0, np.cumsum(self.jumps))[self.times.searchsorted(times, "left")]


class RiskSets:
    """Of one way for follow-up to end. The rows are sorted by time and then status, so each set is a tail of them."""

    def __init__(self, time: Array, ends: Array, weights: Array) -> None:
        self.weights, self.events = weights, np.flatnonzero(ends)
        self.times, self.first, self.tie, self.sizes = np.unique(
            time[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.starts = self.events[self.first]
        # For each event, the share of its tie that has left the risk set before it, and the tie's mean weight.
        self.gone = (np.arange(len(self.events)) - self.first[self.tie]) / self.sizes[self.tie]
        self.mass = (self.tied(weights[self.events]) / self.sizes)[self.tie]
        self._reached = self.starts.searchsorted(np.arange(len(time)), "right")

    def tied(self, values: Array) -> Array:
        """For each time, the sum of some values of its events."""
        return np.add.reduceat(values, self.first, axis=-1)

    def at_risk(self, values: Array) -> Array:
        """For each time, the sum of some values of the rows at risk."""
        return np.add.reduceat(values, self.starts, axis=-1)[..., ::-1].cumsum(axis=-1)[..., ::-1]

    def _for_each_event(self, values: Array) -> Array:
        return self.at_risk(values)[..., self.tie] - self.gone * self.tied(values[..., self.events])[..., self.tie]

    def expected(self, relative: Array) -> Array:
        """Each row's expected number of events while it was followed."""
        steps = self.mass / self._for_each_event(self.weights * relative)
        exposure = np.append(0, self.tied(steps).cumsum())[self._reached]
        exposure[self.events] -= self.tied(steps * self.gone)[self.tie]
        return relative * exposure

    def likelihood(self, columns: Array, coef: Array) -> tuple[float, Array, Array]:
        """The log partial likelihood, its gradient and the information. `columns` is k x rows."""
        relative = relative_hazards(columns, coef)
        totals = self._for_each_event(self.weights * relative)
        means = self._for_each_event(columns * (self.weights * relative)) / totals
        own = self.weights[self.events]
        value = own @ np.log(relative[self.events]) - self.mass @ np.log(totals)
        information = (columns * (self.weights * self.expected(relative))) @ columns.T - (means * self.mass) @ means.T
        return float(value), columns[:, self.events] @ own - means @ self.mass, information

    def baseline(self, relative: Array) -> Baseline:
        """In product-limit form, so that equal hazards give the Kaplan-Meier curve exactly, ties or none."""
        risk = self.weights * relative
        leaving = self.tied(risk[self.events])
        share = np.minimum(leaving / self.at_risk(risk), 1 - 1e-15)
        return Baseline(self.times, -np.log1p(-share) * self.tied(self.weights[self.events]) / leaving)


def relative_hazards(columns: Array, coef: Array) -> Array:
    return np.exp((coef @ columns).clip(-_MOST_INDEX, _MOST_INDEX))


def cox(strata: Sequence[tuple[RiskSets, Array]], centre: Array, ridge: float) -> Array:
    """The coefficients that some arms share, shrunk towards `centre`. Each arm comes with its columns."""

    def objective(coef: Array) -> tuple[float, Array, Array]:
        gap = coef - centre
        parts = [(-ridge * gap @ gap / 2, -ridge * gap, ridge * np.eye(len(gap)))]
        parts += [sets.likelihood(columns, coef) for sets, columns in strata]
        value, gradient, information = map(sum, zip(*parts))
        return value, gradient, information

    # A nuisance needs no more than a small part of its own standard error.
    return maximise(objective, centre, 1e-2) if len(centre) else centre


def maximise(objective: Callable[[Array], tuple[float, Array, Array]], start: Array, tolerance: float) -> Array:
    """Newton's method for a concave likelihood. It ends after a step of `tolerance` squared standard errors."""
    coef, (value, gradient, information) = start, objective(start)
    step = np.linalg.solve(information, gradient)
    for _ in range(_STEPS):
        if step @ gradient < tolerance:
            return coef + step
        reached = objective(coef + step)
        if reached[0] > value:
            coef, (value, gradient, information) = coef + step, reached
            step = np.linalg.solve(information, gradient)
        else:
            step = step / 2
    raise ConvergenceError("A model of the hazard did not converge. Recode controls that have wild values.")
