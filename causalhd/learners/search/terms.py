"""Terms, which are products of lines, steps and hinges, and the columns that they are made from."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalhd.arrays import Array
from causalhd.forest.binning import BINS, Bins
from causalhd.solvers.sample import Sample

LINE, STEP, HINGE = range(3)
MOST_FACTORS = 4
_WINSOR = 0.005
_CACHED_CELLS = 2**24


class Factor(NamedTuple):
    """A line is the column, winsorised. A step is 1{x > knot}, a hinge max(x - knot, 0); `down` turns them round."""

    column: int
    kind: int = LINE
    knot: float = 0.0
    down: bool = False

    def turned(self) -> "Factor":
        return self._replace(down=self.kind != LINE and not self.down)


Term = tuple[Factor, ...]


def product(factors: Iterable[Factor]) -> Term:
    """In a fixed order, with a repeated step once."""
    ordered = sorted(factors)
    return tuple(f for k, f in enumerate(ordered) if not (k and f.kind == STEP and f == ordered[k - 1]))


def columns_in(terms: Iterable[Term]) -> list[int]:
    """With repeats."""
    return [factor.column for term in terms for factor in term]


class Columns:
    """The sample's columns, then some derived ones, then 0/1 indicators of arms.

    All but the last are signed to be skewed to the right, so that no answer depends on a column's sign.
    """

    def __init__(self, sample: Sample, derived: Sequence[Array] = (), arms: Sequence[Array] = ()) -> None:
        self.sample, self.p, self.first_arm = sample, sample.p, sample.p + len(derived)
        self._raw = [*sample.x.T, *(sample.centred(column) / sample.spread(column) for column in derived), *arms]
        self.count = len(self._raw)
        self.signs, self.limits = np.ones(self.count), np.empty((self.count, 2))
        self.binary = np.zeros(self.count, dtype=bool)
        self.cuts, self.centres = np.empty((self.count, BINS)), np.zeros((self.count, BINS))
        self.codes = np.empty((self.count, sample.n), dtype=np.uint8)  # of the sample's rows
        for j, column in enumerate(self._raw):
            self._prepare(j, column[sample.rows])
        self._values: dict[Factor, Array] = {}
        self._orders: dict[int, Array] = {}

    def _prepare(self, j: int, values: Array) -> None:
        centred = values - values.mean()
        if j < self.first_arm and (centred * centred) @ centred < -1e-9 * len(values):
            self.signs[j], values = -1, -values
        ordered, tail = np.sort(values), int(_WINSOR * len(values))
        bins = Bins.of(ordered[:, None])
        self.cuts[j], self.binary[j] = bins.cuts[0], bins.counts[0] <= 2
        self.limits[j] = ordered[[0, -1]] if self.binary[j] else ordered[[tail, -1 - tail]]
        self.codes[j] = bins.codes(values[:, None])[:, 0]
        sizes = np.bincount(self.codes[j], minlength=BINS)
        self.centres[j] = np.bincount(self.codes[j], values.clip(*self.limits[j]), BINS) / np.maximum(sizes, 1)

    @cached_property
    def sparse_codes(self) -> tuple[Array, Array, Array, Array]:
        """By row, the histogram cell of each column that is not in its commonest bin: most dummies cost nothing.

        Returns each row's start, the cells, each column's first cell, and its commonest bin.
        """
        first = np.concatenate([[0], np.cumsum(np.isfinite(self.cuts).sum(axis=1) + 1)])
        commonest = np.array([np.bincount(codes).argmax() for codes in self.codes])
        by_row = self.codes.T
        listed = by_row != commonest.astype(np.uint8)
        cells = (by_row + first[:-1].astype(np.uint32))[listed]
        return np.concatenate([[0], np.cumsum(listed.sum(axis=1))]).astype(np.uintp), cells, first, commonest

    def column(self, j: int) -> Array:
        return self.signs[j] * self._raw[j]

    def order(self, j: int) -> Array:
        """The rows by rising value."""
        if j not in self._orders:
            self._orders[j] = np.argsort(self.column(j), kind="stable")
        return self._orders[j]

    def plain(self, j: int) -> Factor:
        """The column itself; a two-valued one as a step, so that it can be turned."""
        return Factor(j, STEP, float(self.cuts[j, 0])) if self.binary[j] else Factor(j)

    def value(self, factor: Factor) -> Array:
        if factor not in self._values:
            if len(self._values) * len(self.sample.x) > _CACHED_CELLS:
                self._values.clear()
            values = self.column(factor.column)
            if factor.kind == STEP:
                values = ((values > factor.knot) != factor.down).astype(float)
            else:
                values = values.clip(*self.limits[factor.column])
            if factor.kind == HINGE:
                values = np.maximum(factor.knot - values if factor.down else values - factor.knot, 0)
            self._values[factor] = values
        return self._values[factor]

    def matrix(self, terms: Sequence[Term]) -> Array:
        """A column for each term, on every row."""
        out = np.empty((len(self.sample.x), len(terms)), order="F")
        for column, term in zip(out.T, terms):
            column[:] = self.value(term[0]) if term else 1
            for factor in term[1:]:
                column *= self.value(factor)
        return out

    def without_arms(self, terms: Iterable[Term]) -> list[Term]:
        return [tuple(factor for factor in term if factor.column < self.first_arm) for term in terms]

    def applies_in(self, terms: Sequence[Term], arm: int) -> Array:
        """Whether each term's arm factors are all 1 for a row whose indicator number `arm` alone is on."""
        own = self.first_arm + arm if arm >= 0 else None
        tests = ([(f.column == own) != f.down for f in term if f.column >= self.first_arm] for term in terms)
        return np.array([all(test) for test in tests], dtype=bool)
