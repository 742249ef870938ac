"""The doubly robust score for each arm's mean, and the effects that are contrasts of those means."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.inference.estimate import Estimate, Riesz
from causalhd.scores.propensity import Arms, bounds


def arm_means(
    arms: Arms, y: Array, fitted: Mapping[int, Array], weights: Array, deleted: Array | None = None
) -> Estimate:
    """mu_k = the target's mean of g_k + the sum over arm k of weights * (y - g_k).

    `fitted[k]` is g_k on every row; the target arm needs none. `deleted` holds leverage-corrected residuals,
    which enter the influence values alone.
    """
    n, target = len(y), arms.target_shares
    means, influence = np.empty(arms.count), np.empty((n, arms.count), order="F")
    shares = target if deleted is None else arms.deleted_shares
    for k in range(arms.count):
        if k == arms.target:
            means[k] = target @ y
            influence[:, k] = n * shares * (y - means[k])
            continue
        own, residual = weights * (arms.arm == k), y - fitted[k]
        means[k] = target @ fitted[k] + own @ residual
        influence[:, k] = n * (shares * (fitted[k] - means[k]) + own * (residual if deleted is None else deleted))
    return Estimate(means, influence, slope=n * target, jackknifed=deleted is not None)


def contrasts(means: Estimate) -> Estimate:
    """Each arm against the first."""
    others = len(means.params) - 1
    return replace(means.combined(np.column_stack([-np.ones(others), np.eye(others)])), arm_means=means)


def doubly_robust(
    arms: Arms, y: Array, fitted: Mapping[int, Array], weights: Array, deleted: Array | None = None
) -> Estimate:
    """The effects of `arm_means`, with the weights kept for `balance`."""
    return replace(contrasts(arm_means(arms, y, fitted, weights, deleted)), weights=weights)


def riesz(arms: Arms, y: Array, fitted: Mapping[int, Array], probability: Array, clip: float | None) -> Riesz:
    """The parts of a sensitivity analysis for two arms. It needs both arms' fits, whatever the target."""
    n, treated = len(y), arms.arm == 1
    chance = np.column_stack([1 - probability, probability]).clip(0, 1)
    divisor = np.maximum(chance, bounds(arms, clip))
    if arms.target is None:
        size = 1 / divisor
    else:
        size = np.minimum(chance[:, [arms.target]], 1 - divisor) / divisor
        size[:, arms.target] = 1
        size /= arms.weights @ (arms.arm == arms.target) / n
    evaluated = n * arms.target_shares / arms.weights * size.sum(axis=1)
    return Riesz(y - np.where(treated, fitted[1], fitted[0]), np.where(treated, size[:, 1], -size[:, 0]), evaluated)
