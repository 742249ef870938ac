"""Fixed effects: the largest factor is removed group by group, and the others by one linear system."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from causalhd.arrays import Array
from causalhd.design.absorb_system import ROUNDING, Direct, Iterative, components
from causalhd.design.design import Absorbed

# Exact leverage costs rows x levels of the smaller factors, which past these sizes is most of a fit's time.
_EXACT_ROWS, _EXACT_CELLS = 20_000, 4_000_000
_ALLOWANCE_CELLS = 1_000_000  # of the matrices, levels x levels and clusters x levels, that CR2 forms for a factor


class Slope(NamedTuple):
    """A coefficient on `values` for each group."""

    codes: Array
    values: Array


class _Groups:
    """One factor's indicators and slopes, made orthonormal under the weights within each group."""

    def __init__(self, codes: Array, slopes: Sequence[Array], weights: Array, has_levels: bool) -> None:
        self.codes, self._weights, self.has_levels = codes, weights, has_levels
        totals = np.bincount(codes, weights)
        self.size, self.rank = len(totals), 0
        self.basis: list[Array] = []
        if has_levels:
            self._add(1.0, np.sqrt(totals), totals > 0)
        for column in slopes:
            left = self.remove(self.remove(column))  # twice, since a year is large beside its spread
            length, before = (np.sqrt(np.bincount(codes, weights * values**2)) for values in (left, column))
            self._add(left, length, length > ROUNDING * before)

    def _add(self, column: Array | float, length: Array, real: Array) -> None:
        self.basis.append(column * np.divide(1, length, out=np.zeros(self.size), where=real).take(self.codes))
        self.rank += int(real.sum())

    def remove(self, values: Array) -> Array:
        for column in self.basis:
            values = values - column * np.bincount(self.codes, self._weights * column * values).take(self.codes)
        return values

    def leverage(self) -> Array:
        return self._weights * sum(column**2 for column in self.basis)


def _matrix(groups: Sequence[_Groups]) -> sparse.csr_array:
    """Rows x parameters. Every row has one entry for each column of each basis."""
    columns = [(group, column) for group in groups for column in group.basis]
    starts, n = np.cumsum([0, *(group.size for group, _ in columns)]), len(groups[0].codes)
    index = np.int32 if n * len(columns) < 2**31 else np.int64
    places, entries = np.empty((n, len(columns)), dtype=index), np.empty((n, len(columns)))
    for k, (group, column) in enumerate(columns):
        places[:, k], entries[:, k] = group.codes + starts[k], column
    ends = np.arange(0, places.size + 1, len(columns), dtype=index)
    return sparse.csr_array((entries.ravel(), places.ravel(), ends), shape=(n, starts[-1]))


def _by_factor(factors: Sequence[Array], slopes: Sequence[Slope], weights: Array) -> list[_Groups]:
    """Each set of codes, with the columns that have a coefficient for each of its groups."""
    found: list[tuple[Array, list[Array]]] = [(codes, []) for codes in factors]
    for codes, values in slopes:
        same = next((columns for others, columns in found if np.array_equal(others, codes)), None)
        if same is None:
            found.append((codes, [values]))
        else:
            same.append(values)
    return [_Groups(codes, columns, weights, k < len(factors)) for k, (codes, columns) in enumerate(found)]


def without_singletons(factors: Sequence[Array], used: Array, slopes: Sequence[Slope] = ()) -> Array:
    """Drop rows that their group fits exactly, until none is: those alone in it, and with slopes a few more."""
    while used.any():
        rows = slice(None) if used.all() else used
        left, alone = [codes[rows] for codes in factors], np.zeros_like(used)
        if slopes:
            sloped = [Slope(codes[rows], values[rows]) for codes, values in slopes]
            for groups in _by_factor(left, sloped, np.ones(used.sum())):
                alone[rows] |= groups.leverage() > 1 - ROUNDING
        else:
            for codes in left:
                alone[rows] |= (np.bincount(codes) == 1).take(codes)
        if not alone.any():
            break
        used = used & ~alone
    return used


