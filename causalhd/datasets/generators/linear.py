"""Tidy linear designs, A to G: normal controls, confounding through one index s = x'beta."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit

from causalhd.datasets.generators import autoregressive, coin, frame


@dataclass(frozen=True)
class Linear:
    """Binary: d ~ logit(a s), y = d + b s + noise. Continuous: d = a s + noise, y = d / 2 + b s + noise."""

    n: int
    p: int
    binary: tuple[float, float]  # a, b
    continuous: tuple[float, float]
    decay: int = 0  # beta_j = j^-decay, on columns with correlation 0.5 between neighbours
    ones: int = 0  # or that many ones, on independent columns
    modifier: float = 0.0  # the binary effect is 1 + modifier * x2
    uneven_noise: bool = False  # variance (1 + x1^2) / 2

    def __call__(
        self,
        rng: np.random.Generator,
        n: int | None = None,
        p: int | None = None,
        treatment: Literal["binary", "continuous"] = "binary",
    ) -> pd.DataFrame:
        n, p = n or self.n, p or self.p
        j, correlation = np.arange(1.0, p + 1), 0.0 if self.ones else 0.5
        beta = (j <= self.ones) * 1.0 if self.ones else j**-self.decay
        x = autoregressive(rng, n, p, correlation)
        s, second = x @ beta, min(1, p - 1)
        noise = rng.standard_normal(n) * (np.sqrt((1 + x[:, 0] ** 2) / 2) if self.uneven_noise else 1)
        if treatment == "continuous":
            d = self.continuous[0] * s + rng.standard_normal(n)
            return frame({"y": d / 2 + self.continuous[1] * s + noise, "d": d}, x, {"coefficient": 0.5})
        a, b = self.binary
        d = coin(rng, expit(a * s))
        y = d * (1 + self.modifier * x[:, second]) + b * s + noise
        # By Stein's identity, E[x2 | d = 1] = 2 a Cov(x2, s) E[logistic density at a s].
        near = j <= 60  # later columns add nothing at double precision
        covariance = correlation ** np.abs(j[near, None] - j[near]) @ beta[near]
        nodes, masses = np.polynomial.hermite_e.hermegauss(60)
        chance = expit(a * np.sqrt(beta[near] @ covariance) * nodes)
        lift = float(self.modifier * 2 * a * covariance[second] * np.average(chance * (1 - chance), weights=masses))
        truth = {"ate": 1.0, "att": 1 + lift, "atc": 1 - lift, "overlap": 1.0, "coefficient": 1.0}
        return frame({"y": y, "d": d}, x, truth)


DESIGNS = {
    "A": Linear(400, 100, (0.6, 1.5), (0.8, 1.5), decay=2, modifier=0.5),
    "B": Linear(200, 300, (0.6, 1.5), (0.8, 1.5), decay=2, modifier=0.5),
    "C": Linear(500, 200, (0.25, 0.25), (0.15, 0.1), ones=10),
    "D": Linear(500, 200, (1, 0.25), (1, 0.2), decay=2, uneven_noise=True),
    "E": Linear(100, 200, (0.6, 0.6), (0.6, 0.6), decay=2),
    "F": Linear(1000, 200, (0.35, 0.5), (0.35, 0.5), decay=1),
    "G": Linear(500, 200, (0.35, 0.15), (0.35, 0.15), ones=5),
}
DESIGNS["linear"] = DESIGNS["A"]
