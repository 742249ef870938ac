"""Randomly drawn linear designs with what real data have: blocks, dummies, skew, mixed signs, heavy tails."""

from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

from causalhd.arrays import Array
from causalhd.datasets.generators import autoregressive, coin, frame
from causalhd.parallel import generator

_POPULATION = 200_000  # rows from which scales and true effects are computed


class Population:
    """One design, drawn from its `number`. Samples from it differ only by their own random stream."""

    def __init__(self, number: int, n: int | None, p: int | None) -> None:
        rng = generator(number, 1)
        while True:
            self.n = round(np.exp(rng.uniform(np.log(150), np.log(1500))))
            self.p = round(self.n * np.exp(rng.uniform(np.log(0.1), np.log(2))))
            if self.n * self.p <= 400_000:
                break
        self.n, self.p = n or self.n, p or self.p
        p = self.p
        self.structure, self.r = rng.choice(["ar", "blocks", "factors"]), rng.uniform(0.2, 0.8)
        self.block = rng.choice([5, 10, 20])
        self.loadings = rng.standard_normal((rng.integers(2, 7), p))
        self.loadings /= np.linalg.norm(self.loadings, axis=0)
        self.dummy = rng.random(p) < rng.uniform(0, 0.4)
        self.skewed = ~self.dummy & (rng.random(p) < rng.uniform(0, 0.3))
        self.cut = ndtri(rng.uniform(0.1, 0.5, p))

        j = np.arange(1.0, p + 1)
        sizes = j ** -rng.uniform(1, 2) if rng.random() < 0.5 else rng.uniform(0.6, 0.9) ** j
        sizes = sizes if rng.random() < 0.5 else rng.permutation(sizes)
        beta = sizes * np.where(rng.random(p) < rng.choice([0, 0.25, 0.5]), -1, 1)
        gamma = (
            beta * np.exp(0.3 * rng.standard_normal(p)) * np.where(rng.random(p) < rng.choice([0, 0.15, 0.4]), -1, 1)
        )
        slopes = np.column_stack([beta, gamma, sizes * rng.choice([-1, 1], p)])
        self.outcome_r2, self.treatment_r2 = rng.uniform(0.2, 0.8), rng.uniform(0.2, 0.7)
        self.share, self.confounding = rng.uniform(0.2, 0.6), rng.uniform(0.5, 1.5)
        self.effect, self.heterogeneity = rng.uniform(-1, 1), rng.choice([0, 0.5])
        self.tails, self.unevenness = rng.choice(["normal", "t5", "exponential"]), rng.choice([0, 0.5, 1])
        self.treated_noise, self.largest = rng.uniform(0.7, 1.4), sizes.argmax()

        indices = np.vstack([self.controls(rng, _POPULATION // 100) @ slopes for _ in range(100)])
        self.slopes = slopes / indices.std(axis=0)
        self.indices = (indices - indices.mean(axis=0)) / indices.std(axis=0)

    def controls(self, rng: np.random.Generator, n: int) -> Array:
        if self.structure == "ar":
            x = autoregressive(rng, n, self.p, self.r)
        else:
            group = np.arange(self.p) // self.block
            if self.structure == "blocks":
                common = rng.standard_normal((n, group[-1] + 1))[:, group]
            else:
                common = rng.standard_normal((n, len(self.loadings))) @ self.loadings
            x = np.sqrt(self.r) * common + np.sqrt(1 - self.r) * rng.standard_normal((n, self.p))
        above = ndtr(-self.cut[self.dummy])
        x[:, self.dummy] = ((x[:, self.dummy] > self.cut[self.dummy]) - above) / np.sqrt(above * (1 - above))
        x[:, self.skewed] = (np.exp(0.6 * x[:, self.skewed] - 0.18) - 1) / np.sqrt(np.exp(0.36) - 1)
        return x

    def noise(self, rng: np.random.Generator, x: Array) -> Array:
        n = len(x)
        if self.tails == "t5":
            unit = rng.standard_t(5, n) / np.sqrt(5 / 3)
        else:
            unit = rng.standard_normal(n) if self.tails == "normal" else rng.exponential(size=n) - 1
        return unit * np.sqrt((1 + self.unevenness * x[:, self.largest] ** 2) / (1 + self.unevenness))


_population = lru_cache(maxsize=8)(Population)


def untidy(
    rng: np.random.Generator,
    n: int | None = None,
    p: int | None = None,
    number: int = 0,
    treatment: Literal["binary", "continuous"] = "binary",
    constant_effect: bool = False,
) -> pd.DataFrame:
    """A sample from the design `number`."""
    world = _population(number, n, p)
    x = world.controls(rng, world.n)
    outcome, assignment, modifier = (x @ world.slopes).T
    baseline, noise = outcome * np.sqrt(world.outcome_r2 / (1 - world.outcome_r2)), world.noise(rng, x)
    if treatment == "continuous":
        d = assignment * np.sqrt(world.treatment_r2 / (1 - world.treatment_r2)) + rng.standard_normal(world.n)
        return frame({"y": world.effect * d + baseline + noise, "d": d}, x, {"coefficient": world.effect})

    heterogeneity = 0.0 if constant_effect else world.heterogeneity
    d = coin(rng, expit(logit(world.share) + world.confounding * assignment))
    y = d * (world.effect + heterogeneity * modifier) + baseline + noise * np.where(d, world.treated_noise, 1)
    chance = expit(logit(world.share) + world.confounding * world.indices[:, 1])
    targets = {"ate": None, "att": chance, "atc": 1 - chance, "overlap": chance * (1 - chance)}
    truth = {k: world.effect + heterogeneity * np.average(world.indices[:, 2], weights=w) for k, w in targets.items()}
    return frame({"y": y, "d": d}, x, truth | ({} if heterogeneity else {"coefficient": world.effect}))


DESIGNS = {"untidy": untidy}
