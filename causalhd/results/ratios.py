"""Risk and odds ratios of the arms' means."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError, listing
from causalhd.results.effects import Effects


class Ratios(Effects):
    """Tests (against 1) and intervals are formed on the log scale."""

    no_effect = 1.0

    @property
    def tvalues(self) -> pd.Series:
        return np.log(self.params) * self.params / self.bse

    def _limits(self, alpha: float, simultaneous: bool) -> Array:
        ratio = self.estimate.params[:, None]
        return ratio * np.exp(super()._limits(alpha, simultaneous) / ratio - 1)


def ratios(means: Effects, kind: str, labels: list[str], binary_outcome: bool) -> Ratios:
    """Each arm against the first."""
    mean = means.estimate.params
    instead = "Try: result.ratio('risk')" if mean.min() > 0 else "Try: result.arm_means()"
    if kind not in ("risk", "odds"):
        raise CausalError(f"A ratio is 'risk' or 'odds', not {kind!r}. {instead}")
    if kind == "odds" and not binary_outcome:
        raise CausalError(f"An odds ratio needs a 0/1 outcome. {instead}")
    if mean.min() <= 0 or (kind == "odds" and mean.max() >= 1):
        raise CausalError(f"The arms' means ({listing(mean.round(4))}) have no {kind} ratio. {instead}")
    level = mean if kind == "risk" else mean / (1 - mean)
    log_slope = 1 / mean if kind == "risk" else 1 / (mean * (1 - mean))
    ratio = level[1:] / level[0]
    jacobian = ratio[:, None] * np.column_stack([np.full(len(ratio), -log_slope[0]), np.diag(log_slope[1:])])
    estimate = replace(means.estimate.combined(jacobian, labels), params=ratio, tilt=None)
    title = "Odds ratio" if kind == "odds" else "Risk ratio" if binary_outcome else "Ratio of means"
    return Ratios(estimate, means.sampling, title, ["Tests are against a ratio of 1, on the log scale."], means.seed)
