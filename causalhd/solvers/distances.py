"""Distances f(v) of a weight from 1, as the duals of weight programs need them: through the conjugate f*."""

import math
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array


class Entropy:
    """v log v - v."""

    low, high = 0.0, math.inf

    def index_of(self, weight: float) -> float:
        return math.log(weight)

    def conjugate(self, index: Array) -> tuple[Array, Array, Array]:
        """f* and its two derivatives, of which the first is the weight."""
        weight = np.exp(index)
        return weight, weight, weight


class EmpiricalLikelihood:
    """-log v."""

    low, high = 0.0, math.inf

    def index_of(self, weight: float) -> float:
        return -1 / weight

    def conjugate(self, index: Array) -> tuple[Array, Array, Array]:
        weight = -1 / index
        return np.where(index < 0, np.log(np.abs(weight)) - 1, np.inf), weight, weight**2


@dataclass(frozen=True)
class Variance:
    """v^2 / 2, for v from `low` to `high`."""

    low: float = -math.inf
    high: float = math.inf

    def index_of(self, weight: float) -> float:
        return weight

    def conjugate(self, index: Array) -> tuple[Array, Array, Array]:
        weight = np.clip(index, self.low, self.high)
        return weight * (index - weight / 2), weight, (weight == index).astype(float)


Distance = Entropy | EmpiricalLikelihood | Variance
