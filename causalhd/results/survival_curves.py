"""Each arm's survival over time, by the fit's own method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.censoring.hazards import Hazards
from causalhd.censoring.horizon import arm_names
from causalhd.censoring.transform import grid, transformed
from causalhd.design.follow_up import EVENT, FollowUp
from causalhd.design.sizes import LEAST_EVENTS
from causalhd.errors import CausalError
from causalhd.inference import Estimate
from causalhd.inference.across_fits import covariance_across
from causalhd.results.block import Block
from causalhd.results.effects import Effects
from causalhd.results.results import Results
from causalhd.results.suggestions import doubly_robust_methods, refitting
from causalhd.reuse import Answers, reusing

_TIMES = 20  # each is a fit; between two of them a curve falls by a twentieth of its whole fall
_EDGE = 1e-6  # an estimate is kept this far inside 0 and 1 when its limits are formed


class SurvivalCurves(Effects):
    """A row for each arm and time. `conf_int(joint=True)` is a band that holds for all of them at once.

    Intervals are formed on the log cumulative hazard, so they lie between 0 and 1. `t_test` compares points.

    Attributes:
        times: Those of each arm's curve.
        kind: "Survival" or "Cumulative incidence".
        exits: For each arm, the sorted times at which its rows leave follow-up.
    """

    no_effect = np.nan
    times: Array
    kind: str
    time_name: str
    exits: dict[str, Array]
    is_exact: bool  # no event falls between two of the times, so the curves are steps

    def at_risk(self, times: Sequence[float] | None = None) -> pd.DataFrame:
        """The rows of each arm that are still followed and free of any event, unweighted."""
        at = self.times if times is None else np.asarray(times, dtype=float)
        counts = {arm: len(exits) - exits.searchsorted(at) for arm, exits in self.exits.items()}
        return pd.DataFrame(counts, index=pd.Index(at, name=self.time_name))

    @property
    def frame(self) -> pd.DataFrame:
        """The estimates by arm and time, with 95% intervals, the band and the numbers at risk."""
        columns = ["estimate", "std_err", "ci_lower", "ci_upper", "band_lower", "band_upper"]
        values = np.column_stack([self.params, self.bse, self._limits(0.05, False), self._limits(0.05, True)])
        index = pd.MultiIndex.from_product([list(self.exits), self.times], names=["arm", "time"])
        return pd.DataFrame(values, index, columns).assign(at_risk=self.at_risk().to_numpy().T.ravel())

    def _limits(self, alpha: float, simultaneous: bool) -> Array:
        estimates, is_survival = self.estimate.params[:, None], self.kind == "Survival"
        reach = (super()._limits(alpha, simultaneous) - estimates) * (1 if is_survival else -1)
        survival = (estimates if is_survival else 1 - estimates).clip(_EDGE, 1 - _EDGE)
        limits = survival ** np.exp((reach / (survival * np.log(survival))).clip(max=50))
        limits = np.where(self._errors[:, None] > 0, limits, np.nan)
        if simultaneous:  # survival never rises, so a limit that holds at one time also binds earlier or later ones
            lower, upper = np.sort(limits, axis=1).T.reshape(2, -1, len(self.times))
            lower, upper = np.fmax.accumulate(lower[:, ::-1], axis=1)[:, ::-1], np.fmin.accumulate(upper, axis=1)
            limits = np.where(np.isnan(limits), np.nan, np.column_stack([lower.ravel(), upper.ravel()]))
        return np.sort(limits if is_survival else 1 - limits, axis=1)

    def _blocks(self, alpha: float, joint: bool) -> list[Block]:
        """The band and the numbers at risk stand in place of tests that a chance is zero."""
        table, band = self.block(alpha, joint), self._limits(alpha, True)
        rows = [
            [*row[:3], *row[5:], *(f"{limit:.3f}" for limit in limits), f"{count:,}"]
            for row, limits, count in zip(table.rows, band, self.at_risk().to_numpy().T.ravel())
        ]
        return [Block(["", "estimate", "std err", *table.header[5:], "band low", "band high", "at risk"], rows)]

    def plot_kinds(self) -> list[str]:
        return ["survival", "effects"]


def survival_curves(
    fit: Results, follow_up: FollowUp, hazards: Hazards, horizon: float, times: Sequence[float] | None
) -> SurvivalCurves:
    """`fit` is that of the risk at the horizon."""
    if fit.estimate.arm_means is None or fit.estimate.arm_means.influence is None:
        changes = [] if fit.design.instrument else doubly_robust_methods(fit)
        raise CausalError(
            f"This {fit.method} fit estimates no arm's mean with a score, so it has no curves."
            + refitting(fit, ".survival_curves()", *changes)
        )
    events = [arm.time[arm.status == EVENT] for arm in hazards.arms]
    at = _default_times(events, horizon) if times is None else _checked_times(times, horizon)
    # Arms x times. Before an arm's first event its risk is 0, and the data show no error.
    begun = np.array([own.searchsorted(at, "right") > 0 for own in events])
    risks, df = np.zeros(begun.shape), np.full(begun.shape, np.inf)
    scores, covariances = [], []
    answers, rows = None, np.arange(fit.nobs)
    for j, y in enumerate(transformed(hazards, at)[0]):
        arms = begun[:, j]
        if not arms.any():
            continue
        answers = Answers(answers)  # what the last time's fit worked out may serve this one
        with reusing(answers):
            design = replace(fit.design, outcome=f"risk by {at[j]:g}", y=y)
            means = (fit if at[j] == horizon else cast(Results, fit.refit(design))).arm_means()
        risks[arms, j], df[arms, j] = means.estimate.params[arms], means._df[arms]
        scores.append((rows, means.estimate.inflated[:, arms]))
        covariances.append(means._covariance[np.ix_(arms, arms)])
    # The table runs by arm and then time, and the fits by time and then arm.
    by_time = np.arange(begun.size).reshape(begun.shape).T[begun.T]
    covariance = np.zeros((begun.size, begun.size))
    covariance[np.ix_(by_time, by_time)] = covariance_across(scores, covariances, fit.sampling)

    # A running minimum from the horizon keeps the fit's own estimate there, and adds nothing to the largest error.
    rising = np.minimum.accumulate(risks.clip(0, 1)[:, ::-1], axis=1)[:, ::-1]
    names, kind = arm_names(fit.design), "Cumulative incidence" if follow_up.has_competing else "Survival"
    estimate = Estimate(
        (rising if follow_up.has_competing else 1 - rising).ravel(),
        labels=[f"{name}, {time:.7g}" for name in names for time in at],
        covariance=covariance,
        df=df.ravel(),
    )
    notes = [
        f"The event is {follow_up.event_name}. Each point is an estimate by {fit.method} for the estimand "
        f"{fit.estimand}. The band holds for every arm and time at once. Numbers at risk are unweighted."
    ]
    if (moved := np.abs(rising - risks).max()) > 5e-4:  # less does not show in the table
        notes.append(f"Points were moved by up to {moved:.3f}, to keep each curve monotone and between 0 and 1.")
    curves = SurvivalCurves(estimate, fit.sampling, f"{kind} in each arm", notes, fit.seed)
    curves.times, curves.kind, curves.time_name = at, kind, follow_up.time_name
    curves.exits = {name: arm.time for name, arm in zip(names, hazards.arms)}
    curves.is_exact = bool(np.isin(np.concatenate(events), at).all())
    return curves


def _default_times(events: list[Array], horizon: float) -> Array:
    """From when every arm has had enough events for an interval, unless some arm never does."""
    start = max((own[LEAST_EVENTS - 1] for own in events if len(own) >= 2 * LEAST_EVENTS), default=0)
    every = np.sort(np.concatenate(events))
    times = grid(every[every >= max(start, every[LEAST_EVENTS - 1])], _TIMES)
    return np.union1d(times if len(times) < _TIMES else times[:-1], horizon)


def _checked_times(times: Sequence[float], horizon: float) -> Array:
    at = np.ravel(times)
    if at.dtype.kind not in "iuf" or not ((at >= 0) & (at <= horizon)).all():
        raise CausalError(f"The times are numbers from 0 to the horizon, {horizon:g}. Try: result.survival_curves()")
    return np.union1d(at, horizon).astype(float)
