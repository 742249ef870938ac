"""The directions of the de-biased lasso: residuals of one column's lasso on the others, three ways tuned."""

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import ConvergenceError
from causalhd.learners.lasso import lasso_penalty
from causalhd.matrices import passes
from causalhd.solvers.engine import minimise
from causalhd.solvers.quadratic import Quadratic
from causalhd.solvers.sample import Sample

_STEP, _STEPS = 0.9, 30  # the penalty is relaxed by a tenth at a time, down to 4% of its start
_VARIANCE_PRICE = 1.25  # the rise in variance that is paid for less bias
_RELAXED = 1000  # columns; with far more rows the variance never rises, and every column would enter
_ROUNDS = 2000  # the fixed point of the penalty is approached only linearly


class Nodewise:
    """The lasso of column `target` on the others, from covariances alone. Columns have unit variance."""

    def __init__(self, sample: Sample, target: int, kept: Array) -> None:
        self._sample, self._target, self._kept = sample, target, kept
        self._linear = sample.covariances(np.array([target]))[0]
        self._problem = Quadratic(sample.covariances, self._linear)
        self._most = int(kept.sum()) + sample.n // 2

    def solve(self, level: float, tolerance: float = 1e-10) -> None:
        penalty = lasso_penalty(self._sample, np.full(self._sample.p, level), self._kept)
        penalty.levels[self._target] = np.inf
        self.active = minimise(self._problem, penalty, tolerance)
        self.level, self._coef = level, self._problem.coef[self.active, 0]
        self.moment = max(1 - self._linear[self.active] @ self._coef, 0.0)  # E z x_target
        self.variance = max(self.moment + self._coef @ self._problem.gradient[self.active, 0], 0.0)  # E z^2

    @property
    def residual(self) -> Array:
        return passes.combine(self._sample.x, self.active, -self._coef) + self._sample.x[:, self._target]

    @property
    def reproduced(self) -> bool:
        """A few other columns explain the target exactly."""
        return self.variance < 1e-12

    def settle(self, factor: float, *, by_moment: bool) -> bool:
        """Find the penalty that is `factor` times the residual's sd, or times its moment with the target.

        Returns False if the residual is on its way to zero, as when too small a factor meets many columns.
        """
        level = factor
        for _ in range(_ROUNDS):
            self.solve(level)
            level = factor * (self.moment if by_moment else np.sqrt(self.variance))
            if len(self.active) > self._most:
                return False
            if abs(level - self.level) <= 1e-9 * level or self.reproduced:
                return True
        raise ConvergenceError("The treatment's lasso on the controls did not settle. Give nodewise_penalty= or mu=.")

    def scaled(self, level: float) -> None:
        """Van de Geer's direction, tuned as a scaled lasso."""
        while not self.settle(level, by_moment=False):
            level *= 1.3

    def relax(self) -> None:
        """Zhang and Zhang's: lower the penalty, and so the bias, until the variance has risen by a quarter."""
        ceiling, moment, level = _VARIANCE_PRICE * self.variance, self.moment, self.level
        for _ in range(0 if self.reproduced else _STEPS):
            self.solve(_STEP * level, 1e-8)
            if self.variance * moment**2 > ceiling * self.moment**2 or len(self.active) > min(self._most, _RELAXED):
                break
            level = self.level
        self.solve(level)

    def constrained(self, mu: float) -> float:
        """Javanmard and Montanari's, up to scale. Returns the bound on imbalance, raised until it is feasible.

        Their program's dual is this lasso, at the penalty mu / (1 - mu) times the moment.
        """
        while not self.settle(mu / (1 - mu), by_moment=True):
            mu = min(1.3 * mu, (1 + mu) / 2)
        return mu

    @property
    def bias_factor(self) -> float:
        """The largest covariance of the residual with another column, over the residual's sd, times root n."""
        others = np.abs(np.delete(self._problem.gradient[:, 0], self._target))
        return float(others.max(initial=0) * np.sqrt(self._sample.n / self.variance))
