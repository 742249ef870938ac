"""Controls standardised in place, rid of constants and duplicates, and put in an order of their own."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel

_DUPLICATE = 1e-10  # 1 - r^2 below which one column reproduces another
_SAME = 1e-8  # standard deviations; the most by which rounding sets two copies of a column apart


@dataclass(frozen=True)
class Moments:
    centre: Array
    scale: Array  # 0 for a constant column, NaN for one that is not finite
    skewness: Array
    kurtosis: Array

    @property
    def two_valued(self) -> Array:
        """Pearson's bound on the kurtosis is met by two values alone."""
        return self.kurtosis - self.skewness**2 < 1 + 1e-9 * self.kurtosis

    @property
    def long_tailed(self) -> Array:
        """A few far values raise the kurtosis above the normal's 3; many bring a column close to two values."""
        return ((self.kurtosis > 4) | (self.kurtosis - self.skewness**2 < 1.6)) & ~self.two_valued & (self.scale > 0)


@kernel
def _standardise(columns: Array, weights: Array, moments: Array) -> None:
    n = len(weights)
    for j in range(len(columns)):
        column = columns[j]
        rough = residue = square = cube = fourth = 0.0
        for i in range(n):
            rough += weights[i] * column[i]
        rough /= n
        for i in range(n):
            column[i] -= rough
        for i in range(n):
            residue += weights[i] * column[i]
            square += weights[i] * column[i] * column[i]
        residue /= n
        variance = square / n - residue * residue
        scale = 0.0 if variance <= (1e-14 * rough) * (1e-14 * rough) else np.sqrt(variance)
        inverse = 1.0 / scale if scale > 0 else 0.0
        for i in range(n):
            z = (column[i] - residue) * inverse
            column[i] = z
            cube += weights[i] * z * z * z
            fourth += weights[i] * z * z * z * z
        moments[0, j], moments[1, j] = rough + residue, scale
        moments[2, j], moments[3, j] = cube / n, fourth / n


def standardise(x: Array, weights: Array) -> Moments:
    """Centre and then scale each column in place, under weights with mean 1."""
    moments = np.empty((4, x.shape[1]))
    _standardise(x.T, weights, moments)
    return Moments(*moments)


def reproduces(x: Array, values: Array, weights: Array) -> Array:
    """Which standardised columns equal `values` but for units; for each row of `values`, if it has several."""
    centred = values - (values @ weights)[..., None] / len(weights)
    weighted = weights * centred
    return (weighted @ x) ** 2 > (1 - _DUPLICATE) * len(weights) * (weighted * centred).sum(axis=-1, keepdims=True)


def duplicates(x: Array, weights: Array, candidates: Array) -> dict[int, int]:
    """Map each column that repeats an earlier candidate, but for units and sign, to that candidate.

    Duplicates have the same fingerprint, so only neighbours in fingerprint order are compared.
    """
    if len(candidates) < 2:
        return {}
    probes = np.random.default_rng(0).standard_normal((2, len(x))) * np.sqrt(weights / len(x))
    first, second = (np.abs(probe @ x)[candidates] for probe in probes)
    close = 5 * np.sqrt(_DUPLICATE)
    order = np.argsort(first, kind="stable")
    ends = np.searchsorted(first[order], first[order] + close, side="right")
    original: dict[int, int] = {}
    for start in np.flatnonzero(ends > np.arange(len(order)) + 1):
        if candidates[order[start]] in original:
            continue
        near = order[start : ends[start]]
        near = candidates[np.sort(near[np.abs(second[near] - second[near[0]]) < close])]
        if len(near) > 1:
            first_column = x[:, candidates[order[start]]]
            alike = near[reproduces(x[:, near], first_column, weights)]
            # A date and its square are closer than a correlation can show, and yet differ.
            gaps = (np.abs(x[:, j] - np.sign(x[:, j] @ first_column) * first_column).max() for j in alike)
            same = [j for j, gap in zip(alike.tolist(), gaps) if gap < _SAME]
            original.update({j: same[0] for j in same[1:]})
    return original


def rearrange(x: Array, columns: Array, rows: Array) -> Array:
    """`x[rows][:, columns]` in the memory of `x`, which holds a design too large to copy."""
    holds = np.arange(x.shape[1]).tolist()  # which original column each slot holds
    slot_of = list(holds)
    for slot, column in enumerate(columns.tolist()):
        source = slot_of[column]
        moved = x[:, source].take(rows)
        if source != slot:
            x[:, source] = x[:, slot]
            holds[source], slot_of[holds[slot]] = holds[slot], source
        x[:, slot] = moved
    return x[:, : len(columns)]
