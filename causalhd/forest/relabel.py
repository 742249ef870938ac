"""What a tree tries to separate: the labels of a node's rows, worked out afresh at every node."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.errors import CausalError
from causalhd.forest.lanes import add, dot, load, padded, store, width, zero
from causalhd.forest.routing import START, STOP
from causalhd.limits import require_memory

_SINGULAR = 1e-10  # a pivot this small beside its column


class Rule(Protocol):
    """A kind of forest, as far as growing it goes."""

    @property
    def label_count(self) -> int: ...

    def relabel(self, frontier: Array, rows: Array, labels: Array, before: Array | None) -> Array:
        """Write the weighted labels of each node's rows, which sum to zero and have about unit scale.

        Returns a row for each node, NaN if it cannot be cut. The next call gets those back as `before`.
        """


@dataclass(frozen=True, eq=False)
class LinearMoment:
    """The moment condition E[b - A theta | x] = 0. A row's label is its influence on the `targets` of theta.

    `values` holds w, w b and w A for each row. Any mean of its rows is enough to solve for theta.
    """

    values: Array
    size: int  # of theta
    targets: Array

    @classmethod
    def of(cls, b: Array, a: Array, weights: Array, targets: Array) -> "LinearMoment":
        """`b` is n x k and `a` n x k x k. Each equation is rescaled, so that units do not make A look singular."""
        sizes = np.abs(a).mean(axis=0) + 1e-300
        scale = (sizes / sizes.max(axis=0)).max(axis=1)
        values = padded(np.ones(len(b)), b / scale, (a / scale[:, None]).reshape(len(b), -1))
        values *= weights[:, None]
        return cls(values, b.shape[1], np.asarray(targets, dtype=np.int64))

    @classmethod
    def mean(cls, y: Array, weights: Array) -> "LinearMoment":
        """The conditional mean of each column of `y`."""
        n, k = y.shape
        _require_room(n, k)
        return cls.of(y, np.broadcast_to(np.eye(k), (n, k, k)), weights, np.arange(k))

    @classmethod
    def slopes(cls, y: Array, d: Array, z: Array, weights: Array) -> "LinearMoment":
        """The local intercept and, as targets, the slopes of `y` on the columns of `d`, with instruments `z`."""
        _require_room(len(y), 1 + d[0].size)
        d, z = (np.column_stack([np.ones(len(y)), columns]) for columns in (d, z))
        return cls.of(z * y[:, None], z[:, :, None] * d[:, None, :], weights, np.arange(1, d.shape[1]))

    @property
    def label_count(self) -> int:
        return len(self.targets)

    def less(self, targets: Array) -> "LinearMoment":
        """The condition for what is left of the targets once each row has had its own values taken off."""
        size, values = self.size, self.values.copy()
        a = values[:, 1 + size : 1 + size + size**2].reshape(-1, size, size)
        values[:, 1 : 1 + size] -= np.einsum("nij,nj->ni", a[:, :, self.targets], targets)
        return LinearMoment(values, size, self.targets)

    def solve(self, means: Array) -> tuple[Array, Array]:
        """theta and the inverse of A at each row of `means`; NaN where A is singular."""
        theta, inverse = np.empty((len(means), self.size)), np.empty((len(means), self.size, self.size))
        _solve_each(np.require(means, float, ["C", "W"]), theta, inverse)
        return theta, inverse

    def influence(self, theta: Array, direction: Array) -> Array:
        """At each point, the linear function of `values` that gives direction'(b - A theta)."""
        outer = direction[:, :, None] * theta[:, None, :]
        return padded(np.zeros(len(theta)), direction, -outer.reshape(len(theta), -1))

    def labels(self) -> Array:
        """The weighted labels at the root of a tree that has every row, in the units of the targets."""
        theta, inverse = self.solve(self.values.mean(axis=0, keepdims=True))
        if np.isnan(theta).any():
            raise CausalError("The moment condition has no unique solution on the whole sample. Check its terms.")
        return self.values @ self.influence(theta.repeat(self.label_count, 0), inverse[0, self.targets]).T

    @cached_property
    def unit(self) -> float:
        return float(np.sqrt(np.mean(self.labels() ** 2))) or 1.0

    def relabel(self, frontier: Array, rows: Array, labels: Array, before: Array | None) -> Array:
        shape = width(self.values.shape[1])
        return _linear_labels(frontier, rows, labels, self.values, self.size, self.targets, self.unit, shape)


def _require_room(rows: int, size: int) -> None:
    require_memory(40.0 * rows * size**2, f"A forest with {size} parameters on {rows:,} rows", "Merge some arms.")


