"""The one descent kernel: a penalised quadratic on a working set."""

import numpy as np
from scipy.linalg.lapack import dposv

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.solvers.penalty import Penalty

_ROUNDS = 200


@kernel
def _sweep(
    hessian: Array,
    gradient: Array,
    coef: Array,
    levels: Array,
    ridge: Array,
    squared_l1: float,
    tolerance: float,
    sweeps: int,
    size: Array,
    target: Array,
) -> bool:
    """Block coordinate descent, in place. Returns whether a whole sweep moved less than `tolerance`."""
    k, total = len(target), 0.0
    for j in range(len(size)):
        square = 0.0
        for a in range(j * k, j * k + k):
            square += coef[a] * coef[a]
        size[j] = np.sqrt(square)
        total += size[j]
    for _ in range(sweeps):
        moved = 0.0
        for j in range(len(size)):
            first, curvature, square = j * k, 1e-300, 0.0
            for a in range(first, first + k):  # Gershgorin's bound on the block, exact for k = 1
                bound = 0.0
                for b in range(first, first + k):
                    bound += abs(hessian[a, b])
                if bound > curvature:
                    curvature = bound
            for a in range(k):
                target[a] = curvature * coef[first + a] - gradient[first + a]
                square += target[a] * target[a]
            length = np.sqrt(square)
            stiffness = curvature + squared_l1 + ridge[j]
            excess = length - levels[j] - squared_l1 * (total - size[j])
            new_size = excess / stiffness if excess > 0 else 0.0
            for a in range(k):
                value = target[a] / length * new_size if excess > 0 else 0.0
                step = value - coef[first + a]
                if step != 0:
                    coef[first + a] = value
                    row = hessian[first + a]
                    for b in range(len(gradient)):
                        gradient[b] += step * row[b]
                    if abs(step) * stiffness > moved:
                        moved = abs(step) * stiffness
            total += new_size - size[j]
            size[j] = new_size
        if moved < tolerance:
            return True
    return False


def descend(hessian: Array, gradient: Array, start: Array, penalty: Penalty, tolerance: float) -> Array:
    """Minimise g'(b - start) + (b - start)'H(b - start)/2 + penalty(b) over w x k coefficients.

    H is wk x wk, in the order of `start.ravel()`. The caller checks the optimality conditions.
    """
    w, k = start.shape
    coef, slope = start.ravel().copy(), gradient.ravel().copy()
    levels, ridge = penalty.levels, np.asarray(penalty.ridge)
    smooth = not (penalty.squared_l1 or levels.any())
    if smooth:
        coef -= solve_semidefinite(hessian, slope + ridge.repeat(k) * coef, ridge.repeat(k))
        return coef.reshape(w, k)
    hessian, scratch = np.ascontiguousarray(hessian), (np.empty(w), np.empty(k))
    for _ in range(_ROUNDS):
        if _sweep(hessian, slope, coef, levels, ridge, float(penalty.squared_l1), tolerance, 30 + w // 8, *scratch):
            break
        if k == 1:
            _solve_at_signs(hessian, slope, coef, penalty)
    return coef.reshape(w, k)


def solve_semidefinite(matrix: Array, vector: Array, diagonal: Array | float = 0.0) -> Array:
    """Solve (matrix + diagonal) b = vector, with just enough added that aliased columns do no harm."""
    if len(vector) == 0:
        return vector
    lifted = matrix.copy()
    lifted.flat[:: len(lifted) + 1] += diagonal + 1e-12 * matrix.diagonal().max() + 1e-300
    _, solution, failed = dposv(lifted.T, vector, overwrite_a=True)
    return np.zeros_like(vector) if failed else solution  # no step, which the caller's check then reports


def _solve_at_signs(hessian: Array, slope: Array, coef: Array, penalty: Penalty) -> None:
    """Jump to the minimum for the current signs, where descent on correlated columns would crawl.

    A coefficient that would change sign stops the jump at zero and leaves the set.
    """
    free = (penalty.levels == 0) & (penalty.squared_l1 == 0)
    for _ in range(10):
        active = np.flatnonzero((coef != 0) | free)
        b, ridge = coef[active], np.asarray(penalty.ridge)[active]
        sign = np.sign(b)
        pull = slope[active] + ridge * b + sign * (penalty.levels[active] + penalty.squared_l1 * (sign @ b))
        rows = hessian[active]
        step = -solve_semidefinite(rows[:, active] + penalty.squared_l1 * np.outer(sign, sign), pull, ridge)
        crossing = np.flatnonzero((b * (b + step) < 0) & ~free[active])
        if len(crossing):
            first = crossing[np.argmin(-b[crossing] / step[crossing])]
            step *= -b[first] / step[first]
            step[first] = -b[first]
        coef[active] += step
        slope += step @ rows
        if not len(crossing):
            return
