"""Losses in a linear index, for `newton`. A loss holds its own data, one entry for each row of x."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from causalhd.arrays import Array
from causalhd.solvers.penalty import Penalty


class Loss(Protocol):
    def on(self, rows: Array) -> "Loss":
        """The same loss on some of its rows."""

    def start(self, shares: Array) -> float:
        """The intercept of the fit with no columns, or a point near it where the loss is finite."""

    def at(self, index: Array) -> tuple[Array, Array, Array]:
        """Each row's loss and its first two derivatives in the index."""

    def unbounded(self, index: Array, shares: Array, coef: Array, penalty: Penalty) -> bool:
        """Whether this point proves that no minimum exists. `index` leaves out any offset."""


def expit(index: Array) -> Array:
    return 1 / (1 + np.exp(-np.maximum(index, -700)))


@dataclass(frozen=True)
class _Response:
    y: Array

    def on(self, rows: Array) -> Self:
        return type(self)(self.y[rows])

    def unbounded(self, index: Array, shares: Array, coef: Array, penalty: Penalty) -> bool:
        return False


class Squared(_Response):
    """(y - index)^2 / 2."""

    def start(self, shares: Array) -> float:
        return float(shares @ self.y)

    def at(self, index: Array) -> tuple[Array, Array, Array]:
        slope = index - self.y
        return slope**2 / 2, slope, np.ones_like(slope)


class Logistic(_Response):
    """log(1 + e^index) - y index."""

    def start(self, shares: Array) -> float:
        return float(np.log((shares @ self.y) / (shares @ (1 - self.y))))

    def at(self, index: Array) -> tuple[Array, Array, Array]:
        small = np.exp(-np.abs(index))
        likelier = 1 / (1 + small)
        value = np.maximum(index, 0) - np.log(likelier) - self.y * index
        return value, np.copysign(likelier - 0.5, index) + (0.5 - self.y), small * likelier * likelier

    def unbounded(self, index: Array, shares: Array, coef: Array, penalty: Penalty) -> bool:
        return penalty.value(coef) == 0 and bool(((index > 0) == (self.y > 0)).all())
