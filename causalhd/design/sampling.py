"""How the rows were sampled or assigned. A scheme is read here, and its sandwich is formed here."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalhd.arrays import Array


@dataclass(frozen=True, eq=False)
class Sampling:
    """Row-wise arrays, and whether inference corrects for small samples."""

    weights: Array  # with mean 1
    clusters: Array | None = None  # 0, 1, ... in order of first appearance
    small_sample: bool = True  # if not, the covariance is the plain sandwich
    leverage_correction: bool = True  # residuals count as if their row had been left out

    @classmethod
    def of(cls, rows: int, clusters: Array | None = None, small_sample: bool = True) -> "Sampling":
        """With equal weights."""
        return cls(np.ones(rows), _renumbered(clusters), small_sample, small_sample)

    def at(self, rows: Array) -> "Sampling":
        """Some rows, or all in another order."""
        weights = self.weights[rows]
        return replace(self, weights=weights / weights.mean(), clusters=_renumbered(self.clusters, rows))

    @property
    def clusterings(self) -> list[Array]:
        return [] if self.clusters is None else [self.clusters]

    @property
    def df(self) -> float:
        """Of Student's t for the plain sandwich; infinite for the normal."""
        return np.inf if self.clusters is None else float(self.clusters.max())

    def df_given(self, satterthwaite: Array) -> Array:
        """The degrees of freedom to report, given those that the clusters' shares of each estimate imply."""
        return np.minimum(satterthwaite, self.df)

    def totals(self, values: Array) -> Array:
        """The columns of `values` summed within each cluster."""
        return values if self.clusters is None else _totals(self.clusters, values)

    def sandwich(self, influence: Array) -> Array:
        """The covariance of the means of some influence values, with G / (G - 1) for G clusters."""
        totals = self.totals(influence) / len(influence)
        return totals.T @ totals * (1 if self.clusters is None else len(totals) / max(len(totals) - 1, 1))


def _totals(codes: Array, values: Array) -> Array:
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def _renumbered(codes: Array | None, rows: Array | slice = slice(None)) -> Array | None:
    return None if codes is None else pd.factorize(codes[rows])[0].astype(np.intp)
