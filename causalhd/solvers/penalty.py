"""The penalties of the engine."""

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel


class Penalty:
    """sum_j levels_j |b_j| + squared_l1 (sum_j |b_j|)^2 / 2 + sum_j ridge_j |b_j|^2 / 2.

    Coefficients are p x k, and |b_j| is the length of row j: the lasso for k = 1, else the group lasso.
    A level of 0 leaves a row free, and an infinite one holds it at zero.
    """

    def __init__(self, levels: Array, ridge: Array | float = 0.0, squared_l1: float = 0.0) -> None:
        self.levels, self.squared_l1 = levels, float(squared_l1)
        self.ridge = ridge if isinstance(ridge, np.ndarray) else np.zeros(len(levels)) + ridge
        self.terms = self.levels, self.ridge, self.squared_l1  # as kernels take them

    def on(self, rows: Array) -> "Penalty":
        """The penalty on a working set that holds every non-zero row."""
        return Penalty(self.levels[rows], self.ridge[rows], self.squared_l1)

    def value(self, coef: Array) -> float:
        return cost(np.ascontiguousarray(coef), *self.terms)

    def violations(self, coef: Array, gradient: Array) -> Array:
        """How far each row is from its optimality (KKT) condition; negative for a zero row with slack."""
        out = np.empty(len(coef))
        violations(np.ascontiguousarray(coef), np.ascontiguousarray(gradient), *self.terms, out)
        return out


@kernel
def length(rows: Array, j: int) -> float:
    square = 0.0
    for a in range(rows.shape[1]):
        square += rows[j, a] * rows[j, a]
    return np.sqrt(square)


@kernel
def cost(coef: Array, levels: Array, ridge: Array, squared_l1: float) -> float:
    value = total = 0.0
    for j in range(len(levels)):
        size = length(coef, j)
        if size > 0:
            value += (levels[j] + ridge[j] * size / 2) * size
            total += size
    return value + squared_l1 * total * total / 2


@kernel
def violations(coef: Array, gradient: Array, levels: Array, ridge: Array, squared_l1: float, out: Array) -> float:
    """Fills `out`, and returns the worst; infinite if any is undefined."""
    total = worst = 0.0
    for j in range(len(out)):
        out[j] = length(coef, j)
        total += out[j]
    for j in range(len(out)):
        size, threshold, square = out[j], levels[j] + squared_l1 * total, 0.0
        pull = threshold / size + ridge[j] if size > 0 else 0.0
        for a in range(coef.shape[1]):
            slope = gradient[j, a] + pull * coef[j, a]
            square += slope * slope
        out[j] = np.sqrt(square) if size > 0 else np.sqrt(square) - threshold
        if not out[j] <= worst:
            worst = out[j] if out[j] == out[j] else np.inf
    return worst


def lengths(rows: Array) -> Array:
    return np.sqrt(np.einsum("jk,jk->j", rows, rows))
