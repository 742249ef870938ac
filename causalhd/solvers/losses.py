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


class Poisson(_Response):
    """e^index - y index."""

    def start(self, shares: Array) -> float:
        return float(np.log(shares @ self.y))

    def at(self, index: Array) -> tuple[Array, Array, Array]:
        mean = np.exp(index)
        return mean - self.y * index, mean - self.y, mean


class Calibrated(Logistic):
    """(1 - y) e^index - y index, for y of 0 and 1: a logit whose odds balance the columns (Tan 2020).

    At the minimum the rows with y = 0, weighted by e^index, have the column totals of those with y = 1,
    give or take each column's penalty level. With y the treatment this is CBPS for the ATT.
    """

    def at(self, index: Array) -> tuple[Array, Array, Array]:
        odds = np.where(self.y > 0, 0.0, np.exp(index))
        return odds - self.y * index, odds - self.y, odds

    def unbounded(self, index: Array, shares: Array, coef: Array, penalty: Penalty) -> bool:
        return out_of_reach((shares * self.y) @ (index - index[self.y == 0].max()), coef, penalty)


def out_of_reach(shortfall: float, coef: Array, penalty: Penalty) -> bool:
    """Whether no non-negative weights meet a target whose index lies `shortfall` beyond that of every row.

    A lasso penalty excuses as much as its value; one that grows faster excuses any shortfall.
    """
    return not (penalty.squared_l1 or np.any(penalty.ridge)) and shortfall > penalty.value(coef) + 1e-9
