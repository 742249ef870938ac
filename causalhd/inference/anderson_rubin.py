"""Inference on a ratio whose denominator may be near zero."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array

WEAK_F = 10  # Staiger and Stock's (1997) rule of thumb


@dataclass(frozen=True)
class AndersonRubin:
    """The test of reduced_form - effect * first_stage = 0, which holds however weak the first stage is."""

    reduced_form: float
    first_stage: float
    covariance: Array  # of those two

    @property
    def first_stage_f(self) -> float:
        return self.first_stage**2 / self.covariance[1, 1] if self.covariance[1, 1] > 0 else np.inf

    def of_linear_function(self, factor: float, offset: float) -> "AndersonRubin":
        """The same test for factor * effect + offset."""
        change = np.array([[factor, offset], [0, 1]])
        top = factor * self.reduced_form + offset * self.first_stage
        return AndersonRubin(top, self.first_stage, change @ self.covariance @ change.T)

    def statistic(self, effect: float) -> float:
        """A t statistic for the hypothesis that the effect has this value."""
        contrast = np.array([1.0, -effect])
        gap = (self.reduced_form - effect * self.first_stage) * np.sign(self.first_stage)
        return float(gap / np.sqrt(contrast @ self.covariance @ contrast))

    def accepted(self, critical: float) -> list[tuple[float, float]]:
        """The effects with |t| <= `critical`: an interval, two rays, or the whole line."""
        moments = np.array([self.reduced_form, self.first_stage])
        (constant, half_linear), (_, square) = np.outer(moments, moments) - critical**2 * self.covariance
        discriminant = half_linear**2 - square * constant
        if discriminant <= 0 or square == 0:
            return [(-np.inf, np.inf)]
        low, high = sorted(float((half_linear + sign * np.sqrt(discriminant)) / square) for sign in (-1, 1))
        return [(low, high)] if square > 0 else [(-np.inf, low), (high, np.inf)]
