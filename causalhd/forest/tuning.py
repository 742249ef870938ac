"""Choosing a forest's settings by the error of small forests out of bag."""

from dataclasses import replace
from typing import Any

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.forest.forest import Forest
from causalhd.forest.grow import Training
from causalhd.forest.local import LocalFit
from causalhd.forest.relabel import LinearMoment, Rule
from causalhd.forest.settings import Settings
from causalhd.parallel import generator, parallel_map

_DRAWS, _FINALISTS = 50, 5  # small forests rank noisily, so the best few are tried again with larger ones


def tuned(
    training: Training,
    rule: Rule,
    guards: Array | None,
    y: Array,
    regressors: Array,
    start: Settings,
    seed: tuple[int, ...],
) -> Settings:
    """The best of `start` and some random settings at the local regression of `y` on `regressors`.

    Whatever `start` has changed from its default stays as it is.
    """
    default, (n, p), rng = Settings(), training.codes.shape, generator(*seed)
    candidates = []
    for _ in range(_DRAWS):
        drawn = _draw(rng, n, default.columns_tried(p), start.honesty)
        candidates.append(
            replace(start, **{k: v for k, v in drawn.items() if getattr(start, k) == getattr(default, k)})
        )

    def ranked(entrants: list[Settings], trees: int, stage: int) -> list[Settings]:
        small = [replace(entrant, num_trees=trees, group_size=1) for entrant in entrants]
        shared = training, rule, guards, y, regressors, (*seed, stage)
        losses = list(parallel_map(_loss, small, *shared, seconds=1e-7 * n * trees * len(small), label="Tuning"))
        return [entrants[k] for k in np.argsort(losses, kind="stable")]

    trees = max(50, start.num_trees // 10)
    return ranked([start, *ranked(candidates, trees, 0)[:_FINALISTS]], 4 * trees, 1)[0]


def _draw(rng: np.random.Generator, n: int, mtry: int, honesty: bool) -> dict[str, Any]:
    u = rng.random(7).tolist()
    drawn = {
        "min_node_size": max(1, int(2 ** (u[0] * (np.log2(n) - 4)))),
        "sample_fraction": 0.05 + 0.45 * u[1],
        "mtry": int(u[2] * mtry) + 1,
        "alpha": u[3] / 4,
        "imbalance_penalty": float(-np.log1p(-u[4])),
    }
    return drawn | ({"honesty_fraction": 0.5 + 0.3 * u[5], "prune": u[6] < 0.5} if honesty else {})


def _loss(
    settings: Settings,
    training: Training,
    rule: Rule,
    guards: Array | None,
    y: Array,
    regressors: Array,
    seed: tuple[int, ...],
) -> float:
    """The mean squared residual, less the part that more trees would remove."""
    outer = regressors[:, :, None] * regressors[:, None, :]
    moment = LinearMoment.of(regressors * y[:, None], outer, training.weights, np.arange(regressors.shape[1]))
    try:
        fit = LocalFit(Forest.grow(training, rule, settings, seed, guards), moment)
        solution = fit.out_of_bag
    except CausalError:  # too few rows for these settings
        return np.inf
    trees, _, squares = fit.bags(fit.forest.points(None), solution, regressors).T
    residual = y - (solution.theta * regressors).sum(axis=1)
    return float(training.weights @ (residual**2 - squares / (trees * np.maximum(trees - 1, 1))))
