"""Joint bands and Romano-Wolf p-values, from draws of all the t statistics at once."""

import numpy as np

from causalhd.arrays import Array
from causalhd.parallel import generator

DRAWS = 20_000  # they place a 5% level to within about 0.15 points


def t_draws(covariance: Array, df: float, seed: int) -> Array:
    """The law of the normal multiplier bootstrap, drawn at a cost that is free of n."""
    scale = np.sqrt(covariance.diagonal())
    rng = generator(seed)
    draws = multiplier_draws(covariance / np.outer(scale, scale), DRAWS, rng)
    return draws if np.isinf(df) else draws / np.sqrt(rng.chisquare(df, (DRAWS, 1)) / df)


def multiplier_draws(covariance: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` normal multiplier draws of the error."""
    values, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T  # symmetric, so free of eigenvector signs
    return rng.standard_normal((count, len(values))) @ root


def joint_critical_value(draws: Array, alpha: float) -> float:
    return float(np.quantile(np.abs(draws).max(axis=1), 1 - alpha))


def romano_wolf(t: Array, draws: Array) -> Array:
    """Step-down p-values, which hold the chance of any false rejection at their level."""
    order = np.argsort(-np.abs(t), kind="stable")
    maxima = np.maximum.accumulate(np.abs(draws[:, order[::-1]]), axis=1)[:, ::-1]
    steps = (1 + (maxima >= np.abs(t[order])).sum(axis=0)) / (1 + len(draws))
    return np.maximum.accumulate(steps)[order.argsort()]
