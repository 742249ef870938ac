"""Smooth problems with a coefficient for each column and arm, which the group penalty selects together."""

from collections.abc import Sequence

import numpy as np

from causalhd.arrays import Array
from causalhd.matrices import Matrix, passes
from causalhd.solvers.descent import descend
from causalhd.solvers.newton import Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.sample import Sample

_STEPS = 200  # as in `newton`


class ArmLeastSquares:
    """The sum over arms of share_t E_t (y - a_t - x'b_t)^2 / 2. `coef` is b times its loadings."""

    intercept_gradient = 0.0

    def __init__(self, arms: Sequence[Sample], shares: Array, y: Array) -> None:
        self._arms, self._shares = arms, shares
        self._linear = np.column_stack([arm.cross(y) for arm in arms]) * shares
        self._slope = -self._linear  # the gradient in b
        self.slopes = np.zeros(self._linear.shape)
        self.load(np.ones(self._linear.shape))

    def load(self, loadings: Array) -> None:
        """Change the loadings and keep b. A loading of 0 holds that coefficient at zero."""
        self._unit = np.divide(1, loadings, out=np.zeros(loadings.shape), where=loadings > 0)
        self.coef, self.gradient = self.slopes * loadings, self._slope * self._unit
        self.scale = float(np.abs(self._linear * self._unit).max(initial=1e-300))

    def solve_on(self, working: Array, penalty: Penalty, tolerance: float) -> None:
        w, count, unit = len(working), len(self._arms), self._unit[working]
        rows = [arm.covariances(working) * share for arm, share in zip(self._arms, self._shares)]
        hessian = np.zeros((w, count, w, count))
        for t, own in enumerate(rows):
            hessian[:, t, :, t] = own[:, working] * np.outer(unit[:, t], unit[:, t])
        hessian = hessian.reshape(w * count, -1)
        self.coef[working] = descend(hessian, self.gradient[working], self.coef[working], penalty, tolerance / 10)
        self.slopes = self.coef * self._unit
        self._slope = np.column_stack([b @ own for b, own in zip(self.slopes[working].T, rows)]) - self._linear
        self.gradient = self._slope * self._unit


class Multinomial:
    """The mean deviance / 2 of a multinomial logit with no base arm, so that labels do not matter."""

    scale = 1.0

    def __init__(self, sample: Sample, arm: Array) -> None:
        self.sample = sample
        self._member = (np.arange(arm.max() + 1)[:, None] == arm) * 1.0  # arms x rows, as `index` is
        self.coef = np.zeros((sample.p, len(self._member)))
        self._move_to(np.log(self._member @ sample.shares)[:, None] + np.zeros(len(arm)))
        self.gradient = (self._slope @ sample.x).T

    def _move_to(self, index: Array, ceiling: float = np.inf) -> bool:
        relative = index - index.max(axis=0)
        odds = np.exp(relative)
        total = odds.sum(axis=0)
        value = float(self.sample.shares @ (np.log(total) - (self._member * relative).sum(axis=0)))
        if not value <= ceiling:
            return False
        self.index, self.value, self.probability = index, value, odds / total
        self._slope = (self.probability - self._member) * self.sample.shares
        self.intercept_gradient = float(np.abs(self._slope.sum(axis=1)).max())
        return True

    def solve_on(self, working: Array, penalty: Penalty, tolerance: float) -> None:
        """Proximal Newton, with the intercepts as a first, free row."""
        sample = self.sample
        x = passes.assembled(sample.x, np.append(sample.p, working), np.ones((len(sample.x), 1)))
        free = Penalty(np.append(0.0, penalty.levels), np.append(0.0, penalty.ridge))
        coef, previous, hessian = np.vstack([np.zeros(len(self.index)), self.coef[working]]), 0.0, np.empty(0)
        for _ in range(_STEPS):
            gradient = (self._slope @ x).T
            worst = free.violations(coef, gradient).max()
            if worst <= tolerance * 0.9:
                self.coef[working], self.gradient = coef[1:], (self._slope @ sample.x).T
                return
            if worst > 0.1 * previous:  # a stale Hessian serves while it converges quickly
                hessian = self._hessian(x) + (1e-13 + 1e-3 * min(worst, 1)) * np.eye(coef.size)
            step = descend(hessian, gradient, coef, free, 0.01 * worst) - coef
            cost, direction = free.value(coef), (x @ step).T
            gain = (gradient * step).sum() + free.value(coef + step) - cost
            objective = self.value + cost + (1e-14 + 1e-16 * sample.n) * (1 + self.value + cost)  # as in `newton`
            for length in 0.5 ** np.arange(40):
                moved = coef + length * step
                if self._move_to(self.index + length * direction, objective + 1e-4 * length * gain - free.value(moved)):
                    coef, previous = moved, worst
                    break
            else:
                break
            if free.value(coef) == 0 and ((self._member * self.probability).sum(axis=0)[sample.rows] > 0.5).all():
                break
        self.coef[working] = coef[1:]
        raise Unbounded(np.linalg.norm(self.coef, axis=1))

    def _hessian(self, x: Matrix) -> Array:
        """With curvature added where all arms move together, which changes no probability and no solution."""
        count, w, rows = len(self.index), x.shape[1], self.sample.rows
        chance, shares = self.probability[:, rows], self.sample.shares[rows]
        hessian, together = np.zeros((w, count, w, count)), np.zeros((w, w))
        for s in range(count):
            for t in range(s):
                block = passes.products(x, np.arange(w), np.zeros(w), rows, shares * chance[s] * chance[t])
                hessian[:, s, :, t] = hessian[:, t, :, s] = -block
                hessian[:, s, :, s] += block
                hessian[:, t, :, t] += block
                together += block
        hessian += 2 / (count * (count - 1)) * together[:, None, :, None]
        return hessian.reshape(w * count, -1)
