"""The penalties of the engine."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel


@dataclass(frozen=True)
class Penalty:
    """sum_j levels_j |b_j| + squared_l1 (sum_j |b_j|)^2 / 2 + sum_j ridge_j |b_j|^2 / 2.

    Coefficients are p x k, and |b_j| is the length of row j: the lasso for k = 1, else the group lasso.
    A level of 0 leaves a row free, and an infinite one holds it at zero.
    """

    levels: Array
    ridge: Array | float = 0.0
    squared_l1: float = 0.0

    def on(self, rows: Array) -> "Penalty":
        """The penalty on a working set that holds every non-zero row."""
        return Penalty(self.levels[rows], self.ridges[rows], self.squared_l1)

    def value(self, coef: Array) -> float:
        size = lengths(coef)
        return float((self.levels + self.ridge * size / 2) @ size + self.squared_l1 * size.sum() ** 2 / 2)

    def violations(self, coef: Array, gradient: Array) -> Array:
        """How far each row is from its optimality (KKT) condition; negative for a zero row with slack."""
        violation = np.empty(len(coef))
        coef, gradient = np.ascontiguousarray(coef), np.ascontiguousarray(gradient)
        _violations(coef, gradient, self.levels, self.ridges, float(self.squared_l1), violation)
        return violation

    @cached_property
    def ridges(self) -> Array:
        return self.ridge if isinstance(self.ridge, np.ndarray) else np.zeros(len(self.levels)) + self.ridge


@kernel
def _violations(coef: Array, gradient: Array, levels: Array, ridge: Array, squared_l1: float, out: Array) -> None:
    total = 0.0
    for j in range(len(out)):
        square = 0.0
        for a in range(coef.shape[1]):
            square += coef[j, a] * coef[j, a]
        out[j] = np.sqrt(square)
        total += out[j]
    for j in range(len(out)):
        size, threshold, square = out[j], levels[j] + squared_l1 * total, 0.0
        pull = threshold / size + ridge[j] if size > 0 else 0.0
        for a in range(coef.shape[1]):
            slope = gradient[j, a] + pull * coef[j, a]
            square += slope * slope
        out[j] = np.sqrt(square) if size > 0 else np.sqrt(square) - threshold


def lengths(rows: Array) -> Array:
    return np.abs(rows[:, 0]) if rows.shape[1] == 1 else np.sqrt(np.einsum("jk,jk->j", rows, rows))
