"""Designs in which two indices of the controls carry everything, through links that are not linear."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit

from causalhd.arrays import Array
from causalhd.datasets.generators import autoregressive, coin, frame
from causalhd.errors import CausalError

_COVARIANCE = (1 / 16 + 1 / 8 + 1 / 4) / 2 / np.sqrt(5.5)  # of u and v


@dataclass(frozen=True)
class Index:
    """u = (x1 + x2 + x3) / sqrt(5.5) confounds and v = x5 - x6 does not. The ATE is 1.

    With `even`, u acts through its square alone, so that no linear model sees it.
    """

    even: bool

    def __call__(
        self,
        rng: np.random.Generator,
        n: int = 1000,
        p: int = 100,
        groups: int = 0,
        columns: Literal["normal", "mixed"] = "normal",
    ) -> pd.DataFrame:
        """`groups` clusters share parts of the controls, assignment, noise and effect.

        With "mixed" columns, every third from x4 is a dummy and every third from x8 is log-normal. The
        first of each, x4 and x8, confound as well.
        """
        least = 8 if columns == "mixed" else 6
        if p < least:
            raise CausalError(f"This design needs p of at least {least}, not {p}.")
        x, noise, gain, leaning = autoregressive(rng, n, p), rng.standard_normal(n), np.zeros(n), np.zeros(n)
        roles = {}
        if groups:
            roles["group"] = group = rng.integers(groups, size=n)
            x = 0.8 * x + 0.6 * autoregressive(rng, groups, p)[group]
            level, gain = rng.standard_normal((2, groups))[:, group]
            noise, leaning = 0.8 * noise + 0.6 * level, rng.uniform(-0.1, 0.1, groups)[group]
        u, v, extra = x[:, :3].sum(axis=1) / np.sqrt(5.5), x[:, 4] - x[:, 5], np.zeros(n)
        if columns == "mixed":
            x[:, 3::3] = x[:, 3::3] > 0.5
            x[:, 7::3] = np.exp(0.7 * x[:, 7::3])
            extra = 0.6 * x[:, 3] + 0.5 * x[:, 7] - 0.8
        d = coin(rng, self._propensity(u, extra) + leaning)
        # A mixed design's effect is constant, so that its ATT is known exactly too.
        modifier = 0.0 if self.even or columns == "mixed" else 0.5
        baseline = u**2 + v if self.even else u + 0.8 * u**2 + np.sin(v)
        y = baseline + extra + d * (1 + modifier * v + 0.3 * gain) + noise
        nodes, masses = np.polynomial.hermite_e.hermegauss(150)
        chance = self._propensity(nodes, 0.0)
        share, moment = np.average([chance, chance * nodes], axis=1, weights=masses)
        lift = modifier * _COVARIANCE * moment  # E[(effect - 1) d], as E[v | u] is linear in u
        truth = {"ate": 1.0, "att": float(1 + lift / share), "atc": float(1 - lift / (1 - share))}
        return frame({"y": y, "d": d} | roles, x, truth, **({"cluster": "group"} if groups else {}))

    def _propensity(self, u: Array, extra: Array | float) -> Array:
        return 0.15 + 0.7 * expit((u**2 - 1 if self.even else 0.8 * (u + u**2 - 1)) + extra)


DESIGNS = {"index": Index(even=False), "even": Index(even=True)}
