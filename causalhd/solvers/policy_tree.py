"""The shallow tree that gives its rows the largest total reward, by exhaustive search (Zhou, Athey and Wager 2023)."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel

_ROUNDING = 1e-12  # of the rewards' total size: a cut that gains no more than this is not made


class Leaf(NamedTuple):
    """The rows that meet every condition, their arm, and their total reward.

    A condition is a column, a code, and whether the row's code is above that one.
    """

    conditions: tuple[tuple[int, int, bool], ...]
    arm: int
    reward: float


def best_tree(codes: Array, rewards: Array, depth: int) -> list[Leaf]:
    """Of all trees on n x p ordered `codes`, the best for n x arms `rewards`. Of equals, the shallower."""
    arm = int(rewards.sum(axis=0).argmax())
    if depth == 0 or len(codes) == 0:
        return [Leaf((), arm, float(rewards[:, arm].sum()))]
    shallower = best_tree(codes, rewards, depth - 1)
    totals = [_totals_by_cut(codes, j, rewards, depth) for j in range(codes.shape[1])]
    best = [own.max(initial=-np.inf) for own in totals]
    if max(best) <= _total(shallower) + _ROUNDING * np.abs(rewards).sum():
        return shallower
    column = int(np.argmax(best))
    return _cut_at(codes, rewards, depth, column, int(totals[column].argmax()))


def arms_given(tree: list[Leaf], codes: Array) -> Array:
    """The arm of each row."""
    arms = np.empty(len(codes), dtype=np.intp)
    for leaf in tree:
        inside = np.ones(len(codes), dtype=bool)
        for column, code, above in leaf.conditions:
            inside &= (codes[:, column] > code) == above
        arms[inside] = leaf.arm
    return arms


def _total(tree: list[Leaf]) -> float:
    return sum(leaf.reward for leaf in tree)


def _cut_at(codes: Array, rewards: Array, depth: int, column: int, code: int) -> list[Leaf]:
    leaves = []
    for above in (False, True):
        rows = (codes[:, column] > code) == above
        for leaf in best_tree(np.asfortranarray(codes[rows]), rewards[rows], depth - 1):
            leaves.append(leaf._replace(conditions=((column, code, above), *leaf.conditions)))
    return leaves


def _totals_by_cut(codes: Array, column: int, rewards: Array, depth: int) -> Array:
    """For each code but the last, the best total of the trees that first cut just above it; -inf if no row has it."""
    own = codes[:, column]
    sizes = np.bincount(own)
    totals = np.full(len(sizes) - 1, -np.inf)
    cuts = np.flatnonzero(sizes[:-1])
    if depth > 2 or len(cuts) == 0:
        totals[cuts] = [_total(_cut_at(codes, rewards, depth, column, code)) for code in cuts]
        return totals
    sums = np.column_stack([np.bincount(own, reward) for reward in rewards.T]).cumsum(axis=0)
    below, above = sums[cuts], sums[-1] - sums[cuts]
    if depth == 1:
        totals[cuts] = below.max(axis=1) + above.max(axis=1)
        return totals
    order, ends = np.argsort(own, kind="stable"), sizes.cumsum()[cuts]
    ordered, rewards = codes.T.take(order, axis=1), rewards[order]
    rising = _best_second_cuts(ordered, rewards, ends, below)
    falling = _best_second_cuts(ordered[:, ::-1].copy(), rewards[::-1], len(own) - ends[::-1], above[::-1])
    totals[cuts] = rising + falling[::-1]
    return totals


def _best_second_cuts(codes: Array, rewards: Array, ends: Array, sums: Array) -> Array:
    """The best total that one cut gives the first `ends` rows, whose rewards add up to `sums`. `codes` is p x n."""
    best = np.full(len(ends), -np.inf)
    for one, other in combinations(range(rewards.shape[1]), 2):
        highest, lowest = np.zeros((2, len(ends)))
        _extreme_partial_sums(codes, rewards[:, one] - rewards[:, other], ends, highest, lowest)
        best = np.maximum.reduce([best, sums[:, other] + highest, sums[:, one] - lowest])
    return best


@kernel
def _extreme_partial_sums(codes: Array, gains: Array, ends: Array, highest: Array, lowest: Array) -> None:
    """Among the first `ends` rows, the most and the least that the gains add up to below any cut of any column.

    A segment tree over a column's codes holds each range's sum and its extreme partial sums, so a new row
    costs the logarithm of the number of codes.
    """
    for column in codes:
        leaves, levels, last = 1, 0, column.max()
        while leaves <= last:
            leaves, levels = 2 * leaves, levels + 1
        nodes, start = np.zeros((2 * leaves, 3)), 0
        for k in range(len(ends)):
            for i in range(start, ends[k]):
                nodes[np.uint64(leaves + column[i]), 0] += gains[i]
            if (ends[k] - start) * levels < leaves:
                for i in range(start, ends[k]):
                    node = leaves + column[i]
                    for _ in range(levels):
                        node //= 2
                        _join(nodes, node)
            else:  # the paths of so many rows would cover the tree
                for node in range(leaves - 1, 0, -1):
                    _join(nodes, node)
            highest[k] = max(highest[k], nodes[1, 1], nodes[1, 0])
            lowest[k] = min(lowest[k], nodes[1, 2], nodes[1, 0])
            start = ends[k]


@kernel
def _join(nodes: Array, node: int) -> None:
    """A node's sum, and its highest and lowest partial sums short of the whole, from its children's."""
    own, left, right = np.uint64(node), np.uint64(2 * node), np.uint64(2 * node + 1)
    before = nodes[left, 0]
    nodes[own, 0] = before + nodes[right, 0]
    nodes[own, 1] = max(nodes[left, 1], before + nodes[right, 1])
    nodes[own, 2] = min(nodes[left, 2], before + nodes[right, 2])
