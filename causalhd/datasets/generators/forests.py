"""The designs of Wager and Athey (2018) and Athey, Tibshirani and Wager (2019), whose effects vary."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from causalhd.arrays import Array
from causalhd.datasets.generators import coin, frame
from causalhd.errors import require_count


def _step(u: Array) -> Array:
    return 1 + expit(20 * (u - 1 / 3))


def _spike(u: Array) -> Array:
    return 2 * expit(12 * (u - 1 / 2))


@dataclass(frozen=True)
class Uniform:
    """Uniform controls, y = b(x) + (d - 1/2) effect(x) + noise, and effect(x) = factor(x1) factor(x2)."""

    factor: Callable[[Array], Array]
    confounded: bool

    def effect(self, x: Array) -> Array:
        return self.factor(x[:, 0]) * self.factor(x[:, 1])

    def propensity(self, x1: Array) -> Array:
        return (1 + 20 * x1 * (1 - x1) ** 3) / 4 if self.confounded else np.full(len(x1), 0.5)

    def __call__(self, rng: np.random.Generator, n: int = 2000, p: int = 20) -> pd.DataFrame:
        require_count("p", p, 2)
        x = rng.random((p, n)).T
        d = coin(rng, self.propensity(x[:, 0]))
        y = self.confounded * (2 * x[:, 0] - 1) + (d - 0.5) * self.effect(x) + rng.standard_normal(n)
        grid = (np.arange(4000) + 0.5) / 4000
        e, factor = self.propensity(grid), self.factor(grid)
        targets = {"ate": None, "att": e, "atc": 1 - e, "overlap": e * (1 - e)}
        truth = {name: float(np.average(factor, weights=mass) * factor.mean()) for name, mass in targets.items()}
        return frame({"y": y, "d": d}, x, truth)


def encouragement_effect(x: Array) -> Array:
    return np.maximum(x[:, :2], 0).sum(axis=1)


def encouragement(rng: np.random.Generator, n: int = 2000, p: int = 20) -> pd.DataFrame:
    """A random instrument that those with a high outcome are likelier to follow."""
    require_count("p", p, 4)
    x, noise, z = rng.standard_normal((p, n)).T, rng.standard_normal(n), coin(rng, np.full(n, 2 / 3))
    d = z * coin(rng, expit(noise))
    y = 3 * encouragement_effect(x[:, 2:]) + (d - 0.5) * encouragement_effect(x) + noise
    return frame({"y": y, "d": d, "z": z}, x, {"late": float(np.sqrt(2 / np.pi))}, "y ~ d | . | z")


DESIGNS = {
    "forest_confounding": Uniform(np.zeros_like, confounded=True),
    "forest_heterogeneity": Uniform(_step, confounded=False),
    "forest_spike": Uniform(_spike, confounded=False),
    "forest_both": Uniform(_step, confounded=True),
    "forest_instrument": encouragement,
}
