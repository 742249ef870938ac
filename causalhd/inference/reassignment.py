"""The assignments that an experiment could have made, and a studentised statistic under each."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from causalhd.arrays import Array

_CELLS = 1_000_000  # of one batch of assignments, which then stays near the cache
_LEAST_VARIANCE = 1e-9  # as a share of the residuals'; below it a variance is mostly rounding


@dataclass(frozen=True, eq=False)
class Experiment:
    """Units, of which a fixed number in each block go to each arm. Every block has two arms or more."""

    arm: Array  # 0, 1, ...
    block: Array  # 0, 1, ...

    @cached_property
    def counts(self) -> Array:
        """Blocks x arms."""
        counts = np.zeros((self.block.max() + 1, self.arm.max() + 1), dtype=np.intp)
        np.add.at(counts, (self.block, self.arm), 1)
        return counts

    @cached_property
    def _members(self) -> list[Array]:
        return np.split(np.argsort(self.block, kind="stable"), np.cumsum(self.counts.sum(axis=1))[:-1])

    def has_at_most(self, assignments: int) -> bool:
        log_count = gammaln(self.counts.sum(axis=1) + 1).sum() - gammaln(self.counts + 1).sum()
        return bool(log_count < math.log(assignments + 0.5))

    def every(self) -> Iterator[Array]:
        """All the assignments, as batches with a row for each."""
        ways = [np.array(list(_arrangements(counts.tolist())), dtype=np.int16) for counts in self.counts]
        shape = [len(own) for own in ways]
        for numbers in self._batches(math.prod(shape)):
            batch = np.empty((len(numbers), len(self.arm)), dtype=np.int16)
            for members, own, picked in zip(self._members, ways, np.unravel_index(numbers, shape)):
                batch[:, members] = own[picked]
            yield batch

    def drawn(self, draws: int, rng: np.random.Generator) -> Iterator[Array]:
        """Random assignments, as batches. Blocks of one size are shuffled in one call."""
        by_size = [np.array(list(own)) for _, own in itertools.groupby(sorted(self._members, key=len), key=len)]
        places = np.argsort(np.concatenate([members.ravel() for members in by_size]))
        for numbers in self._batches(draws):
            copies = (np.tile(self.arm[members], (len(numbers), 1, 1)) for members in by_size)
            shuffled = [rng.permuted(own, axis=2, out=own).reshape(len(numbers), -1) for own in copies]
            yield np.hstack(shuffled, dtype=np.int16, casting="same_kind").take(places, axis=1)

    def _batches(self, count: int) -> list[Array]:
        return np.array_split(np.arange(count), min(count, 1 + count * len(self.arm) // _CELLS))


def _arrangements(counts: list[int]) -> Iterator[Array]:
    """Every way to put so many units in each arm."""
    if len(counts) == 1:
        yield np.zeros(counts[0], dtype=np.int16)
        return
    others = list(_arrangements(counts[:-1]))
    for chosen in itertools.combinations(range(sum(counts)), counts[-1]):
        is_last = np.zeros(sum(counts), dtype=bool)
        is_last[list(chosen)] = True
        for other in others:
            arms = np.full(len(is_last), len(counts) - 1, dtype=np.int16)
            arms[~is_last] = other
            yield arms


class Studentised:
    """Of two arms, the difference in means over its error; of more, Wald's statistic that all means are equal.

    A unit counts inversely to its chance of being in its arm. With one block of single rows this is Welch's t.
    """

    def __init__(self, experiment: Experiment, totals: Array, sizes: Array) -> None:
        """`totals` and `sizes` are each unit's sums of weight times response, and of weight."""
        block, counts = experiment.block, experiment.counts
        totals = totals - sizes * (np.bincount(block, totals) / np.bincount(block, sizes))[block]
        units, in_arm = counts.sum(axis=1)[block], counts.sum(axis=0)
        # For the means that were taken out: each block's, and then each arm's in place of the overall one.
        lost = units / (units - 1) * (len(block) - 1) / len(block)
        self._lost_to_arm = in_arm / np.maximum(in_arm - 1, 1)
        self._floor = _LEAST_VARIANCE * (totals @ totals) / sizes.sum() ** 2 + np.finfo(float).tiny
        self._terms = []
        for own in counts.T:
            t, m = np.array([totals, sizes]) * units / np.maximum(own[block], 1)
            self._terms.append(np.column_stack([t, m, lost * t * t, lost * t * m, lost * m * m]))

    def __call__(self, assignments: Array) -> Array:
        sums = np.array([(assignments == k).astype(float) @ terms for k, terms in enumerate(self._terms)])
        t, m, tt, tm, mm = sums.transpose(2, 1, 0)
        means = t / m
        variances = np.maximum((tt - 2 * means * tm + means**2 * mm) / m**2 * self._lost_to_arm, self._floor)
        if len(self._terms) == 2:
            return (means[:, 1] - means[:, 0]) / np.sqrt(variances.sum(axis=1))
        common = np.average(means, axis=1, weights=self._floor / variances)
        return ((means - common[:, None]) ** 2 / variances).sum(axis=1)
