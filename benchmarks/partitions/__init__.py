"""Fits of Dask frames: agreement with the fit in memory, coverage, and a frame beyond the workers' memory."""

from dataclasses import dataclass, field

import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy.special import expit

FORMULA, EFFECT = "y ~ d | .", 1.0


def partition(number, design, rows, controls, seed):
    """Uniform controls with variance 1. The effect is 1 in every row, or on average."""
    rng = np.random.default_rng([seed, number])
    x = rng.uniform(-np.sqrt(3), np.sqrt(3), (controls, rows))
    fading = 1 / np.arange(1, controls + 1)
    index, mean, effect = 0.5 * fading @ x, fading @ x, EFFECT + 0.5 * x[0]
    if design == "nonlinear":
        step, product, wave = x[0] > 0.4, x[1] * x[2], np.sin(2 * x[3])
        index += 0.6 * step + 0.4 * product + 0.4 * wave - 0.3
        mean += step + 0.7 * product + wave + 0.5 * np.abs(x[4])
    columns = {}
    if design == "clustered":  # every cluster spans all the partitions
        columns["firm"] = firm = rng.integers(30, size=rows)
        shocks = np.random.default_rng([seed, 2**32]).normal(size=(2, 30))
        index, mean = index + 0.3 * shocks[0, firm], mean + 0.5 * shocks[1, firm]
    d = rng.random(rows) < expit(index - 4.5 * (design == "rare arm"))
    y = mean + d * effect + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "d": d * 1} | columns | {f"x{j}": own for j, own in enumerate(x, 1)})


@dataclass(frozen=True)
class Job:
    design: str
    method: str
    size: tuple[int, int]
    options: dict = field(default_factory=dict)

    @property
    def key(self):
        return self.design, f"`{self.method}`", "{:,} x {:,}".format(*self.size)

    def frame(self, rows_each=100_000, seed=0):
        """Each partition is generated anew whenever a pass needs it."""
        like = partition(0, self.design, 0, self.size[1], seed)
        arguments = [self.design, rows_each, self.size[1], seed]
        return dd.from_map(_generated, range(self.size[0] // rows_each), args=arguments, meta=like)


def _generated(number, *arguments):
    return partition(number, *arguments)
