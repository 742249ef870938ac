"""Leaf statistics, and their sums over the trees of a forest."""

import numpy as np
from scipy import special

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.forest.lanes import add, dot, load, store, zero


@kernel
def leaf_means(rows: Array, starts: Array, values: Array, shape: tuple[int, ...]) -> Array:
    """The mean of `values` over each leaf's rows; zero for the empty leaf."""
    means = np.empty((len(starts) - 1, len(shape)))
    for leaf in range(len(means)):
        total = zero(shape)
        for i in range(starts[leaf], starts[leaf + 1]):
            total = add(total, load(values, rows[np.uint64(i)], shape))
        store(means, leaf, total)
        share = 1 / max(1, starts[leaf + 1] - starts[leaf])
        for j in range(len(shape)):
            means[leaf, j] *= share
    return means


@kernel
def add_leaves(sums: Array, leaves: Array, means: Array, shape: tuple[int, ...]) -> None:
    """Add to each point's sums the means of its leaf in every tree."""
    for tree in range(len(leaves)):
        for i in range(leaves.shape[1]):
            store(sums, i, add(load(sums, i, shape), load(means, leaves[tree, i], shape)))


@kernel
def add_bags(sums: Array, leaves: Array, means: Array, functions: Array, size: int, shape: tuple[int, ...]) -> None:
    """With r a point's function of its leaf's means, add 1, (mean r)^2 and mean r^2 for each group of trees.

    A group counts only if all its `size` trees have a leaf with some weight for the point.
    """
    for first in range(0, len(leaves), size):
        for i in range(leaves.shape[1]):
            total, square, usable = 0.0, 0.0, True
            for tree in range(first, first + size):
                r = dot(load(functions, i, shape), load(means, leaves[tree, i], shape))
                total, square, usable = total + r, square + r * r, usable & (means[leaves[tree, i], 0] > 0)
            sums[i, 0] += usable
            sums[i, 1] += usable * (total / size) ** 2
            sums[i, 2] += usable * square / size


def little_bags(bags: Array, size: int) -> Array:
    """The variance between groups less that within them, as its posterior mean under a flat positive prior."""
    groups = bags[:, 0]
    between = bags[:, 1] / groups
    within = (bags[:, 2] / groups - between) / (size - 1)
    estimate, spread = between - within, np.maximum(between, within) * np.sqrt(2 / groups)
    ratio = estimate / np.where(spread > 0, spread, 1)
    return estimate + spread * np.sqrt(2 / np.pi) / special.erfcx(-ratio / np.sqrt(2))
