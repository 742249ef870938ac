"""Fixed effects, removed exactly: the largest factor group by group, the others by one small solve."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from causalhd.arrays import Array
from causalhd.design.design import Absorbed
from causalhd.errors import CausalError

MAX_OTHER_LEVELS = 5_000
_BLOCK = 2**22  # cells of a temporary array
_ROUNDING = 1e-11  # of a column's size: what is left of one that the others explain


class Slope(NamedTuple):
    """A coefficient on `values` for each group."""

    codes: Array
    values: Array


class _Groups:
    """One factor's indicators and slopes, made orthonormal under the weights within each group."""

    def __init__(self, codes: Array, columns: Sequence[Array], weights: Array) -> None:
        self.codes, self._weights = codes, weights
        self.basis: list[Array] = []
        self.rank = 0
        for column in columns:
            left = self.remove(self.remove(column))  # twice, since a year is large beside its spread
            size, before = (np.sqrt(np.bincount(codes, weights * values**2)) for values in (left, column))
            real = size > _ROUNDING * before
            self.basis.append(left * np.divide(1, size, out=np.zeros(len(size)), where=real)[codes])
            self.rank += int(real.sum())

    def remove(self, values: Array) -> Array:
        for column in self.basis:
            values = values - column * np.bincount(self.codes, self._weights * column * values)[self.codes]
        return values

    def leverage(self) -> Array:
        return self._weights * np.square(self.basis).sum(axis=0)

    def matrix(self) -> sparse.csr_array:
        at = np.arange(len(self.codes)), self.codes
        return sparse.hstack([sparse.csr_array((column, at)) for column in self.basis], format="csr")


def _by_factor(factors: Sequence[Array], slopes: Sequence[Slope]) -> list[tuple[Array, list[Array]]]:
    """Each set of codes, with the columns that have a coefficient for each of its groups."""
    found: list[tuple[Array, list[Array]]] = [(codes, [np.ones(len(codes))]) for codes in factors]
    for codes, values in slopes:
        same = next((columns for others, columns in found if np.array_equal(others, codes)), None)
        if same is None:
            found.append((codes, [values]))
        else:
            same.append(values)
    return found


def without_singletons(factors: Sequence[Array], used: Array, slopes: Sequence[Slope] = ()) -> Array:
    """Drop rows that their group fits exactly, until none is: those alone in it, and with slopes a few more."""
    while used.any():
        alone = np.zeros_like(used)
        for codes, columns in _by_factor(factors, slopes):
            if slopes:
                groups = _Groups(codes[used], [column[used] for column in columns], np.ones(used.sum()))
                alone[used] |= groups.leverage() > 1 - _ROUNDING
            else:
                alone[used] |= np.bincount(codes[used])[codes[used]] == 1
        if not alone.any():
            break
        used = used & ~alone
    return used


class FixedEffects:
    """The weighted projection on an intercept, the indicators of some factors, each coded 0, 1, ..., and slopes."""

    def __init__(self, factors: Sequence[Array], weights: Array, slopes: Sequence[Slope] = ()) -> None:
        n, self._weights = len(weights), weights
        factors = factors or [np.zeros(n, dtype=np.intp)]
        groups = [_Groups(codes, columns, weights) for codes, columns in _by_factor(factors, slopes)]
        self._main, *others = sorted(groups, key=lambda group: -group.rank)
        if (size := sum(group.rank for group in others)) > MAX_OTHER_LEVELS:
            raise CausalError(
                f"absorb= takes one factor of any size and {MAX_OTHER_LEVELS:,} levels in the others, which "
                f"have {size:,}. Absorb fewer or coarser factors."
            )
        self.rank = self._main.rank - 1
        self._whiten = np.empty((0, 0))
        if others:
            self._others = sparse.hstack([group.matrix() for group in others], format="csr")
            weighted = sparse.diags_array(weights) @ self._others
            self._main_matrix = self._main.matrix()
            self._shared = self._main_matrix.T @ weighted
            values, vectors = np.linalg.eigh((self._others.T @ weighted - self._shared.T @ self._shared).toarray())
            real = values > _ROUNDING
            self._whiten = vectors[:, real] / np.sqrt(values[real])
            self.rank += int(real.sum())

    def remove(self, values: Array) -> Array:
        within = self._main.remove(values)
        if not self._whiten.size:
            return within
        effects = self._whiten @ (self._whiten.T @ (self._others.T @ (self._weights * within)))
        return within - self._main.remove(self._others @ effects)

    def leverage(self) -> Array:
        """Each row's leverage beyond the intercept's."""
        inverse = np.full(len(self._weights), -1 / self._weights.sum())
        step = max(1, _BLOCK // len(inverse))
        for start in range(0, self._whiten.shape[1], step):
            block = self._whiten[:, start : start + step]
            inverse += ((self._others @ block - self._main_matrix @ (self._shared @ block)) ** 2).sum(axis=1)
        return self._main.leverage() + self._weights * inverse


def describe(
    effects: FixedEffects,
    factors: Sequence[Array],
    weights: Array,
    clusters: Array | None,
    slopes: Sequence[Slope] = (),
) -> Absorbed:
    """Rank and leverage. A factor nested in the clusters leaves with its cluster, so it costs nothing there."""
    leverage = effects.leverage()
    nested = [codes for codes in factors if clusters is not None and is_nested(codes, clusters)]
    nested_slopes = [slope for slope in slopes if clusters is not None and is_nested(slope.codes, clusters)]
    if not nested and not nested_slopes:
        return Absorbed(effects.rank, leverage, effects.rank, leverage)
    inner = FixedEffects(nested, weights, nested_slopes)
    return Absorbed(effects.rank, leverage, effects.rank - inner.rank, np.maximum(leverage - inner.leverage(), 0))


def is_nested(codes: Array, clusters: Array) -> bool:
    cluster_of = np.zeros(codes.max() + 1, dtype=clusters.dtype)
    cluster_of[codes] = clusters
    return bool((cluster_of[codes] == clusters).all())


def finest(factors: Sequence[Array]) -> list[Array]:
    """The factors less those whose groups are unions of another's."""
    kept: list[Array] = []
    for codes in sorted(factors, key=lambda codes: -codes.max()):
        if not any(is_nested(finer, codes) for finer in kept):
            kept.append(codes)
    return kept
