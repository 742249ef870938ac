"""A grown forest: weights on the training rows around any point, and averages under them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError, counted
from causalhd.forest import routing
from causalhd.forest.grow import Grove, Training, grow_groves
from causalhd.forest.lanes import width
from causalhd.forest.leaves import add_bags, add_leaves, leaf_means
from causalhd.forest.relabel import Rule
from causalhd.forest.settings import MORE_TREES, Settings
from causalhd.parallel import parallel_map

_GROVES_AT_ONCE = 10  # each task returns sums for every point, so it should hold a fair number of trees
_LEAST_TASKS = 8  # so that a small forest still keeps several threads busy
_LEAST_POINTS_AT_ONCE = 16_384  # each block of points computes all the leaves' means again
_WEIGHTED_AT_ONCE = 256  # points, each of which may have a weight on every training row
_TOP_LEVELS = 4  # of a tree, whose cuts count towards a column's importance, as in grf
Transform = Callable[[Array], Array] | None


@dataclass(frozen=True)
class Points:
    """Binned rows to predict. Training rows have their `units`, and are predicted out of bag."""

    codes: Array
    units: Array

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice) -> "Points":
        return Points(np.asfortranarray(self.codes[rows]), self.units[rows])

    def leaves(self, grove: Grove) -> Array:
        return routing.locate(np.require(grove.nodes, requirements="W"), grove.used, self.codes.T, self.units)


@dataclass(frozen=True, eq=False)
class Forest:
    """Leaves hold their rows, so one forest can average any values."""

    training: Training
    settings: Settings
    groves: list[Grove]

    @classmethod
    def grow(
        cls,
        training: Training,
        rule: Rule,
        settings: Settings,
        seed: tuple[int, ...],
        guards: Array | None = None,
        label: str = "Trees",
    ) -> "Forest":
        return cls(training, settings, grow_groves(training, rule, guards, settings, seed, label))

    def points(self, x: Array | None) -> Points:
        """New rows, or for None the training rows."""
        if x is None:
            return Points(self.training.codes, self.training.units)
        return Points(self.training.bins.codes(x), self.training.units[:0])

    def sums(self, points: Points, values: Array, transform: Transform = None) -> Array:
        """Over the trees, each point's leaf means of `values`, which are padded and start with the weight.

        `transform` first changes the table of leaf means.
        """
        sums = self._total(points, values, transform, None)
        _require_trees(sums[:, 0])
        return sums

    def bags(self, points: Points, values: Array, functions: Array, transform: Transform = None) -> Array:
        """The sums of `add_bags`, for a linear function of the leaf means at each point."""
        return self._total(points, values, transform, functions)

    def _total(self, points: Points, values: Array, transform: Transform, functions: Array | None) -> Array:
        step = max(_LEAST_POINTS_AT_ONCE, len(values))
        size = min(_GROVES_AT_ONCE, math.ceil(len(self.groves) / _LEAST_TASKS))
        parts = [self.groves[k : k + size] for k in range(0, len(self.groves), size)]
        totals = []
        for block in (slice(first, first + step) for first in range(0, len(points), step)):
            own = None if functions is None else functions[block]
            shared = points[block], values, transform, own, self.settings.group_size
            seconds = 1e-8 * (len(points) + len(values)) * self.settings.num_trees
            totals.append(sum(parallel_map(_tally, parts, *shared, seconds=seconds, label="Predictions")))
        return np.vstack(totals)

    def weights(self, points: Points, use: Callable[[Any], Any]) -> Iterator[Any]:
        """`use` of each block of points' weights on the training rows: a sparse matrix whose rows sum to 1."""
        from scipy import sparse

        sizes = np.concatenate([np.diff(grove.starts) for grove in self.groves])
        rows = np.concatenate([grove.rows for grove in self.groves])
        shares = self.training.weights[rows] / np.repeat(sizes, sizes)
        members = sparse.csr_array((shares, rows, np.append(0, sizes.cumsum())), (len(sizes), len(self.training.units)))
        blocks = [points[first : first + _WEIGHTED_AT_ONCE] for first in range(0, len(points), _WEIGHTED_AT_ONCE)]
        seconds = 1e-7 * len(points) * self.settings.num_trees
        return parallel_map(_weigh, blocks, self.groves, members, use, seconds=seconds, label="Predictions")

    def importance(self) -> Array:
        """Each column's share of the cuts at each of the first depths k, averaged with weights 1 / k^2."""
        counts = np.zeros((_TOP_LEVELS, self.training.codes.shape[1]))
        for grove in self.groves:
            level = grove.nodes[: len(grove.used)]
            for row in counts:
                level = level[level[:, routing.COLUMN] >= 0]
                row += np.bincount(level[:, routing.COLUMN], minlength=len(row))
                level = grove.nodes[np.append(level[:, routing.CHILD], level[:, routing.CHILD] + 1)]
        decay = np.arange(1.0, _TOP_LEVELS + 1) ** -2
        return decay @ (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)) / decay.sum()


def _tally(
    groves: list[Grove], points: Points, values: Array, transform: Transform, functions: Array | None, group_size: int
) -> Array:
    shape = width(values.shape[1])
    sums = np.zeros((len(points), len(shape) if functions is None else 3))
    for grove in groves:
        means = leaf_means(grove.rows, grove.starts, values, shape)
        means = means if transform is None else transform(means)
        if functions is None:
            add_leaves(sums, points.leaves(grove), means, shape)
        else:
            add_bags(sums, points.leaves(grove), means, functions, group_size, shape)
    return sums


def _weigh(points: Points, groves: list[Grove], members: Any, use: Callable[[Any], Any]) -> Any:
    offsets = np.cumsum([0] + [len(grove.starts) - 1 for grove in groves])
    leaves = np.vstack([points.leaves(grove) + offset for grove, offset in zip(groves, offsets)]).T
    starts = np.arange(0, leaves.size + 1, leaves.shape[1])
    weights = type(members)((np.ones(leaves.size), leaves.ravel(), starts), (len(points), members.shape[0])) @ members
    totals = weights.sum(axis=1)
    _require_trees(totals)
    weights.data /= np.repeat(totals, np.diff(weights.indptr))
    return use(weights)


def _require_trees(totals: Array) -> None:
    if count := int((totals <= 0).sum()):
        raise CausalError(
            f"No tree can predict {counted(count, 'row')} without having seen it. Raise num_trees=.", *MORE_TREES
        )
