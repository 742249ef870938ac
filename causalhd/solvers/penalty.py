"""The penalties of the engine."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array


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
        ridge = self.ridge[rows] if isinstance(self.ridge, np.ndarray) else np.full(len(rows), float(self.ridge))
        return Penalty(self.levels[rows], ridge, self.squared_l1)

    def value(self, coef: Array) -> float:
        size = lengths(coef)
        return float((self.levels + self.ridge * size / 2) @ size + self.squared_l1 * size.sum() ** 2 / 2)

    def violations(self, coef: Array, gradient: Array) -> Array:
        """How far each row is from its optimality (KKT) condition; negative for a zero row with slack."""
        size = lengths(coef)
        threshold = self.levels + self.squared_l1 * size.sum()
        violation = lengths(gradient) - threshold
        active = size.nonzero()[0]
        pull = (threshold + self.ridge * size)[active] / size[active]
        violation[active] = lengths(gradient[active] + pull[:, None] * coef[active])
        return violation


def lengths(rows: Array) -> Array:
    return np.abs(rows[:, 0]) if rows.shape[1] == 1 else np.sqrt(np.einsum("jk,jk->j", rows, rows))