class FixedEffects:
    """The weighted projection on an intercept, the indicators of some factors, each coded 0, 1, ..., and slopes."""

    def __init__(self, factors: Sequence[Array], weights: Array, slopes: Sequence[Slope] = ()) -> None:
        n, self._weights = len(weights), weights
        groups = _by_factor(factors or [np.zeros(n, dtype=np.intp)], slopes, weights)
        self._groups = main, *others = sorted(groups, key=lambda group: -group.rank)
        self._main, self.rank = _matrix([main]), main.rank - 1
        self._system: Direct | Iterative | None = None
        if others:
            self._others = _matrix(others)
            if n <= _EXACT_ROWS and n * self._others.shape[1] <= _EXACT_CELLS:
                self._system = Direct(self._main, self._others, weights)
                self.rank += self._system.rank
            else:
                self._system = Iterative(self._main, self._others, weights, orthonormal=len(others) == 1)
                self.rank += sum(group.rank - _repeated(group, self._groups[:k]) for k, group in enumerate(others, 1))

    def remove(self, values: Array) -> Array:
        within = self._within(values)
        if self._system is None:
            return within
        weighted = self._weights * within
        effects = self._system.solve(self._others.T @ weighted, float(np.sqrt(weighted @ within)))
        return within - self._within(self._others @ effects)

    def _within(self, values: Array) -> Array:
        return values - self._main @ (self._main.T @ (self._weights * values))

    def leverage(self) -> Array:
        """Each row's leverage beyond the intercept's."""
        main, *others = self._groups
        leverage = main.leverage()
        if isinstance(self._system, Direct):
            leverage = leverage + self._weights * self._system.variances(self._main, self._others)
        elif others:
            # The smaller factors take an equal share of what is left of each row, as they do in a balanced panel.
            n = len(leverage)
            leverage = 1 - (1 - leverage) * (max(n - self.rank - 1, 0) / max(n - main.rank, 1))
        return leverage - self._weights / self._weights.sum()

    def nominal_rank(self, clusterings: Sequence[Array], order: Array) -> int:
        """The parameters as fixest counts them: no redundancy is sought, and a factor within the clusters is free.

        The clusters' rows are the `order` of those here.
        """
        count = 0
        for group in self._groups:
            count += group.size * (len(group.basis) - group.has_levels)
            if group.has_levels and not any(is_nested(group.codes[order], clusters) for clusters in clusterings):
                count += group.size - 1
        return count


def _repeated(group: _Groups, earlier: Sequence[_Groups]) -> int:
    """Levels that an earlier factor accounts for: one in each connected set. With three factors, some may be missed."""
    linked = [other for other in earlier if group.has_levels and other.has_levels]
    return max((components(other.codes, other.size, group.codes, group.size) for other in linked), default=0)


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


def within_reach(absorbed: Absorbed, clusterings: Sequence[Array]) -> Absorbed:
    """Less the factors that are too large to follow from cluster to cluster. Those count by their rows' leverage."""
    if not clusterings:
        return absorbed
    most, kept, rank = max(codes.max() + 1 for codes in clusterings), [], absorbed.unnested_rank
    for codes in absorbed.factors:
        levels = int(codes.max()) + 1
        # Blocks of whole clusters, such as pairs, matter most, and their matrices are sparse.
        if levels * max(levels, most) <= _ALLOWANCE_CELLS or all(is_nested(own, codes) for own in clusterings):
            kept.append(codes)
        elif not is_nested(codes, clusterings[0]):
            rank -= levels - 1
    # A rank of 0 would tell inference that there are no fixed effects at all.
    return replace(absorbed, factors=tuple(kept), unnested_rank=max(rank, min(absorbed.unnested_rank, 1)))


def is_nested(codes: Array, values: Array) -> bool:
    """Whether rows with one code have one value, or one row of values, as when groups lie within clusters."""
    value_of = np.zeros((codes.max() + 1, *values.shape[1:]), dtype=values.dtype)
    value_of[codes] = values
    return bool((value_of[codes] == values).all())


def finest(factors: Sequence[Array]) -> list[Array]:
    """The factors less those whose groups are unions of another's."""
    kept: list[Array] = []
    for codes in sorted(factors, key=lambda codes: -codes.max()):
        if not any(is_nested(finer, codes) for finer in kept):
            kept.append(codes)
    return kept
