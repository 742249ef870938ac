"""Designs with thousands of rare controls: codes with power-law frequencies, and a factor with many levels."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from causalhd.arrays import Array
from causalhd.datasets.generators import autoregressive, coin, frame

Effects = Literal["few", "decaying", "dense", "sickness"]


def code_matrix(rng: np.random.Generator, n: int, p: int, per_row: int) -> Any:
    """Each row draws about `per_row` codes, a frail one more; the chance of the j-th is proportional to 1 / (j + 5)."""
    counts, chances = rng.poisson(per_row * rng.gamma(4, 1 / 4, n)), np.cumsum(1 / (np.arange(p) + 5.0))
    drawn = chances.searchsorted(rng.uniform(0, chances[-1], counts.sum())).astype(np.int32)
    matrix = sparse.csr_array((np.ones(len(drawn)), drawn, np.append(0, counts.cumsum()).astype(np.int32)), (n, p))
    matrix.sum_duplicates()
    matrix.data[:] = 1
    return matrix


def _slopes(rng: np.random.Generator, p: int, effects: Effects) -> Array:
    if effects == "few":  # among the commonest tenth
        return np.bincount(rng.choice(max(p // 10, 20), 20, replace=False), rng.uniform(0.5, 1, 20), p)
    if effects == "decaying":
        return rng.permutation(np.arange(1.0, p + 1) ** -0.75)
    return rng.standard_normal(p) if effects == "dense" else np.ones(p)


def claim_arrays(
    rng: np.random.Generator,
    n: int = 5000,
    p: int = 1000,
    per_row: int = 20,
    effects: Effects = "few",
    treated: float = 0.35,
    spread: float = 0.5,
    binary: bool = False,
) -> dict[str, Any]:
    """y, d, age and a matrix of codes. One score in the codes raises both the outcome and the odds of treatment.

    It rests on a "few" codes, on all with "decaying" or "dense" slopes, or on their number ("sickness"). The effect
    has mean 1, and `spread` is its slope in age. With `binary` the outcome is 0 or 1, and the effect is 0.
    """
    codes, age = code_matrix(rng, n, p, per_row), rng.standard_normal(n)
    score = codes @ _slopes(rng, p, effects)
    score = 0.7 * (score - score.mean()) / score.std()
    d = coin(rng, expit(np.log(treated / (1 - treated)) + score.clip(-2.5, 2.5) + 0.3 * age))
    y = d * (1 + spread * age) + score + age + rng.standard_normal(n)
    y = coin(rng, expit(score + age / 2 - 1)) if binary else y
    return {"y": y, "d": d, "age": age, "codes": codes}


def claims(rng: np.random.Generator, n: int = 5000, p: int = 1000, **features: Any) -> pd.DataFrame:
    """The same as a frame, whose codes are sparse columns."""
    arrays = claim_arrays(rng, n, p, **features)
    codes = arrays.pop("codes").astype(np.int8).tocsc()
    columns = {f"x{j + 1}": pd.arrays.SparseArray.from_spmatrix(codes[:, [j]]) for j in range(p)}
    data = pd.DataFrame(arrays | columns)
    truth = {"ate": 0.0 if features.get("binary") else 1.0}
    data.attrs = {"formula": "y ~ d | .", "truth": truth, "options": {}}
    return data


def places(
    rng: np.random.Generator, n: int = 6000, p: int = 5, levels: int | None = None, treated: float = 0.4
) -> pd.DataFrame:
    """Places of unequal size, 20 rows on average, confound. The effect varies between them about a mean of 1."""
    levels = levels or max(n // 20, 1)
    sizes = rng.lognormal(0, 0.7, levels)
    place = rng.choice(levels, n, p=sizes / sizes.sum())
    wealth, own, gain = rng.standard_normal((3, levels))[:, place]
    x = autoregressive(rng, n, p) + wealth[:, None] / 2
    d = coin(rng, expit(np.log(treated / (1 - treated)) + 0.6 * wealth + 0.4 * x[:, 0]))
    y = d * (1 + (gain - gain.mean()) / 4) + wealth + own + x[:, 0] + rng.standard_normal(n)
    return frame({"y": y, "d": d, "place": pd.Categorical(place)}, x, {"ate": 1.0})


DESIGNS = {"claims": claims, "places": places}
