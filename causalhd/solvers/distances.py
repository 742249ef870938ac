"""Distances f(v) of a weight from 1. The duals of weight programs see them through the conjugate f*."""

import math
from dataclasses import dataclass

from causalhd.solvers.curves import BOUNDED_SQUARE, EXPONENTIAL, NEGATIVE_LOG


class Entropy:
    """v log v - v."""

    conjugate, low, high = EXPONENTIAL, 0.0, math.inf

    def index_of(self, weight: float) -> float:
        return math.log(weight)


class EmpiricalLikelihood:
    """-log v."""

    conjugate, low, high = NEGATIVE_LOG, 0.0, math.inf

    def index_of(self, weight: float) -> float:
        return -1 / weight


@dataclass(frozen=True)
class Variance:
    """v^2 / 2, for v from `low` to `high`."""

    low: float = -math.inf
    high: float = math.inf
    conjugate = BOUNDED_SQUARE

    def index_of(self, weight: float) -> float:
        return weight


Distance = Entropy | EmpiricalLikelihood | Variance
