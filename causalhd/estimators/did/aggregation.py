"""From the effects of cohorts in periods to their averages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling
from causalhd.estimators.did.carriers import Carriers
from causalhd.inference import Estimate


@dataclass(frozen=True, eq=False)
class GroupTime:
    """The estimated cells, by cohort and then period. Influence values have a row for each unit."""

    cohort: Array
    period: Array
    effects: Estimate
    cohort_of_unit: Array
    sampling: Sampling
    df: float  # of the plain sandwich
    periods: pd.Index
    anticipation: int
    has_reference: bool  # every cell of a cohort has one base period, whose effect is 0 by construction
    latest_seen: Array  # as the panel's
    carriers: Carriers | None  # None for the plain sandwich

    def base_of(self, cohorts: Array) -> Array:
        """The period from which their effects are measured."""
        return self.latest_seen[cohorts - 1 - self.anticipation]

    @property
    def event_time(self) -> Array:
        return self.period - self.cohort

    @property
    def cohort_sizes(self) -> Array:
        """By first period, with sampling weights."""
        return np.bincount(self.cohort_of_unit + 1, self.sampling.weights, len(self.periods) + 1)[1:]

    def averages(self, counts: Array) -> "CellMeans":
        """One for each row of `counts`, in which a cell has its count times its cohort's size."""
        counts = np.atleast_2d(counts)
        counts = counts / (counts @ self.cohort_sizes[self.cohort])[:, None]
        shares = counts * self.cohort_sizes[self.cohort]
        gaps = counts * (self.effects.params - (shares @ self.effects.params)[:, None])
        return CellMeans(self, shares, gaps @ (self.cohort[:, None] == np.arange(len(self.periods) + 1)))

    def headline(self) -> "CellMeans":
        return self.averages(self.event_time >= 0)

    def each(self, mask: Array) -> "CellMeans":
        return self.averages(np.eye(len(mask))[mask])

    def at_event_times(self, times: Array) -> "CellMeans":
        return self.averages(self.event_time == times[:, None])

    def by_cohort(self) -> tuple[Array, "CellMeans", "CellMeans"]:
        """The cohorts, their mean effects once treated, and the mean of those by size."""
        after = self.event_time >= 0
        cohorts = np.unique(self.cohort[after])
        counts = after & (self.cohort == cohorts[:, None])
        return cohorts, self.averages(counts), self.averages((counts / counts.sum(axis=1)[:, None]).sum(axis=0))


@dataclass(frozen=True, eq=False)
class CellMeans:
    """Some weighted means of the cells."""

    cells: GroupTime
    shares: Array  # means x cells
    by_size: Array  # means x first periods: the derivative in each cohort's size, and a last 0 for no cohort

    def plain_mean(self, mask: Array) -> "CellMeans":
        return CellMeans(self.cells, *(own[mask].mean(axis=0, keepdims=True) for own in (self.shares, self.by_size)))

    def scores(self) -> Estimate:
        """The influence values count the error in the cohorts' sizes too, unless the target is the sample."""
        cells, weights = self.cells, self.cells.sampling.weights
        influence = self.shares @ cells.effects.inflated.T
        if cells.effects.between is None:
            influence += self.by_size[:, cells.cohort_of_unit] * (len(weights) * weights)
        return Estimate(self.shares @ cells.effects.params, influence.T)

    def with_errors(self, labels: Sequence[str] | None = None) -> Estimate:
        """With a covariance, which is free of the design's rows. It is NaN for a mean that has no interval."""
        cells, scores = self.cells, self.scores()
        influence, df = scores.inflated, np.full(len(self.shares), cells.df)
        if cells.carriers is not None:
            for k, factors, own in cells.carriers.corrections(self.shares, influence, cells.sampling.clusters):
                influence[:, k] *= factors
                df[k] = own
        return Estimate(scores.params, labels=labels, covariance=cells.sampling.sandwich(influence), df=df)
