"""The integrated propensity score."""

from dataclasses import replace
from typing import Literal

import numpy as np
from scipy.linalg import pinvh
from scipy.special import logsumexp

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.balancing.adjustment import beside_augmented, wants_top_up, with_regression
from causalhd.estimators.balancing.kernels import KERNELS, Kernel
from causalhd.estimators.balancing.logit import (
    coordinates,
    even_leverage,
    likelihood_index,
    logit_difference,
    logit_weights,
    with_propensity,
)
from causalhd.estimators.balancing.reporting import with_diagnostics
from causalhd.estimators.balancing.room import check_room
from causalhd.inference import Estimate
from causalhd.registry import register
from causalhd.scores.doubly_robust import difference_in_means
from causalhd.scores.propensity import Arms
from causalhd.solvers.engine import minimise
from causalhd.solvers.gauss_newton import GaussNewton
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.projection import Projection


@register(
    "ips",
    title="Integrated propensity score",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "weights", "keep"),
    published={"augment": False, "match": "everyone"},
    use_when="Few controls and up to about 10,000 rows, and you want their whole distribution balanced.",
    citation="Sant'Anna, Song and Xu (2022)",
)
def ips(
    design: Design,
    *,
    estimand: str,
    seed: int,
    kernel: Literal["exponential", "indicator", "projection"] = "exponential",
    match: Literal["target", "everyone"] = "target",
    augment: bool = True,
    top_up: bool | None = None,
) -> Estimate:
    """Weight by the logit propensity that brings each arm's distribution of controls closest to the target's.

    Args:
        kernel: How distributions are compared. "indicator" suits up to five controls, and "projection" up
            to 2,000 rows.
        match: For the ATT and ATC, bring the other arm close to the "target" arm; or, as the paper does, both arms
            close to "everyone", which needs overlap everywhere.
        augment: Correct the weighted means by an outcome regression.
        top_up: With `augment` and many controls, rebalance those that the regression leaves out (the default).
    """
    arms, top_up = Arms.of(design, estimand), wants_top_up(top_up, augment, "augment=True")
    if design.p == 0:
        return difference_in_means(design, arms)
    notes = check_room(design, arms)
    if kernel == "indicator" and design.p > 5:
        notes.append("Beyond five controls few rows lie above any other, so the indicator kernel tells little.")
    matched = arms if match == "target" else replace(arms, target=None)
    projection = Projection(design.x, design.weights)
    criterion = _Discrepancy(matched, KERNELS[kernel](design.x, projection.shares))
    fit = GaussNewton(projection.basis, criterion, coordinates(projection, likelihood_index(design, matched)))
    minimise(fit, Penalty(np.zeros(projection.rank)), 1e-8)

    sign = -1 if arms.target == 0 and matched.target is None else 1  # the ATC's index is that of being untreated
    index = sign * fit.index
    effect = with_regression(design, arms, logit_weights(arms, index)[0], seed, top_up=top_up)
    if matched.target is not None:
        index = _with_level(design, arms, index)
    if not augment:
        influence = sign * criterion.influence(fit.index, projection.basis)
        leverage = even_leverage(design, projection.rank)
        plain = logit_difference(design, arms, index, lambda v: influence @ (v @ projection.basis), leverage)
        effect = beside_augmented(design, plain, effect)
    effect = with_propensity(effect, design, arms, *projection.coefficients(index))
    return with_diagnostics(effect.described(notes), design, arms)


def _with_level(design: Design, arms: Arms, index: Array) -> Array:
    """Scaled odds do not depend on the intercept, so take that at which they add up to the target arm's size."""
    others = arms.arm != arms.target
    return index + np.log(design.weights[~others].sum()) - logsumexp(index[others], b=design.weights[others])


class _Discrepancy:
    """Half the sum over arms of (w - s)'K(w - s), for the arm's weights w and the target's shares s, less s'Ks.

    An arm's weights are zero outside it, so each step needs only the arms' own blocks of K.
    """

    def __init__(self, arms: Arms, kernel: Kernel) -> None:
        self._arms, self._kernel, self._shares = arms, kernel, arms.target_shares
        self._rows = [np.flatnonzero(arms.arm == k) for k in arms.modelled]
        rest = [np.flatnonzero(arms.arm != k) for k in arms.modelled]
        self._blocks = [kernel(rows, rows) for rows in self._rows]
        self._targets = [
            block(self._shares[rows]) + kernel(rows, others)(self._shares[others])
            for block, rows, others in zip(self._blocks, self._rows, rest)
        ]

    def at(self, index: Array) -> tuple[float, Array]:
        weights, slope = logit_weights(self._arms, index)
        value, derivative = 0.0, np.zeros(len(index))
        for rows, block, target in zip(self._rows, self._blocks, self._targets):
            own = weights[rows]
            gap = block(own) - target
            value += own @ (gap - target) / 2
            derivative[rows] = own * slope[rows] * (gap - own @ gap)
        return float(value), derivative

    def _jacobians(self, index: Array, columns: Array) -> list[Array]:
        """Of each arm's weights."""
        weights, slope = logit_weights(self._arms, index)
        raw = [columns[rows] * (weights * slope)[rows, None] for rows in self._rows]
        return [part - np.outer(weights[rows], part.sum(axis=0)) for part, rows in zip(raw, self._rows)]

    def curvature(self, index: Array, columns: Array) -> Array:
        return sum(part.T @ block(part) for part, block in zip(self._jacobians(index, columns), self._blocks))

    def influence(self, index: Array, basis: Array) -> Array:
        """Of the coefficients."""
        weights, everyone, scores = logit_weights(self._arms, index)[0], np.arange(len(index)), np.zeros(basis.shape)
        for k, rows, jacobian in zip(self._arms.modelled, self._rows, self._jacobians(index, basis)):
            excess = weights * (self._arms.arm == k) - self._shares
            scores += excess[:, None] * self._kernel(everyone, rows)(jacobian)
        return -len(index) * scores @ pinvh(self.curvature(index, basis), rtol=1e-12)
