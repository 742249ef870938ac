"""Controls standardised in place, rid of constants and duplicates, and put in an order of their own."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.formula.matrix import MOSTLY_ZERO
from causalhd.matrices import Matrix, passes

_DUPLICATE = 1e-10  # 1 - r^2 below which one column reproduces another
_SAME = 1e-8  # standard deviations; the most by which rounding sets two copies of a column apart
_PROBES = 4  # columns that are a hundred times farther apart pass them all once in a hundred million times
_RARE, _MANY_RARE = 0.05, 200  # a share of the rows, and more such columns than people write by hand


@dataclass(frozen=True)
class Moments:
    centre: Array
    scale: Array  # 0 for a constant column, NaN for one that is not finite
    skewness: Array
    kurtosis: Array
    two_valued: Array

    @property
    def long_tailed(self) -> Array:
        """A few far values raise the kurtosis above the normal's 3; many bring a column close to two values."""
        return ((self.kurtosis > 4) | (self.kurtosis - self.skewness**2 < 1.6)) & ~self.two_valued & (self.scale > 0)


def standardise(x: Matrix, weights: Array) -> Moments:
    """Centre and then scale each column in place, under weights with mean 1."""
    centre, scale, skewness, kurtosis, two_valued = passes.standardise(x, weights)
    return Moments(centre, scale, skewness, kurtosis, two_valued > 0)


def code_rows(x: Matrix) -> Array:
    """Before x is standardised: the rows that have each code, and 0 for other columns.

    Codes are the mostly zero columns of a design with many rare ones, as claims, words and places give.

    The rules that guard a few dozen dummies would there fire by chance, or take longer than the fit.
    """
    if x.shape[1] < _MANY_RARE:
        return np.zeros(x.shape[1], dtype=np.intp)
    rows = passes.nonzeros(x)
    has_many = np.count_nonzero((rows > 0) & (rows <= _RARE * len(x))) >= _MANY_RARE
    return np.where(has_many & (rows <= MOSTLY_ZERO * len(x)), rows, 0)


def reproduces(x: Matrix, values: Array, weights: Array) -> Array:
    """Which standardised columns equal `values` but for units; for each row of `values`, if it has several."""
    centred = values - (values @ weights)[..., None] / len(weights)
    weighted = weights * centred
    return (weighted @ x) ** 2 > (1 - _DUPLICATE) * len(weights) * (weighted * centred).sum(axis=-1, keepdims=True)


def duplicates(x: Matrix, weights: Array, candidates: Array) -> dict[int, int]:
    """Map each column that repeats an earlier candidate, but for units and sign, to that candidate.

    Two columns differ in a random sum of their rows by about as much as they do in a typical row. So they are
    compared by a few such sums, which also tell a date from its square where a correlation cannot.
    """
    if len(candidates) < 2:
        return {}
    rng, root = np.random.default_rng(0), np.sqrt(weights / len(x))

    def fingerprints(columns: Array) -> Array:
        return np.abs(passes.dots(x, columns, rng.uniform(-2, 2, len(x)) * root))

    groups = np.zeros(len(candidates), dtype=np.intp)  # columns that have agreed so far
    for _ in range(_PROBES):
        prints = fingerprints(candidates)
        order = np.lexsort((prints, groups))
        groups[order] = np.append(0, (np.diff(prints[order]) > _SAME) | (np.diff(groups[order]) > 0)).cumsum()
        shared = np.bincount(groups)[groups] > 1
        if not shared.any():
            return {}
        candidates, groups = candidates[shared], groups[shared]
    first_of: dict[int, int] = {}
    originals = {j: first_of.setdefault(group, j) for j, group in zip(candidates.tolist(), groups.tolist())}
    return {j: original for j, original in originals.items() if original != j}
