"""Growing honest trees, a few at a time and level by level: relabel, cut, branch."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.forest import routing
from causalhd.forest.binning import Bins
from causalhd.forest.lanes import width
from causalhd.forest.relabel import ArmTotals, Rule
from causalhd.forest.settings import Settings
from causalhd.forest.split import Limits, cut_nodes
from causalhd.forest.subsample import subsamples
from causalhd.limits import require_memory
from causalhd.parallel import generator, parallel_map

_ROWS_AT_ONCE = 100_000  # times trees: a task of about 20 ms, which keeps Ctrl-C quick and threads even


@dataclass(frozen=True, eq=False)
class Training:
    """The binned rows that forests are grown on."""

    bins: Bins
    codes: Array  # n x p, column-major
    weights: Array  # with mean 1
    units: Array  # each row's cluster, or its own number
    kept: Array  # the positions of the columns that every node tries

    @classmethod
    def of(cls, x: Array, weights: Array, clusters: Array | None, kept: Array | None = None) -> "Training":
        """`x` may hold NaN. `kept` is a mask of columns."""
        bins = Bins.of(x)
        units = np.arange(len(x)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
        favoured = np.flatnonzero([] if kept is None else kept)
        return cls(bins, bins.codes(x), weights / weights.mean(), units.astype(np.uint32), favoured)

    @classmethod
    def of_design(cls, design: Design) -> "Training":
        x = design.x if design.missing is None else np.where(design.missing, np.nan, design.x)
        return cls.of(x, design.weights, design.clusters, design.kept)

    def within(self, rows: Array) -> "Training":
        """Some of the rows, in the same bins."""
        units, weights = np.unique(self.units[rows], return_inverse=True)[1].astype(np.uint32), self.weights[rows]
        return Training(self.bins, np.asfortranarray(self.codes[rows]), weights / weights.mean(), units, self.kept)

    @cached_property
    def by_row(self) -> Array:
        return np.ascontiguousarray(self.codes)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in self.__dict__.items() if name != "by_row"}


@dataclass(frozen=True, eq=False)
class Grove:
    """A few trees in one set of tables; `routing` explains the nodes."""

    nodes: Array
    rows: Array  # leaf k holds rows[starts[k] : starts[k + 1]]
    starts: Array
    used: Array  # for each tree, a bit for each unit that it saw


def grow_groves(
    training: Training, rule: Rule, guards: Array | None, settings: Settings, seed: tuple[int, ...], label: str
) -> list[Grove]:
    """The trees of one forest. They depend on `seed` and the data's size, never on the number of threads.

    Each child of a cut has `min_node_size` rows on either side of its parent's mean of every column of `guards`.
    """
    n, p = training.codes.shape
    size = settings.group_size
    trees = math.ceil(settings.num_trees / size) * size
    per_row = 4 * settings.sample_fraction * (1 + 8 / settings.min_node_size) * (1 - settings.honesty / 2)
    require_memory(
        trees * n * per_row, f"A forest of {trees:,} trees on {n:,} rows", "Lower num_trees= or sample_fraction=."
    )
    at_once = max(1, _ROWS_AT_ONCE // (n * size * (1 + p // 500))) * size
    tasks = [((*seed, k), min(at_once, trees - first)) for k, first in enumerate(range(0, trees, at_once))]
    guards = np.empty((n, 0)) if guards is None else np.ascontiguousarray(guards / guards.std(axis=0))
    shared = training, rule, guards, settings
    return list(parallel_map(_grow, tasks, *shared, seconds=1e-7 * n * trees, label=label))


def _grow(
    task: tuple[tuple[int, ...], int], training: Training, rule: Rule, guards: Array, settings: Settings
) -> Grove:
    seed, trees = task
    rng, p, kept = generator(*seed), training.codes.shape[1], len(training.kept)
    cutting, filling, used = subsamples(training.units, trees, settings, rng)
    nodes, count = np.empty((2 * len(cutting.rows), 4), dtype=np.int32), trees
    nodes[:trees] = -1, 0, 0, 0
    roots = np.arange(trees)
    frontier = np.column_stack([roots, cutting.starts[:-1], cutting.starts[1:], roots, roots])
    least = 4 * settings.min_node_size if guards.size else settings.min_node_size + 1
    frontier = frontier[(np.diff(cutting.starts) >= least) & (p > 0)]

    labels, solved = np.empty((len(cutting.rows), rule.label_count)), None
    screened = min(settings.screened(p), p - kept)
    favoured = np.tile(np.append(training.kept, np.zeros(screened, dtype=np.int64)), (trees, 1))
    limits = Limits(int(settings.min_node_size), float(settings.alpha), float(settings.imbalance_penalty))
    shapes = (0,) * rule.label_count, width(rule.label_count + 1 + 2 * max(1, guards.shape[1]))
    by_row, by_column = training.by_row, training.codes.T
    while len(frontier):
        solved = rule.relabel(frontier, cutting.rows, labels, solved)
        drawn = np.maximum(rng.poisson(settings.columns_tried(p), len(frontier)) + kept, max(1, favoured.shape[1]))
        tried = np.where(np.isnan(solved[:, 0]), 0, p if screened else np.minimum(drawn, p))
        cut_nodes(
            nodes, frontier, cutting.rows, labels, training.weights, guards, by_row, by_column, tried, favoured,
            screened, limits, rng, *shapes, isinstance(rule, ArmTotals) or None,
        )  # fmt: skip
        frontier, count = routing.branch(nodes, count, frontier, cutting.rows, by_column, least)
        screened = 0
    starts = routing.fill(nodes, by_column, filling.rows, filling.starts, bool(settings.prune))
    return Grove(nodes[:count].copy(), filling.rows, starts, used)
