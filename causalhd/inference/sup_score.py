"""Inference with several weak instruments: the largest of their Anderson-Rubin statistics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from causalhd.inference.anderson_rubin import AndersonRubin

Intervals = list[tuple[float, float]]


@dataclass(frozen=True)
class SupScore:
    """After Belloni, Chen, Chernozhukov and Hansen (2012), with Bonferroni's critical value.

    An effect is rejected only if the Wald test rejects it too, so the set is never empty, nor misleadingly
    short, when the instruments disagree.
    """

    each: Sequence[AndersonRubin]
    estimate: float
    error: float
    first_stage_f: float

    def of_linear_function(self, factor: float, offset: float) -> "SupScore":
        each = [test.of_linear_function(factor, offset) for test in self.each]
        return SupScore(each, factor * self.estimate + offset, abs(factor) * self.error, self.first_stage_f)

    def statistic(self, effect: float) -> float:
        """The t statistic whose two-sided p-value is this test's."""
        largest = max(abs(test.statistic(effect)) for test in self.each)
        adjusted = -ndtri_exp(min(log_ndtr(-largest) + np.log(len(self.each)), np.log(0.5)))
        wald = (self.estimate - effect) / self.error
        return float(np.copysign(min(adjusted, abs(wald)), wald))

    def accepted(self, critical: float) -> Intervals:
        adjusted, common = -ndtri(ndtr(-critical) / len(self.each)), [(-np.inf, np.inf)]
        for test in self.each:
            overlaps = [(max(a, c), min(b, d)) for a, b in common for c, d in test.accepted(adjusted)]
            common = [(low, high) for low, high in overlaps if low <= high]
        first, *rest = sorted([*common, (self.estimate - critical * self.error, self.estimate + critical * self.error)])
        merged = [first]
        for low, high in rest:
            if low <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(high, merged[-1][1])
            else:
                merged.append((low, high))
        return merged
