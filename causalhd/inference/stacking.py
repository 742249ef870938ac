"""What estimating a propensity's index adds to the influence values (the stacked sandwich)."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.solvers.projection import Projection


@dataclass(frozen=True)
class FittedIndex:
    """A linear index in x that minimises a loss, such as a logit's."""

    tangent: Projection  # least squares weighted by the loss's curvature; in its basis the Hessian is a multiple of I
    score: Array  # each row's, over the mean curvature

    @classmethod
    def of(cls, x: Array, weights: Array, slope: Array, curvature: Array) -> "FittedIndex":
        """From each row's two derivatives of the loss in the index."""
        return cls(Projection(x, weights * curvature), -weights * slope / np.mean(weights * curvature))

    @classmethod
    def of_logit(cls, x: Array, weights: Array, member: Array, chance: Array) -> "FittedIndex":
        return cls.of(x, weights, chance - member, np.maximum(chance * (1 - chance), 1e-12))

    def __call__(self, gradient: Array) -> Array:
        """The influence values of `gradient @ index`."""
        return self.score * self.tangent.smoothed(gradient)
