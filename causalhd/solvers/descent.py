"""The one descent kernel: a penalised quadratic on a working set."""

import numpy as np
from scipy.linalg.lapack import dposv

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.solvers.penalty import Penalty

_ROUNDS = 200  # only a cap on the time, since the caller checks the optimality conditions
_LIFT = 1e-12  # of the largest diagonal entry, added to each so that aliased columns do no harm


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


@kernel
def _jump(
    hessian: Array,
    gradient: Array,
    coef: Array,
    levels: Array,
    ridge: Array,
    squared_l1: float,
    work: Array,
    active: Array,
) -> bool:
    """Move towards the minimum for the current signs, where descent on correlated columns would crawl.

    A coefficient that would change sign stops the move at zero. Returns whether the minimum was reached.
    """
    sign, step, m, total, lift = work[-1], work[-2], 0, 0.0, 1e-300
    for j in range(len(coef)):
        if coef[j] != 0 or levels[j] + squared_l1 == 0:
            active[m], sign[m] = j, 1.0 if coef[j] > 0 else -1.0
            m, total, lift = m + 1, total + abs(coef[j]), max(lift, _LIFT * hessian[j, j])
    for a in range(m):  # Cholesky's factor, row by row, and the forward solve
        j, row = active[a], work[a]
        step[a] = -(gradient[j] + ridge[j] * coef[j] + sign[a] * (levels[j] + squared_l1 * total))
        for b in range(a + 1):
            entry, above = hessian[j, active[b]] + squared_l1 * sign[a] * sign[b], work[b]
            for c in range(b):
                entry -= row[c] * above[c]
            if b < a:
                row[b] = entry / above[b]
                step[a] -= row[b] * step[b]
            else:
                row[a] = np.sqrt(max(entry + ridge[j], 0.0) + lift)
        step[a] /= row[a]
    length, blocked = 1.0, -1
    for a in range(m - 1, -1, -1):
        j, row = active[a], work[a]
        move = step[a] = step[a] / row[a]
        for b in range(a):
            step[b] -= row[b] * move
        if levels[j] + squared_l1 > 0 and coef[j] * (coef[j] + length * move) < 0:
            length, blocked = -coef[j] / move, a
    for a in range(m):
        move, row = -coef[active[a]] if a == blocked else length * step[a], hessian[active[a]]
        coef[active[a]] += move
        for b in range(len(gradient)):
            gradient[b] += move * row[b]
    return blocked < 0


@kernel
def _descend(
    hessian: Array,
    gradient: Array,
    coef: Array,
    levels: Array,
    ridge: Array,
    squared_l1: float,
    tolerance: float,
    work: Array,
    active: Array,
) -> None:
    w = len(levels)
    size, target = work[w, :w], work[w + 1, : len(coef) // w]
    for _ in range(_ROUNDS):
        if _sweep(hessian, gradient, coef, levels, ridge, squared_l1, tolerance, 30 + w // 6, size, target):
            return
        for _ in range(10 if len(coef) == w else 0):
            if _jump(hessian, gradient, coef, levels, ridge, squared_l1, work, active):
                break


def descend(hessian: Array, gradient: Array, start: Array, penalty: Penalty, tolerance: float) -> Array:
    """Minimise g'(b - start) + (b - start)'H(b - start)/2 + penalty(b) over w x k coefficients.

    H is wk x wk, in the order of `start.ravel()`. The caller checks the optimality conditions.
    """
    w, k = start.shape
    coef, slope = start.flatten(), gradient.flatten()
    if penalty.squared_l1 or np.count_nonzero(penalty.levels):
        work, active = np.empty((w + 2, max(w, k))), np.empty(w, dtype=np.intp)
        _descend(np.ascontiguousarray(hessian), slope, coef, *penalty.terms, tolerance, work, active)
    else:
        ridge = penalty.ridge.repeat(k)
        coef -= solve_semidefinite(hessian, slope + ridge * coef, ridge)
    return coef.reshape(w, k)


def solve_semidefinite(matrix: Array, vector: Array, diagonal: Array | float = 0.0) -> Array:
    """Solve (matrix + diagonal) b = vector."""
    if len(vector) == 0:
        return vector
    lifted = matrix.copy()
    entries = lifted.ravel()[:: len(lifted) + 1]
    entries += diagonal + (_LIFT * entries[entries.argmax()] + 1e-300)
    _, solution, failed = dposv(lifted.T, vector, overwrite_a=True)
    return np.zeros_like(vector) if failed else solution  # no step, which the caller's check then reports
