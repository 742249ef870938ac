"""Quadratic problems, solved from rows of the Hessian with no pass over the data unless those are very wide."""

from collections.abc import Callable
from copy import copy

import numpy as np

from causalhd.arrays import Array
from causalhd.matrices import passes
from causalhd.solvers.descent import descend
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.sample import Sample


class Quadratic:
    """b'Hb/2 - linear'b. `hessian_rows(j)` gives rows of the p x p matrix H.

    With a p x k `linear`, each of the k columns of b has this H, and they meet only in the penalty.
    """

    intercept_gradient = 0.0

    def __init__(self, hessian_rows: Callable[[Array], Array], linear: Array, scale: float = 1.0) -> None:
        self._hessian_rows = hessian_rows
        self._linear = linear[:, None] if linear.ndim == 1 else linear
        self.coef = np.zeros(self._linear.shape)
        self.gradient = -self._linear
        self.scale = scale

    def solve_on(self, working: Array, penalty: Penalty, tolerance: float) -> None:
        rows, k = self._hessian_rows(working), self.coef.shape[1]
        hessian = rows.take(working, axis=1) if k == 1 else np.kron(rows[:, working], np.eye(k))
        coef = descend(hessian, self.gradient[working], self.coef[working], penalty, tolerance / 10)
        self.coef[working] = coef
        self.gradient = rows.T.dot(coef) - self._linear


class LeastSquares(Quadratic):
    """E (y - a - x'b)^2 / 2 on a sample, with the intercept profiled out."""

    def __init__(self, sample: Sample, y: Array) -> None:
        super().__init__(sample.covariances, sample.cross(y), sample.spread(y))
        self.sample = sample
        self._mean = float(sample.shares @ y)

    def solve_on(self, working: Array, penalty: Penalty, tolerance: float) -> None:
        if not (sample := self.sample).is_wide:
            return super().solve_on(working, penalty, tolerance)
        hessian = sample.covariances_among(working)
        self.coef[working] = descend(hessian, self.gradient[working], self.coef[working], penalty, tolerance / 10)
        self.gradient = sample.cross(self.index)[:, None] - self._linear

    def refitted(self, columns: Array) -> "LeastSquares":
        """A copy at the unpenalised minimum on some columns."""
        free = copy(self)
        free.coef, free.gradient = np.zeros(self.coef.shape), -self._linear
        free.solve_on(columns, Penalty(np.zeros(len(columns))), 0.0)
        return free

    @property
    def intercept(self) -> float:
        return self._mean - float(self.sample.mean.dot(self.coef[:, 0]))

    @property
    def index(self) -> Array:
        """a + x'b on every row of x."""
        active = self.coef[:, 0].nonzero()[0]
        return passes.combine(self.sample.x, active, self.coef[active, 0], self.intercept)
