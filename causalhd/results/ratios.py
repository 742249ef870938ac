"""Risk and odds ratios of the arms' means."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, listing
from causalhd.inference import Estimate
from causalhd.inference.rare_events import TwoRisks
from causalhd.inference.variance import critical_value
from causalhd.results.effects import Effects

_ROUNDING = 1e-10  # a risk this close to 0 or 1 is that


class Ratios(Effects):
    """Tests (against 1) and intervals are formed on the log scale."""

    no_effect = 1.0

    @property
    def tvalues(self) -> pd.Series:
        return np.log(self.params) * self.params / self.bse

    def _limits(self, alpha: float, simultaneous: bool) -> Array:
        ratio = self.estimate.params[:, None]
        return ratio * np.exp(super()._limits(alpha, simultaneous) / ratio - 1)


class RareEventRatios(Ratios):
    """Tests and intervals are score tests, which hold even if an arm has no events."""

    tests: list[TwoRisks]

    @property
    def tvalues(self) -> pd.Series:
        return self._series(np.array([test.statistic(0) for test in self.tests]))

    def _limits(self, alpha: float, simultaneous: bool) -> Array:
        each = alpha / len(self.tests) if simultaneous else alpha
        return np.array([test.limits(critical_value(each, df)) for test, df in zip(self.tests, self._df)])


def ratio_labels(design: Design) -> list[str]:
    return [label.replace(" - ", " / ") for label in design.treatment.labels]


def ratios(means: Effects, kind: str, labels: list[str], binary_outcome: bool, sizes: list[float] | None) -> Ratios:
    """Each arm against the first. `sizes` are the arms' effective rows, if events are rare."""
    mean = means.estimate.params
    instead = "Try: result.ratio('risk')" if mean.min() > 0 else "Try: result.arm_means()"
    if kind not in ("risk", "odds"):
        raise CausalError(f"A ratio is 'risk' or 'odds', not {kind!r}. {instead}")
    if kind == "odds" and not binary_outcome:
        raise CausalError(f"An odds ratio needs a 0/1 outcome. {instead}")
    is_rare = binary_outcome and sizes is not None
    if is_rare:
        mean = np.where(np.abs(mean - 0.5) < 0.5 - _ROUNDING, mean, mean > 0.5)
    elif not have_ratios(mean, kind):
        raise CausalError(f"The arms' means ({listing(mean.round(4))}) have no {kind} ratio. {instead}")
    estimate = ratio_estimate(replace(means.estimate, params=mean), kind, labels)
    title = f"{kind.title()} ratio" if binary_outcome else "Ratio of means"
    if not is_rare:
        notes = ["Tests are against a ratio of 1, on the log scale.", *means.notes]
        return Ratios(estimate, means.sampling, title, notes, means.seed)
    notes = ["Tests are against a ratio of 1. Events are rare, so tests and intervals are score tests.", *means.notes]
    table = RareEventRatios(estimate, means.sampling, title, notes, means.seed)
    table.tests = [TwoRisks(mean[[0, k]], np.array(sizes)[[0, k]], kind == "odds") for k in range(1, len(mean))]
    return table


def have_ratios(means: Array, kind: str) -> bool:
    return bool(means.min() > 0 and (kind == "risk" or means.max() < 1))


def ratio_estimate(means: Estimate, kind: str, labels: list[str]) -> Estimate:
    """With errors by the delta method."""
    mean = means.params
    with np.errstate(divide="ignore", invalid="ignore"):  # an arm with no events leaves a ratio with no error
        level = mean if kind == "risk" else mean / (1 - mean)
        log_slope = 1 / mean if kind == "risk" else 1 / (mean * (1 - mean))
        ratio = level[1:] / level[0]
        jacobian = ratio[:, None] * np.column_stack([np.full(len(ratio), -log_slope[0]), np.diag(log_slope[1:])])
        return replace(means.combined(jacobian, labels), params=ratio, tilt=None)
