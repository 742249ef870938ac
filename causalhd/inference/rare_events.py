"""Score-type intervals for a 0/1 outcome that is rare, or absent, in some arm.

An arm with no events shows no variance, though its risk is far from known. So each arm counts as a binomial sample
of its effective size, whose variance is that at the hypothesised risk.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.seen import seen_outcome
from causalhd.inference.estimate import Estimate

FEW_EVENTS = 10  # in an arm; from there on Wald's interval, allowing for skew, covers
_Z = float(special.ndtri(0.975))  # the level at which the arms' intervals are combined
_FARTHEST = 30.0  # a log ratio beyond this is no limit at all


def with_rare_events(estimate: Estimate, design: Design) -> Estimate:
    """Wilson's interval for each arm and Newcombe's for their differences, neither shorter than Wald's on a side."""
    assert estimate.covariance is not None
    arm, seen = design.treatment.arm, seen_outcome(design)
    low, span = np.nanmin(seen), float(np.nanmax(seen) - np.nanmin(seen))
    weights = design.weights if estimate.weights is None else estimate.weights
    weights = np.abs(weights) / np.bincount(arm, np.abs(weights))[arm]
    risks = np.bincount(arm, weights * (design.y - low) / span).clip(0, 1)
    weights = weights * ~np.isnan(seen)  # a row whose outcome is censored or missing adds nothing to the size
    sizes = np.bincount(arm, weights) ** 2 / np.bincount(arm, weights**2)

    def binomial_variances(sizes: Array) -> tuple[Array, Array]:
        """Of each arm's risk, and of its difference from the first's."""
        variances = risks * (1 - risks) / sizes
        return variances, np.maximum(variances[1:] + variances[0], 1e-300)

    if design.clusters is not None:  # the arms with events show how much clusters cost
        sizes /= max(estimate.covariance.diagonal().sum() / span**2 / binomial_variances(sizes)[1].sum(), 1)
    variances, binomial = binomial_variances(sizes)
    growth = np.outer((1 - 2 * risks) / sizes, [-1, 1])
    half = _Z**2 * growth / 2
    wilson = half + np.sqrt(half**2 + _Z**2 * variances[:, None])
    reach = np.maximum(np.hypot(wilson[1:], wilson[0, ::-1]), 1e-300)
    tilt = span * np.maximum(reach / _Z**2 - binomial[:, None] / reach, 0)
    means = estimate.arm_means and replace(estimate.arm_means, tilt=span * np.maximum(growth, 0))
    return replace(estimate, tilt=tilt, arm_means=means).described(effective_rows=sizes.tolist())


@dataclass(frozen=True)
class TwoRisks:
    """The score test for the log of a risk ratio (Koopman 1984) or an odds ratio (Cornfield 1956)."""

    risks: Array  # the reference arm's first
    sizes: Array
    odds: bool

    def statistic(self, log_ratio: float) -> float:
        """Pearson's, signed, at the likeliest risks that have this ratio."""
        fitted = self._likeliest(np.exp(log_ratio))
        gaps = (self.risks - fitted) * np.sqrt(self.sizes / np.maximum(fitted * (1 - fitted), 1e-300))
        return float(np.copysign(np.hypot(*gaps), gaps[1] - gaps[0]))

    def limits(self, critical: float) -> list[float]:
        return [float(np.exp(_falling_to(self.statistic, level))) for level in (critical, -critical)]

    def _likeliest(self, ratio: float) -> Array:
        """The reference arm's risk solves a quadratic."""
        (n0, n1), (x0, x1) = self.sizes, self.sizes * self.risks
        if self.odds:
            a, b = -n0 * (ratio - 1), n1 * ratio + n0 - (x0 + x1) * (ratio - 1)
        else:
            a, b = (n0 + n1) * ratio, (n1 + x0) * ratio + n0 + x1
        root = np.sqrt(max(b * b - 4 * a * (x0 + x1), 0))
        first = 2 * (x0 + x1) / (b + root) if b > 0 else (b - root) / (2 * a)
        second = first * ratio / (1 + first * (ratio - 1)) if self.odds else first * ratio
        return np.array([first, second])


def _falling_to(function: Callable[[float], float], level: float) -> float:
    from scipy.optimize import brentq  # slow to import

    if function(-_FARTHEST) <= level:
        return -np.inf
    if function(_FARTHEST) >= level:
        return np.inf
    return float(brentq(lambda at: function(at) - level, -_FARTHEST, _FARTHEST))
