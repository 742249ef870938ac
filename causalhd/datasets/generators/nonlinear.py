"""Designs in which nothing is linear. In the first nine, each sample has new functions of a few columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import expit

from causalhd.arrays import Array
from causalhd.datasets.generators import autoregressive, coin, frame

_SPARE = 10  # the functions are scaled, and the truth is computed, on this many times the rows
Piece = Callable[[np.random.Generator, Array], Array]


def _mixed(rng: np.random.Generator, n: int, kinds: Array) -> Array:
    """Correlated columns: dummies (kinds 0 to 4), normal (5), lognormal (6) and counts (7)."""
    x = np.sqrt(0.8) * autoregressive(rng, n, len(kinds), 0.3) + np.sqrt(0.2) * rng.standard_normal((n, 1))
    for column, kind in zip(x.T, kinds):
        if kind < 5:
            column[:] = column > (kind - 1) / 3
        elif kind == 6:
            column[:] = np.exp(0.6 * column)
        elif kind == 7:
            column[:] = (2 * column + 2).clip(0).round()
    return x


def _pick(rng: np.random.Generator, x: Array) -> Array:
    return x[:, rng.integers(x.shape[1])]


def _step(rng: np.random.Generator, x: Array) -> Array:
    column = _pick(rng, x)
    above = column > min(np.quantile(column[:1000], rng.uniform(0.2, 0.8)), column.max() - 1e-9)
    return 1.0 * (above if rng.random() < 0.5 else ~above)


def _simple(rng: np.random.Generator, x: Array) -> Array:
    kind, a, b = rng.integers(5), _pick(rng, x), _pick(rng, x)
    if kind < 2:
        return _step(rng, x) * (1 if kind else b)
    if kind == 2:
        return np.maximum(a - rng.uniform(-0.5, 0.5), 0)
    return a.clip(-3, 3) * (a if kind == 3 else b).clip(-3, 3)


def _wave(rng: np.random.Generator, x: Array) -> Array:
    kind, a, b = rng.integers(3), _pick(rng, x), _pick(rng, x)
    if kind == 0:
        return np.sin(rng.uniform(1, 2.5) * a + rng.uniform(0, 6))
    return np.abs(a - b) if kind == 1 else np.maximum(a, b)


def _tree(rng: np.random.Generator, x: Array, depth: int = 4) -> Array:
    """Each branch goes on with probability 0.6."""
    side = _step(rng, x)
    left, right = (
        _tree(rng, x, depth - 1) if depth > 1 and rng.random() < 0.6 else rng.standard_normal() for _ in "lr"
    )
    return side * left + (1 - side) * right


def _ridge(rng: np.random.Generator, x: Array) -> Array:
    index = x[:, rng.choice(x.shape[1], min(4, x.shape[1]), replace=False)] @ rng.standard_normal(min(4, x.shape[1]))
    return np.tanh(1.5 * _unit(index) + rng.uniform(-1, 1))


def _unit(values: Array) -> Array:
    return (values - values.mean()) / (values.std() or 1)


def _finish(
    rng: np.random.Generator, x: Array, chance: Array, untreated: Array, effect: Array, noise: Array | None
) -> pd.DataFrame:
    """The first rows are the sample. `noise` is None for a 0/1 outcome."""
    n = len(x)
    d = coin(rng, chance[:n])
    mean = untreated[:n] + d * effect[:n]
    targets = {"ate": None, "att": chance, "atc": 1 - chance}
    truth = {name: float(np.average(effect, weights=weights)) for name, weights in targets.items()}
    return frame({"y": coin(rng, mean) if noise is None else mean + noise, "d": d}, x, truth)


@dataclass(frozen=True)
class RandomFunctions:
    """The untreated outcome (sd 3, noise 1) sums some pieces; the logit (sd 1.3) shares five; the effect has sd 1."""

    piece: Piece
    pieces: int = 12
    used: int = 14
    twist: Literal["", "link", "gap", "binary", "tails"] = ""

    def __call__(self, rng: np.random.Generator, n: int = 5000, p: int = 80) -> pd.DataFrame:
        kinds = np.arange(p) % 8
        active = _mixed(rng, _SPARE * n, rng.choice([1, 3, 5, 5, 6, 7], min(self.used, p)))
        x = np.hstack([active[:n], _mixed(rng, n, kinds[active.shape[1] :])])[:, rng.permutation(p)]
        z = (active - active.mean(axis=0)) / active.std(axis=0)
        pieces = np.array([_unit(self.piece(rng, z)) for _ in range(self.pieces + 5)])
        sizes = rng.uniform(0.5, 1.5, len(pieces)) * rng.choice([-1, 1], len(pieces))
        outcome = _unit(sizes[:-5] @ pieces[:-5])
        index = 1.3 * _unit(sizes[:5] @ pieces[:5] + sizes[-2:] @ pieces[-2:]).clip(-3, 3) - 0.9
        effect, noise = 1 + _unit(sizes[-5:-2] @ pieces[-5:-2]), rng.standard_normal(n)
        if self.twist == "link":
            outcome = _unit(np.exp(0.5 * outcome.clip(-3, 3)))
        if self.twist == "gap":
            index -= 3 * _step(rng, z) * _step(rng, z)
        if self.twist == "tails":
            noise = rng.standard_t(4, n) / np.sqrt(2) * np.sqrt((1 + outcome[:n] ** 2) / 2)
        if self.twist == "binary":
            untreated = expit(1.5 * outcome)
            return _finish(rng, x, expit(index), untreated, expit(1.5 * outcome + 0.5 * effect) - untreated, None)
        return _finish(rng, x, expit(index), 3 * outcome, effect, noise)


def friedman(rng: np.random.Generator, n: int = 1000, p: int = 30) -> pd.DataFrame:
    """A sine of a product and a ratio, on uniform columns."""
    u = rng.random((100 * n, 5))
    wave, ratio = np.sin(np.pi * u[:, 0] * u[:, 1]), u[:, 2] / (0.5 + u[:, 3])
    x = np.hstack([u[:n], rng.random((n, max(p - 5, 0)))])
    untreated = 5 * wave + 8 * (u[:, 4] - 0.5) ** 2 + 2 * ratio
    return _finish(rng, x, expit(2 * wave + ratio - 1.8), untreated, u[:, 0] + u[:, 1], rng.standard_normal(n))


def earnings(rng: np.random.Generator, n: int = 1200, p: int = 40) -> pd.DataFrame:
    """A skewed outcome with multiplicative effects and noise."""
    u = autoregressive(rng, 100 * n, 5, 0.3)
    u[:, 3] = u[:, 3] > 0.5
    untreated = 2 * np.exp(0.4 * u[:, 0] + 0.3 * u[:, 1] - 0.15 * u[:, 1] ** 2 + 0.3 * u[:, 3] * u[:, 2])
    chance = expit(0.6 * u[:, 0] - 0.3 * u[:, 1] ** 2 + 0.5 * u[:, 3] + 0.4 * (u[:, 4] > 0) - 0.6)
    x = np.hstack([u[:n], autoregressive(rng, n, max(p - 5, 1))])
    return _finish(rng, x, chance, untreated, 0.25 * untreated, untreated[:n] * (rng.lognormal(-0.125, 0.5, n) - 1))


def bumps(rng: np.random.Generator, n: int = 3000, p: int = 50) -> pd.DataFrame:
    """Gaussian bumps in pairs of columns, at new places in each sample."""
    u = autoregressive(rng, 30 * n, 6, 0.3)
    hills = [
        _unit(np.exp(-((u[:, rng.choice(6, 2, replace=False)] - rng.uniform(-1, 1, 2)) ** 2).sum(axis=1)))
        for _ in range(5)
    ]
    x = np.hstack([u[:n], autoregressive(rng, n, max(p - 6, 1))])
    chance = expit(_unit(hills[0] + hills[1] - hills[2]) - 0.5)
    return _finish(
        rng, x, chance, 2 * _unit(hills[0] + hills[1] - hills[2] + hills[3]), 1 + 0.5 * hills[4], rng.standard_normal(n)
    )


def corners(
    rng: np.random.Generator,
    n: int = 1000,
    p: int = 20,
    feature: Literal["", "continuous", "arms", "instrument", "clusters", "weights", "rare"] = "",
) -> pd.DataFrame:
    """A step, a product and a bend confound, under one more feature of real data. Every true effect is 1."""
    x = autoregressive(rng, n, max(p, 5), 0.3)
    if feature == "weights":  # the sample over-represents high values of the effect's modifier
        x[:, 4] += 0.5
    hidden = _unit(1.5 * (x[:, 0] > 0.3) + 0.7 * x[:, 1] * x[:, 2] + np.abs(x[:, 3]))
    latent, noise = 0.8 * hidden.clip(-3, 3) + rng.logistic(size=n), rng.standard_normal(n)
    extra, formula, options, effect = {}, "y ~ d | .", {}, 1 + 0.5 * x[:, 4]
    if feature == "clusters":  # 30 of unequal size, which share shocks to both treatment and outcome
        sizes = rng.lognormal(0, 0.6, 30)
        extra["site"] = rng.choice(30, n, p=sizes / sizes.sum())
        latent, noise = (values + 0.6 * rng.standard_normal(30)[extra["site"]] for values in (latent, noise))
        options = {"cluster": "site"}
    d = 1 * (latent > (3 if feature == "rare" else 0))
    if feature == "weights":
        extra["w"], options = np.exp(-0.5 * x[:, 4]), {"weights": "w"}
    elif feature == "instrument":
        extra["z"], formula, effect = d, "y ~ d | . | z", 1
        d = d * (noise + rng.standard_normal(n) > -0.7)
    elif feature in ("continuous", "arms", "rare"):
        d, effect = {"continuous": latent, "arms": np.digitize(latent, [-0.7, 0.7]), "rare": d}[feature], 1
        formula = "y ~ C(d) | ." if feature == "arms" else formula
    truth = {"ate": 1, "late": 1, "coefficient": 1} | ({"att": 1} if feature == "rare" else {})
    return frame({"y": d * effect + 2 * hidden + noise, "d": d, **extra}, x, truth, formula, **options)


DESIGNS = {
    "corners": corners,
    "steps": RandomFunctions(_simple),
    "waves": RandomFunctions(_wave),
    "link": RandomFunctions(_simple, twist="link"),
    "gap": RandomFunctions(_simple, twist="gap"),
    "binary": RandomFunctions(_simple, twist="binary"),
    "tails": RandomFunctions(_simple, twist="tails"),
    "many": RandomFunctions(_simple, pieces=50, used=28),
    "rules": RandomFunctions(_tree, pieces=7),
    "tanh": RandomFunctions(_ridge, pieces=7),
    "friedman": friedman,
    "earnings": earnings,
    "bumps": bumps,
}
