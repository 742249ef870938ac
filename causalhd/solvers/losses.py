"""Losses in a linear index, for `newton`. A loss holds its own data, one entry for each row of x."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from causalhd.arrays import Array
from causalhd.solvers.distances import Distance, Entropy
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


class Balancing:
    """|own| f*(sign(own) index) - target index: the dual of choosing weights v on the rows where own is not 0.

    The primal minimises E |own| f(v), with E (own v - target) = 0 and with each E (own v - target) x_j
    at most the penalty's level in size. Rows with a negative `own` are weighed against the others.
    """

    def __init__(self, distance: Distance, own: Array, target: Array) -> None:
        self.distance, self.own, self.target = distance, own, target
        self.rows = np.flatnonzero(own)
        self._mass, self._sign = np.abs(own[self.rows]), np.sign(own[self.rows])

    def on(self, rows: Array) -> "Balancing":
        return Balancing(self.distance, self.own[rows], self.target[rows])

    def start(self, shares: Array) -> float:
        """Solves up v - down / v = wanted, which for the entropy is exact with rows of both signs."""
        up, down, wanted = shares @ np.maximum(self.own, 0), shares @ np.maximum(-self.own, 0), shares @ self.target
        return self.distance.index_of(float((wanted + np.sqrt(wanted**2 + 4 * up * down)) / (2 * up)))

    def weights(self, index: Array) -> Array:
        """v on `rows`."""
        return self.distance.conjugate(self._sign * index[self.rows])[1]

    def at(self, index: Array) -> tuple[Array, Array, Array]:
        conjugate, weight, bend = self.distance.conjugate(self._sign * index[self.rows])
        value, slope, curvature = -self.target * index, -self.target, np.zeros(len(index))
        value[self.rows] += self._mass * conjugate
        slope[self.rows] += self._mass * self._sign * weight
        curvature[self.rows] = self._mass * bend
        return value, slope, curvature

    def unbounded(self, index: Array, shares: Array, coef: Array, penalty: Penalty) -> bool:
        """No weights of one sign reach a target whose index is beyond every row's by more than a lasso excuses."""
        if self.distance.low < 0 or penalty.squared_l1 or np.any(penalty.ridge):
            return False
        edge = index[self.own > 0].max()
        if index[self.own < 0].min(initial=edge) < edge:
            return False
        return bool((shares * self.target) @ (index - edge) > penalty.value(coef) + 1e-9)


class Calibrated(Balancing):
    """(1 - y) e^index - y index, for y of 0 and 1: a logit whose odds balance the columns (Tan 2020).

    At the minimum the rows with y = 0, weighted by e^index, have the column totals of those with y = 1,
    give or take each column's penalty level. With y the treatment this is CBPS for the ATT.
    """

    def __init__(self, y: Array) -> None:
        super().__init__(Entropy(), 1.0 - y, 1.0 * y)
