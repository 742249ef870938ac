"""From the effects of cohorts in periods to their averages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling
from causalhd.estimators.did.cohorts import SMALL_GROUP
from causalhd.inference import Estimate
from causalhd.inference.estimate import stacked


@dataclass(frozen=True, eq=False)
class GroupTime:
    """The estimated cells, by cohort and then period. Influence values have a row for each unit."""

    cohort: Array
    period: Array
    effects: Estimate
    cohort_of_unit: Array
    sampling: Sampling
    df: float
    periods: pd.Index
    anticipation: int
    has_reference: bool  # every cell of a cohort has one base period, whose effect is 0 by construction
    small_sample: bool
    latest_seen: Array  # as the panel's

    def base_of(self, cohorts: Array) -> Array:
        """The period from which their effects are measured."""
        return self.latest_seen[cohorts - 1 - self.anticipation]

    @property
    def event_time(self) -> Array:
        return self.period - self.cohort

    @property
    def cohort_sizes(self) -> Array:
        """By first period."""
        return np.bincount(self.cohort_of_unit + 1, minlength=len(self.periods) + 1)[1:]

    def cells(self, mask: Array) -> Estimate:
        return pick(self.effects, mask)

    def by_size(self, effects: Estimate, cohorts: Array) -> Estimate:
        """The mean of some effects, weighted by their cohorts' sizes, with the error in those sizes."""
        assert effects.influence is not None
        sizes = self.cohort_sizes[cohorts]
        shares = sizes / sizes.sum()
        mean = shares @ effects.params
        pull = np.bincount(cohorts, effects.params - mean, minlength=len(self.periods) + 1)
        from_sizes = pull[self.cohort_of_unit] * len(self.cohort_of_unit) / sizes.sum()  # -1 reads the last, 0
        return Estimate(mean, effects.influence @ shares + from_sizes)

    def average(self, mask: Array) -> Estimate:
        return self.by_size(self.cells(mask), self.cohort[mask])

    def by_event_time(self) -> tuple[Array, Estimate, Estimate]:
        """The event times, their effects, and the plain mean of those from 0 on."""
        times = np.unique(self.event_time)
        effects = stacked([self.average(self.event_time == time) for time in times])
        return times, effects, plain_mean(effects, times >= 0)

    def by_cohort(self) -> tuple[Array, Estimate, Estimate]:
        """The cohorts, their mean effects once treated, and the mean of those by size."""
        after = self.event_time >= 0
        cohorts = np.unique(self.cohort[after])
        effects = stacked([plain_mean(self.effects, after & (self.cohort == cohort)) for cohort in cohorts])
        return cohorts, effects, self.by_size(effects, cohorts)

    def with_errors(
        self, effects: Estimate, labels: Sequence[str] | None = None, cohorts: Sequence[Array | int] = ()
    ) -> Estimate:
        """Units' influence values give way to a covariance, which is free of the design's rows.

        `cohorts` lists those on which each effect rests, where they may be too small to show their own noise.
        """
        assert effects.influence is not None
        covariance = self.sampling.sandwich(effects.influence)
        for k, own in enumerate(cohorts if self.small_sample else ()):
            floor = _pooled_variance(effects.influence[:, k], np.isin(self.cohort_of_unit, own))
            covariance[k, k] = max(covariance[k, k], floor)
        return Estimate(effects.params, labels=labels, covariance=covariance, df=self.df)


def _pooled_variance(influence: Array, member: Array) -> float:
    """If either group is tiny, the variance of their difference were all units equally noisy; else 0."""
    groups = influence[member], influence[~member & (influence != 0)]
    sizes = np.array([len(group) for group in groups])
    if sizes.min() >= SMALL_GROUP or sizes.min() == 0 or sizes.sum() < 3:
        return 0.0
    squares = np.array([group @ group for group in groups]) * (sizes / len(influence)) ** 2
    return float(squares.sum() / (sizes.sum() - 2) * (1 / sizes).sum())


def pick(effects: Estimate, mask: Array) -> Estimate:
    assert effects.influence is not None
    return Estimate(effects.params[mask], effects.influence.T[mask].T)


def plain_mean(effects: Estimate, mask: Array) -> Estimate:
    return pick(effects, mask).combined(np.full((1, mask.sum()), 1 / mask.sum()))