@kernel
def _solve(sums: Array, theta: Array, inverse: Array, work: Array) -> None:
    """Gauss-Jordan elimination with row pivoting, on one row of w, b and A."""
    size = len(theta)
    for i in range(size):
        for j in range(size):
            work[i, j], inverse[i, j] = sums[1 + size + i * size + j], 1.0 if i == j else 0.0
    for j in range(size):
        top, scale = j, 0.0
        for i in range(size):
            scale = max(scale, abs(sums[1 + size + i * size + j]))
            top = i if i > j and abs(work[i, j]) > abs(work[top, j]) else top
        factor = 1 / work[top, j] if abs(work[top, j]) > _SINGULAR * scale else np.nan
        for c in range(size):
            work[top, c], work[j, c] = work[j, c], work[top, c] * factor
            inverse[top, c], inverse[j, c] = inverse[j, c], inverse[top, c] * factor
        for i in range(size):
            factor = work[i, j] if i != j else 0.0
            for c in range(size):
                work[i, c] -= factor * work[j, c]
                inverse[i, c] -= factor * inverse[j, c]
    for i in range(size):
        theta[i] = 0.0
        for j in range(size):
            theta[i] += inverse[i, j] * sums[1 + j]


@kernel
def _solve_each(means: Array, theta: Array, inverse: Array) -> None:
    work = np.empty((theta.shape[1], theta.shape[1]))
    for i in range(len(means)):
        _solve(means[i], theta[i], inverse[i], work)


@kernel
def _linear_labels(
    frontier: Array,
    rows: Array,
    labels: Array,
    values: Array,
    size: int,
    targets: Array,
    unit: float,
    shape: tuple[int, ...],
) -> Array:
    theta, inverse, work = np.empty((len(frontier), size)), np.empty((size, size)), np.empty((size, size))
    sums, function = np.empty(len(shape)), np.empty(len(shape))
    store(function, 0, zero(shape))
    for f in range(len(frontier)):
        total = zero(shape)
        for i in range(frontier[f, START], frontier[f, STOP]):
            total = add(total, load(values, rows[np.uint64(i)], shape))
        store(sums, 0, total)
        _solve(sums, theta[f], inverse, work)
        for t in range(len(targets)):
            for i in range(size):
                function[1 + i] = inverse[targets[t], i] * sums[0] / unit
                for j in range(size):
                    function[1 + size + i * size + j] = -function[1 + i] * theta[f, j]
            influence = load(function, 0, shape)
            for i in range(frontier[f, START], frontier[f, STOP]):
                labels[np.uint64(i), t] = dot(influence, load(values, rows[np.uint64(i)], shape))
    return theta


@dataclass(frozen=True, eq=False)
class QuantileClasses:
    """Labels that say between which of the node's quantiles a row lies. The rows are in order of `y`."""

    y: Array
    weights: Array
    levels: Array

    @property
    def label_count(self) -> int:
        return len(self.levels) + 1

    def relabel(self, frontier: Array, rows: Array, labels: Array, before: Array | None) -> Array:
        _class_labels(frontier, rows, labels, self.y, self.weights, np.sort(self.levels))
        return np.zeros((len(frontier), 1))


@kernel
def _class_labels(frontier: Array, rows: Array, labels: Array, y: Array, weights: Array, levels: Array) -> None:
    """Cutting keeps the order of a node's rows, so they are still sorted by `y`."""
    for f in range(len(frontier)):
        start, stop, weight = frontier[f, START], frontier[f, STOP], 0.0
        for i in range(start, stop):
            weight += weights[rows[i]]
        low = -np.inf
        for c in range(len(levels) + 1):
            high = np.inf
            if c < len(levels):
                high = y[rows[start + max(0, int(np.ceil(levels[c] * (stop - start) - 1e-9)) - 1)]]
            share = 0.0
            for i in range(start, stop):
                labels[i, c] = (low < y[rows[i]]) & (y[rows[i]] <= high)
                share += weights[rows[i]] * labels[i, c] / weight
            for i in range(start, stop):
                labels[i, c] = weights[rows[i]] * (labels[i, c] - share)
            low = high


@dataclass(frozen=True, eq=False)
class ArmTotals:
    """Wager and Athey's (2018) differences in means. `values` holds w y d, w y (1 - d), w d and w (1 - d)."""

    values: Array
    label_count = 3

    @classmethod
    def of(cls, y: Array, d: Array, weights: Array) -> "ArmTotals":
        return cls(padded(y * d, y * (1 - d), d, 1 - d) * weights[:, None])

    def relabel(self, frontier: Array, rows: Array, labels: Array, before: Array | None) -> Array:
        labels[:] = self.values[rows, :3]
        return np.zeros((len(frontier), 1))

    @staticmethod
    def differences(means: Array) -> Array:
        """Leaf means of `values` as those of a `LinearMoment.mean`, in which a leaf with one arm has no weight."""
        both = (means[:, 2] > 0) & (means[:, 3] > 0)
        by_arm = means[:, :2] / np.where(both[:, None], means[:, 2:], np.inf)
        return padded(both, by_arm[:, 0] - by_arm[:, 1], both)
