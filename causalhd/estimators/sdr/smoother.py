"""Kernel regression on a few indices with unit covariance, and the choice of its bandwidth.

Nearby rows are pooled into at most `MOST_CELLS` cells and share their cell's kernel weight. The sums within a
cell are exact, so pooling does not bend a linear function, and time is linear in the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from causalhd.arrays import Array
from causalhd.estimators.sdr.local_linear import local_fits, products, weighted_sums

MULTIPLES = np.array([0.5, 0.75, 1.1, 1.7, 2.5, 4, 50])  # the last is least squares on the indices, in effect
MOST_CELLS = 2000  # each query visits them all, so this bounds its time
MOST_INDICES = 5  # on more, a kernel regression finds no neighbours
_VALIDATED_ROWS = 500  # every bandwidth is judged on the same ones, so few serve to rank them
_REACH = 2000  # cells on each side of the origin; five such coordinates fit in one integer


def evenly_spaced(n: int, most: int) -> Array:
    """At most `most` positions, which is even. They are the same counted from either end."""
    if n <= most:
        return np.arange(n)
    lower = (2 * np.arange(most // 2) + 1) * n // (2 * most)
    return np.concatenate([lower, n - 1 - lower[::-1]])


def usual_bandwidth(n: int, r: int) -> float:
    return float(n ** (-1 / (r + 4)))


@dataclass(frozen=True, eq=False)
class Smoother:
    """The local linear regression of `w` (n x q) on `z` (n x r). Rows of one group are left out together."""

    z: Array
    w: Array
    groups: Array
    probability: bool = False  # w is one 0/1 column, and fits must stay inside (0, 1)

    def predict(self, queries: Array, bandwidths: Sequence[float], groups: Array | None = None) -> Array:
        """Bandwidths x queries x q. Given the queries' `groups`, each is predicted without the rows of its own."""
        fits = np.empty((len(bandwidths), len(queries), self.w.shape[1]))
        if self.z.shape[1] == 0:
            fits[:] = self.w.mean(axis=0)
            return fits
        rows = np.argsort(self.groups, kind="stable")
        z, labels = self.z[rows], self.groups[rows]
        terms, cell = products(z, self.w[rows]), _cells(z, min(*bandwidths, 1) / 2)
        totals = np.array([np.bincount(cell, term) for term in terms])
        centres = totals[1 : 1 + z.shape[1]] / totals[0]

        groups = np.full(len(queries), -1) if groups is None else groups
        order = np.argsort(groups, kind="stable")
        first, last = (np.searchsorted(labels, groups[order], side) for side in ("left", "right"))
        queries, sums = np.ascontiguousarray(queries[order]), np.empty((len(bandwidths), len(queries), len(terms)))
        weighted_sums(centres, totals, terms, cell, queries, first, last, np.array(bandwidths, float), sums)
        for fit, own, bandwidth in zip(fits, sums, bandwidths):
            line = local_fits(own, queries, bandwidth)[0]
            fit[order] = _on_logit_scale(line, own[:, :1], own[:, 1 + z.shape[1], None]) if self.probability else line
        return fits

    def cross_validate(self, bandwidth: float | None = None) -> tuple[float, float]:
        """The best bandwidth, unless one is given, and its mean squared error on rows that were left out."""
        candidates = MULTIPLES * usual_bandwidth(*self.z.shape) if bandwidth is None else np.array([bandwidth])
        rows = evenly_spaced(len(self.z), _VALIDATED_ROWS)
        errors = ((self.predict(self.z[rows], candidates, self.groups[rows]) - self.w[rows]) ** 2).sum(axis=(1, 2))
        best = np.flatnonzero(errors <= errors.min() * (1 + 1e-9))[-1]
        return float(candidates[best]), float(errors[best] / len(rows))


def _on_logit_scale(line: Array, mass: Array, events: Array) -> Array:
    """One Newton step of a local logit from the local share, to which half an event of each kind is added.

    A straight line overshoots 0 and 1 in the tails, and a few rows would then carry the weights.
    """
    share = (events + 0.5) / (mass + 1)
    return expit(logit(share) + (line - events / mass) / (share * (1 - share)))


def _cells(z: Array, step: float) -> Array:
    """Each row's cell on a grid that is symmetric about the origin, as fine as `step` if the limit allows."""
    places = (2 * _REACH + 1) ** np.arange(z.shape[1])
    while True:
        cell, occupied = pd.factorize(np.clip(np.rint(z / step), -_REACH, _REACH).astype(np.int64) @ places)
        if len(occupied) <= MOST_CELLS:
            return cell
        step *= max(1.1, (len(occupied) / MOST_CELLS) ** (1 / z.shape[1]))
