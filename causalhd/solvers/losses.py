"""Losses in a linear index, for `newton`. A loss holds its own data, one entry for each row of x."""

import numpy as np

from causalhd.arrays import Array
from causalhd.solvers import curves
from causalhd.solvers.distances import Distance, Entropy
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.sample import Sample


def expit(index: Array) -> Array:
    return 1 / (1 + np.exp(-np.maximum(index, -700)))


class Loss:
    """One of `curves`, with its data."""

    def __init__(self, curve: int, own: Array, target: Array, low: float = 0.0, high: float = 0.0) -> None:
        self.own, self.target = np.asarray(own, float, "C"), np.array(target, float)
        self.terms = curve, self.own, self.target, float(low), float(high)  # as kernels take them

    def at(self, index: Array, rows: Array | slice = slice(None)) -> Array:
        """Each row's loss and its first two derivatives in the index; of some `rows`, given their index."""
        (curve, own, target, low, high), out = self.terms, np.empty((3, len(index)))
        curves.each_row(curve, own[rows], target[rows], low, high, np.ascontiguousarray(index), out)
        return out

    def start(self, shares: Array) -> float:
        """The intercept of the fit with no columns, or a point near it where the loss is finite."""
        raise NotImplementedError

    def unbounded(self, sample: Sample, index: Array, coef: Array, penalty: Penalty) -> bool:
        """Whether this point proves that no minimum exists. `index` leaves out any offset."""
        return False


class Squared(Loss):
    """(y - index)^2 / 2."""

    def __init__(self, y: Array) -> None:
        super().__init__(curves.SQUARED_GAP, np.ones(len(y)), y)

    def start(self, shares: Array) -> float:
        return float(shares @ self.target)


class Logistic(Loss):
    """log(1 + e^index) - y index."""

    def __init__(self, y: Array) -> None:
        super().__init__(curves.SOFTPLUS, np.ones(len(y)), y)

    def start(self, shares: Array) -> float:
        return float(np.log((shares @ self.target) / (shares @ (1 - self.target))))

    def unbounded(self, sample: Sample, index: Array, coef: Array, penalty: Penalty) -> bool:
        return not curves.misclassifies(self.target, sample.rows, index) and penalty.value(coef) == 0


class Poisson(Loss):
    """e^index - y index."""

    def __init__(self, y: Array) -> None:
        super().__init__(curves.EXPONENTIAL, np.ones(len(y)), y)

    def start(self, shares: Array) -> float:
        return float(np.log(shares @ self.target))


class Gamma(Loss):
    """y e^-index + index: the gamma family with a log link."""

    def __init__(self, y: Array) -> None:
        super().__init__(curves.EXPONENTIAL, -y, -np.ones(len(y)))

    def start(self, shares: Array) -> float:
        return float(np.log(-shares @ self.own))


class Balancing(Loss):
    """|own| f*(sign(own) index) - target index: the dual of choosing weights v on the rows where own is not 0.

    The primal minimises E |own| f(v), with E (own v - target) = 0 and with each E (own v - target) x_j
    at most the penalty's level in size. Rows with a negative `own` are weighed against the others.
    """

    def __init__(self, distance: Distance, own: Array, target: Array) -> None:
        super().__init__(distance.conjugate, own, target, distance.low, distance.high)
        self.distance, self.rows = distance, np.flatnonzero(own)

    def start(self, shares: Array) -> float:
        """Solves up v - down / v = wanted, which for the entropy is exact with rows of both signs."""
        up, down, wanted = shares @ np.maximum(self.own, 0), shares @ np.maximum(-self.own, 0), shares @ self.target
        return self.distance.index_of(float((wanted + np.sqrt(wanted**2 + 4 * up * down)) / (2 * up)))

    def weights(self, index: Array) -> Array:
        """v on `rows`: the slope of f*."""
        sign = np.sign(self.own[self.rows])
        return sign * Balancing(self.distance, sign, np.zeros(len(sign))).at(index[self.rows])[1]

    def unbounded(self, sample: Sample, index: Array, coef: Array, penalty: Penalty) -> bool:
        """No weights of one sign reach a target whose index is beyond every row's by more than a lasso excuses."""
        if self.distance.low < 0 or penalty.squared_l1 or np.count_nonzero(penalty.ridge):
            return False
        gap = curves.beyond_reach(self.own, self.target, sample.rows, sample.shares, index)
        return gap > 0 and gap > penalty.value(coef) + 1e-9


class Calibrated(Balancing):
    """(1 - y) e^index - y index, for y of 0 and 1: a logit whose odds balance the columns (Tan 2020).

    At the minimum the rows with y = 0, weighted by e^index, have the column totals of those with y = 1,
    give or take each column's penalty level. With y the treatment this is CBPS for the ATT.
    """

    def __init__(self, y: Array) -> None:
        super().__init__(Entropy(), 1.0 - y, 1.0 * y)
