"""Designs with several arms, or with rows in groups."""

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from causalhd.arrays import Array
from causalhd.datasets.generators import autoregressive, coin, frame


def _confounding(x: Array, ones: int) -> Array:
    """Slopes 1 / j^2, or a quarter on each of the first `ones` columns: moderate confounders, which a lasso misses."""
    j = np.arange(1.0, x.shape[1] + 1)
    return x @ ((j <= ones) / 4 if ones else j**-2)


def three_arms(rng: np.random.Generator, n: int = 600, p: int = 100, ones: int = 0) -> pd.DataFrame:
    """Arms 1 and 2 raise the outcome by 1 and 2, and are confounded in opposite directions."""
    x = autoregressive(rng, n, p, 0.0 if ones else 0.5)
    s = _confounding(x, ones)
    chance = softmax(np.outer(s, [0, 0.8, -0.5]), axis=1)
    d = (rng.random(n)[:, None] > chance.cumsum(axis=1)[:, :2]).sum(axis=1)
    y = d + s + rng.standard_normal(n) * (0.8 + 0.2 * d)
    return frame({"y": y, "d": d}, x, {"ate": [1.0, 2.0], "att": [1.0, 2.0]}, "y ~ C(d) | .")


def villages(rng: np.random.Generator, n: int = 800, p: int = 50, groups: int = 40) -> pd.DataFrame:
    """Clusters of unequal size share parts of the controls, propensity, noise and effect, which averages 1."""
    village = rng.choice(groups, n, p=np.linspace(1, 3, groups) / (2 * groups))
    x = 0.8 * autoregressive(rng, n, p) + 0.6 * autoregressive(rng, groups, p)[village]
    s, (leaning, level, gain) = _confounding(x, 0), rng.standard_normal((3, groups))[:, village]
    d = coin(rng, expit(0.6 * s + leaning))
    y = d * (1 + 0.3 * gain) + s + 0.6 * level + rng.standard_normal(n)
    truth = dict.fromkeys(("ate", "att", "coefficient"), 1.0)
    return frame({"y": y, "d": d, "village": village}, x, truth, cluster="village")


def firms(rng: np.random.Generator, n: int = 600, p: int = 100, periods: int = 3) -> pd.DataFrame:
    """Firm and year effects confound a continuous treatment, whose coefficient is 0.5."""
    firm, year = np.divmod(np.arange(n), periods)
    level = rng.standard_normal(firm[-1] + 1)[firm] + rng.standard_normal(periods)[year]
    x = autoregressive(rng, n, p) + 0.5 * level[:, None]
    s = _confounding(x, 0)
    d = 0.8 * s + level + rng.standard_normal(n)
    y = d / 2 + s + 2 * level + rng.standard_normal(n)
    return frame({"y": y, "d": d, "firm": firm, "year": year}, x, {"coefficient": 0.5}, absorb="firm + year")


DESIGNS = {"three_arms": three_arms, "villages": villages, "firms": firms}
