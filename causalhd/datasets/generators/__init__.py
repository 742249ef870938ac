"""Simulation designs. Each file has `DESIGNS`, from names to functions `(rng, n, p) -> DataFrame`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array


def autoregressive(rng: np.random.Generator, n: int, p: int, correlation: float = 0.5) -> Array:
    """Standard normal columns with correlation `correlation ** |j - k|`."""
    x = rng.standard_normal((p, n))
    for j in range(1, p):
        x[j] = correlation * x[j - 1] + np.sqrt(1 - correlation**2) * x[j]
    return x.T


def coin(rng: np.random.Generator, probability: Array) -> Array:
    return (rng.random(len(probability)) < probability).astype(np.int64)


def frame(
    roles: Mapping[str, Array], x: Array, truth: Mapping[str, Any], formula: str = "y ~ d | .", **options: Any
) -> pd.DataFrame:
    """The columns `roles`, then x1, x2, ..., with what `monte_carlo` needs in `attrs`."""
    controls = pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(x.shape[1])])
    data = pd.concat([pd.DataFrame(dict(roles)), controls], axis=1)
    data.attrs = {"formula": formula, "truth": dict(truth), "options": options}
    return data
