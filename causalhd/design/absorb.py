"""Fixed effects, removed exactly: the largest factor by group means, the others by one small solve."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from causalhd.arrays import Array
from causalhd.design.design import Absorbed
from causalhd.errors import CausalError

MAX_OTHER_LEVELS = 5_000
_BLOCK = 2**22  # cells of a temporary array


def without_singletons(factors: Sequence[Array], used: Array) -> Array:
    """Drop rows that are alone in a group, until none is."""
    while True:
        alone = np.zeros_like(used)
        for codes in factors:
            alone[used] |= np.bincount(codes[used])[codes[used]] == 1
        if not alone.any():
            return used
        used = used & ~alone


class FixedEffects:
    """The weighted projection on the indicators of some factors, each coded 0, 1, ..."""

    def __init__(self, factors: Sequence[Array], weights: Array) -> None:
        self._weights = weights
        self._main, *self._others = sorted(factors, key=lambda codes: -codes.max())
        self._totals = np.bincount(self._main, weights)
        sizes = [int(codes.max()) + 1 for codes in self._others]
        if sum(sizes) > MAX_OTHER_LEVELS:
            raise CausalError(
                f"absorb= takes one factor of any size and {MAX_OTHER_LEVELS:,} levels in the others, which "
                f"have {sum(sizes):,}. Absorb fewer or coarser factors."
            )
        n = len(weights)
        self._indicators = sparse.hstack([sparse.csr_array((n, 0)), *map(_indicators, self._others)]).tocsr()
        weighted = sparse.diags_array(weights) @ self._indicators
        self._means = sparse.diags_array(1 / self._totals) @ (_indicators(self._main).T @ weighted)
        between = self._means.T @ sparse.diags_array(self._totals) @ self._means
        values, vectors = np.linalg.eigh((self._indicators.T @ weighted - between).toarray())
        real = values > 1e-11 * n
        self._whiten = vectors[:, real] / np.sqrt(values[real])
        self.rank = len(self._totals) + int(real.sum()) - 1

    def _within(self, values: Array) -> Array:
        return values - (np.bincount(self._main, self._weights * values) / self._totals)[self._main]

    def remove(self, values: Array) -> Array:
        within = self._within(values)
        if not self._others:
            return within
        effects = self._whiten @ (self._whiten.T @ (self._indicators.T @ (self._weights * within)))
        return within - self._within(self._indicators @ effects)

    def leverage(self) -> Array:
        """Each row's leverage beyond the intercept's."""
        inverse = 1 / self._totals[self._main] - 1 / self._weights.sum()
        step = max(1, _BLOCK // len(inverse))
        for start in range(0, self._whiten.shape[1], step):
            block = self._whiten[:, start : start + step]
            inverse += ((self._indicators @ block - (self._means @ block)[self._main]) ** 2).sum(axis=1)
        return self._weights * inverse


def _indicators(codes: Array) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def describe(effects: FixedEffects, factors: Sequence[Array], weights: Array, clusters: Array | None) -> Absorbed:
    """Rank and leverage. A factor nested in the clusters leaves with its cluster, so it costs nothing there."""
    leverage = effects.leverage()
    nested = [] if clusters is None else [codes for codes in factors if _is_nested(codes, clusters)]
    if not nested:
        return Absorbed(effects.rank, leverage, effects.rank, leverage)
    inner = FixedEffects(nested, weights)
    return Absorbed(effects.rank, leverage, effects.rank - inner.rank, np.maximum(leverage - inner.leverage(), 0))


def _is_nested(codes: Array, clusters: Array) -> bool:
    cluster_of = np.zeros(codes.max() + 1, dtype=clusters.dtype)
    cluster_of[codes] = clusters
    return bool((cluster_of[codes] == clusters).all())
