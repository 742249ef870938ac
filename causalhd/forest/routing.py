"""The tables that hold trees, and sending rows down them. Here `codes` has a row for each column."""

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.forest.binning import MISSING

# A node sends codes up to CUT to the node CHILD and the others to the next. A leaf has COLUMN -1 and its
# number in CHILD; leaf 0 stands for every empty one. Node b is the root of tree b.
COLUMN, CUT, MISSING_LEFT, CHILD = range(4)
# The frontier lists the nodes that may yet be cut. PARENT is a position in the frontier before.
NODE, START, STOP, TREE, PARENT = range(5)


@kernel
def _partition(nodes: Array, node: int, codes: Array, rows: Array, start: int, stop: int, spare: Array) -> int:
    """Move the rows that go left to the front, keeping their order, and return where the others start."""
    column, cut = np.uint64(nodes[node, COLUMN]), nodes[node, CUT]
    also = MISSING if nodes[node, MISSING_LEFT] else -1
    middle, right = start, 0
    for i in range(start, stop):
        row = rows[np.uint64(i)]
        left = (codes[column, row] <= cut) | (codes[column, row] == also)
        rows[np.uint64(middle)] = spare[np.uint64(right)] = row
        middle += left
        right += 1 - left
    for i in range(right):
        rows[np.uint64(middle + i)] = spare[i]
    return middle


@kernel
def branch(nodes: Array, count: int, frontier: Array, rows: Array, codes: Array, least: int) -> tuple[Array, int]:
    """Give children to the nodes that were cut. Returns those with `least` rows, and the new count of nodes."""
    following, opened = np.empty((2 * len(frontier), 5), dtype=np.int64), 0
    spare = np.empty(codes.shape[1], dtype=np.uint32)
    for f in range(len(frontier)):
        node = frontier[f, NODE]
        if nodes[node, COLUMN] < 0:
            continue
        middle = _partition(nodes, node, codes, rows, frontier[f, START], frontier[f, STOP], spare)
        nodes[node, CHILD] = count
        for side in range(2):
            start, stop = (middle, frontier[f, STOP]) if side else (frontier[f, START], middle)
            nodes[count, COLUMN], nodes[count, CUT], nodes[count, MISSING_LEFT], nodes[count, CHILD] = -1, 0, 0, 0
            following[opened, NODE], following[opened, START], following[opened, STOP] = count, start, stop
            following[opened, TREE], following[opened, PARENT] = frontier[f, TREE], f
            opened += stop - start >= least
            count += 1
    return following[:opened], count


@kernel
def _descend(
    nodes: Array, root: int, codes: Array, rows: Array, start: int, stop: int, prune: bool, spare: Array, runs: Array
) -> int:
    """Sort `rows[start:stop]` by leaf, list (node, start, stop) for each in `runs`, and return how many.

    With `prune`, a node that sends all of them one way is replaced by that child.
    """
    node, found, waiting = root, 0, len(runs)  # the end of `runs` is the stack of nodes yet to visit
    while start < stop:
        if nodes[node, COLUMN] < 0:
            runs[found, NODE], runs[found, START], runs[found, STOP] = node, start, stop
            found += 1
            if waiting == len(runs):
                break
            node, start, stop = runs[waiting, NODE], runs[waiting, START], runs[waiting, STOP]
            waiting += 1
            continue
        middle = _partition(nodes, node, codes, rows, start, stop, spare)
        child = nodes[node, CHILD] + (middle == start)
        if start < middle < stop:
            waiting -= 1
            runs[waiting, NODE], runs[waiting, START], runs[waiting, STOP] = child + 1, middle, stop
            node, stop = child, middle
        elif prune:
            for field in range(4):
                nodes[node, field] = nodes[child, field]
        else:
            node = child
    return found


@kernel
def fill(nodes: Array, codes: Array, rows: Array, starts: Array, prune: bool) -> Array:
    """Sort each tree's filling rows by leaf and number the leaves. Returns where each leaf's rows start."""
    spare, runs = np.empty(codes.shape[1], dtype=np.uint32), np.empty((codes.shape[1], 3), dtype=np.int64)
    ends, count = np.empty(len(rows) + 2, dtype=np.int32), 1
    ends[0] = ends[1] = 0
    for tree in range(len(starts) - 1):
        for k in range(_descend(nodes, tree, codes, rows, starts[tree], starts[tree + 1], prune, spare, runs)):
            nodes[runs[k, NODE], CHILD] = count
            count += 1
            ends[count] = runs[k, STOP]
    return ends[: count + 1].copy()


@kernel
def locate(nodes: Array, used: Array, codes: Array, units: Array) -> Array:
    """Each point's leaf in each tree. If the points have `units`, it is 0 in the trees that used theirs."""
    n = codes.shape[1]
    rows, spare = np.empty(n + 1, dtype=np.uint32), np.empty(n, dtype=np.uint32)
    runs, leaves = np.empty((n, 3), dtype=np.int64), np.empty((len(used), n), dtype=np.uint32)
    for tree in range(len(used)):
        count = np.int64(0)
        for i in range(n):
            rows[np.uint64(count)], leaves[tree, i] = i, 0
            count += 1 - (used[tree, np.uint64(units[i] >> 3)] >> (units[i] & 7) & 1) if len(units) else 1
        for k in range(_descend(nodes, tree, codes, rows, np.int64(0), count, np.bool_(False), spare, runs)):
            leaf = nodes[runs[k, NODE], CHILD]
            for i in range(runs[k, START], runs[k, STOP]):
                leaves[tree, rows[np.uint64(i)]] = leaf
    return leaves
