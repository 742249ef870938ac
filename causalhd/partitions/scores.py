"""Each row's part in an estimate: a weight on its residual, and a share of the target at its fitted means.

These are the scores of `scores/doubly_robust.py` and `scores/linear.py`, with every total over the rows taken in a
pass of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.partitions.models import Model
from causalhd.partitions.passes import Sums
from causalhd.partitions.regressors import Block


@dataclass(frozen=True)
class Weighting:
    """Inverse probability weights, before they are divided by the target's size."""

    bounds: Array  # the least probability of each arm
    target: int | None
    overlap: bool

    def of(self, assignments: Sequence[Model], block: Block) -> tuple[Array, Array, Array, Array]:
        """Each row's weight in its arm, its share in the target and in the sample's, and whether it was bounded."""
        chances, arm = np.hstack([model.means(block) for model in assignments]), block.arm
        if len(assignments) == 1:
            chances = np.hstack([1 - chances, chances])
        chances /= chances.sum(axis=1, keepdims=True)
        own, weights = chances[np.arange(len(arm)), arm], block.weights
        if self.overlap:
            return weights * (1 - own), weights * (1 - own) ** 2, weights * own * (1 - own), np.zeros(len(arm), bool)
        bounded, own = (own < self.bounds[arm]) & (arm != self.target), np.maximum(own, self.bounds[arm])
        if self.target is None:
            return weights / own, weights, weights, bounded
        member = arm == self.target
        odds = np.where(member, 1, np.minimum(chances[:, self.target], 1 - own) / own)
        return weights * odds, weights * member, weights * member, bounded

    def imbalance(self, models: Sequence[Model], block: Block) -> Sums:
        """By how much each weighted arm misses the target, in what moves the outcome's model."""
        outcome, *assignments = models
        weights, shares, given, _ = self.of(assignments, block)
        gaps = shares[:, None] - weights[:, None] * (block.arm[:, None] == np.arange(len(self.bounds)))
        if outcome.logistic:
            means = outcome.means(block)
            gaps *= means * (1 - means)
        return {"gaps": (gaps.T @ block.z)[:, outcome.columns], "target": shares.sum(), "given": given.sum()}


@dataclass(frozen=True)
class Scored:
    """One block. The estimates are the totals of `weights * residual + shares * means`."""

    weights: Array  # rows x estimates
    residual: Array
    shares: Array
    given: Array  # the shares in the sample's effect
    means: Array  # rows x estimates
    basis: Array  # of the outcome's model, orthonormal under `curvature`
    curvature: Array
    inverse: Array  # each row's weight within its arm
    bounded: Array


@dataclass(frozen=True, eq=False)
class Score:
    """The arms' means if there is a `weighting`; otherwise some coefficients of the outcome's model."""

    outcome: Model
    gaps: Array  # parameters x estimates: the totals that the model's own weights make up
    weighting: Weighting | None = None
    assignments: Sequence[Model] = ()
    sizes: tuple[float, float] = (1.0, 1.0)  # of the target, and of the sample's

    @classmethod
    def of_coefficients(cls, outcome: Model, columns: Sequence[int]) -> "Score":
        held = np.array([parameter.column for parameter in outcome.parameters])
        return cls(outcome, (held[:, None] == np.array(columns)) * 1.0)

    @classmethod
    def of_means(cls, models: Sequence[Model], weighting: Weighting, sums: Sums) -> "Score":
        outcome, *assignments = models
        gaps = np.einsum("kcp,kc->pk", outcome.loadings, sums["gaps"]) / sums["target"]
        return cls(outcome, gaps, weighting, assignments, (sums["target"], sums["given"]))

    def __call__(self, block: Block) -> Scored:
        outcome, count = self.outcome, len(block.y)
        assert outcome.root is not None
        means, basis = outcome.means(block), np.empty((count, outcome.root.shape[1]))
        held = block.z.T[outcome.columns].T
        for rows, loading in zip(outcome.rows_of(block), outcome.loadings):
            basis[rows] = held[rows] @ (loading @ outcome.root)
        own = means[:, 0] if self.weighting is None else means[np.arange(count), block.arm]
        curvature = block.weights * own * (1 - own) if outcome.logistic else block.weights
        weights, residual = block.weights[:, None] * (basis @ (outcome.root.T @ self.gaps)), block.y - own
        if self.weighting is None:
            none, signed = np.zeros(count), weights[:, 0] * (2 * block.arm - 1)
            return Scored(weights, residual, none, none, 0 * weights, basis, curvature, signed, none)
        inverse, shares, given, bounded = self.weighting.of(self.assignments, block)
        weights[np.arange(count), block.arm] += inverse / self.sizes[0]
        shares, given = shares / self.sizes[0], given / self.sizes[1]
        return Scored(weights, residual, shares, given, means, basis, curvature, inverse, bounded)
