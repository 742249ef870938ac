"""Bounds on the bias from a hidden confounder (Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis 2022)."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling
from causalhd.inference.corrections import covariance_of
from causalhd.inference.estimate import Estimate, Riesz


@dataclass(frozen=True)
class Scale:
    """The bias is at most `strength` times sqrt(sigma2 nu2)."""

    sigma2: float  # the outcome's residual variance
    nu2: float  # the second moment of the Riesz representer
    influence: Array  # of sqrt(sigma2 nu2)

    @classmethod
    def of(cls, riesz: Riesz, weights: Array) -> "Scale":
        squares, moment = riesz.residual**2, 2 * riesz.evaluated - riesz.representer**2
        if weights @ moment <= 0:  # the orthogonal form can go negative under poor overlap
            moment = riesz.representer**2
        sigma2, nu2 = np.average(squares, weights=weights), np.average(moment, weights=weights)
        influence = weights * (sigma2 * (moment - nu2) + nu2 * (squares - sigma2)) / (2 * np.sqrt(sigma2 * nu2))
        return cls(float(sigma2), float(nu2), influence)

    @property
    def size(self) -> float:
        return float(np.sqrt(self.sigma2 * self.nu2))


def strength(cf_y: Array | float, cf_d: Array | float, rho: float) -> Array:
    return abs(rho) * np.sqrt(cf_y * cf_d / (1 - cf_d))


def equal_shares(strength: float, rho: float) -> float:
    """The cf_y = cf_d that has this strength."""
    if rho == 0:
        return 1.0
    a = (strength / rho) ** 2
    return float(2 * np.sqrt(a) / (np.sqrt(a + 4) + np.sqrt(a)))


@dataclass(frozen=True)
class Bounds:
    """The estimate moved by a signed strength, and the error of that bound."""

    estimate: float
    size: float
    covariance: Array  # of the estimate and `size`

    @classmethod
    def of(cls, estimate: Estimate, scale: Scale, sampling: Sampling) -> "Bounds":
        inflation = 1 if estimate.inflation is None else estimate.inflation[:, 0]
        covariance = sampling.sandwich(np.column_stack([estimate.inflated[:, 0], scale.influence * inflation]))
        # Whatever the fit's own error holds beyond its score, such as a top-up's shift, stays in.
        covariance[0, 0] = max(covariance_of(estimate, sampling)[0, 0], covariance[0, 1] ** 2 / covariance[1, 1])
        return cls(float(estimate.params[0]), scale.size, covariance)

    def at(self, strength: float) -> tuple[float, float]:
        direction = np.array([1, strength])
        return self.estimate + strength * self.size, float(np.sqrt(direction @ self.covariance @ direction))

    def strength_to_reach(self, null: float, critical: float) -> float:
        """The least strength at which a bound, moved out by `critical` errors, reaches `null`."""
        side = 1 if null > self.estimate else -1
        low, high = 0.0, abs(null - self.estimate) / self.size
        for _ in range(60):
            bound, error = self.at(side * (low + high) / 2)
            reached = side * (bound - null) + critical * error >= 0
            low, high = (low, (low + high) / 2) if reached else ((low + high) / 2, high)
        return low
