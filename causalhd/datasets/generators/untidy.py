"""Randomly drawn linear designs with what real data have: blocks, dummies, skew, mixed signs, heavy tails."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri, softmax

from causalhd.arrays import Array
from causalhd.datasets.generators import autoregressive, frame
from causalhd.errors import CausalError
from causalhd.parallel import generator

_POPULATION = 200_000  # rows from which scales and true effects are computed
_WITHIN = 0.2  # the share of the controls' and the noise's variance that a cluster has in common
_PUSH = 3.0  # of an instrument, on the log odds of take-up
_LOG_ODDS = {"binary": -0.5, "rare": -2.6}  # of an event, at the mean of the controls


class Controls:
    """Correlated columns with unit variance, some of them dummies and some skewed."""

    def __init__(self, rng: np.random.Generator, p: int) -> None:
        self.p, self.structure, self.r = p, rng.choice(["ar", "blocks", "factors"]), rng.uniform(0.2, 0.8)
        self.block = rng.choice([5, 10, 20])
        self.loadings = rng.standard_normal((rng.integers(2, 7), p))
        self.loadings /= np.linalg.norm(self.loadings, axis=0)
        self.dummy = rng.random(p) < rng.uniform(0, 0.4)
        self.skewed = ~self.dummy & (rng.random(p) < rng.uniform(0, 0.3))
        self.cut = ndtri(rng.uniform(0.1, 0.5, p))

    def _normal(self, rng: np.random.Generator, n: int) -> Array:
        if self.structure == "ar":
            return autoregressive(rng, n, self.p, self.r)
        if self.structure == "blocks":
            group = np.arange(self.p) // self.block
            common = rng.standard_normal((n, group[-1] + 1))[:, group]
        else:
            common = rng.standard_normal((n, len(self.loadings))) @ self.loadings
        return np.sqrt(self.r) * common + np.sqrt(1 - self.r) * rng.standard_normal((n, self.p))

    def draw(self, rng: np.random.Generator, n: int, cluster: Array | None = None) -> Array:
        x = self._normal(rng, n)
        if cluster is not None:
            x = _mixed(x, self._normal(rng, cluster.max() + 1)[cluster], _WITHIN)
        above = ndtr(-self.cut[self.dummy])
        x[:, self.dummy] = ((x[:, self.dummy] > self.cut[self.dummy]) - above) / np.sqrt(above * (1 - above))
        x[:, self.skewed] = (np.exp(0.6 * x[:, self.skewed] - 0.18) - 1) / np.sqrt(np.exp(0.36) - 1)
        return x


def _mixed(own: Array, common: Array, share: float) -> Array:
    return np.sqrt(1 - share) * own + np.sqrt(share) * common


class World:
    """The controls, slopes and noise of one design, drawn from its `number`."""

    def __init__(self, number: int, n: int | None, p: int | None) -> None:
        rng = generator(number, 1)
        while True:
            rows = round(np.exp(rng.uniform(np.log(150), np.log(1500))))
            columns = round(rows * np.exp(rng.uniform(np.log(0.1), np.log(2))))
            if rows * columns <= 400_000:
                break
        self.n, p = n or rows, p or columns
        self.controls, j = Controls(rng, p), np.arange(1.0, p + 1)
        sizes = j ** -rng.uniform(1, 2) if rng.random() < 0.5 else rng.uniform(0.6, 0.9) ** j
        sizes = sizes if rng.random() < 0.5 else rng.permutation(sizes)
        beta = sizes * np.where(rng.random(p) < rng.choice([0, 0.25, 0.5]), -1, 1)
        gamma = beta * np.exp(0.3 * rng.standard_normal(p))
        gamma *= np.where(rng.random(p) < rng.choice([0, 0.15, 0.4]), -1, 1)
        slopes = np.column_stack([beta, gamma, sizes * rng.choice([-1, 1], p), sizes == sizes.max()])
        self.outcome_r2, self.treatment_r2 = rng.uniform(0.2, 0.8), rng.uniform(0.2, 0.7)
        self.share, self.confounding = rng.uniform(0.2, 0.6), rng.uniform(0.5, 1.5)
        self.effect, self.heterogeneity = rng.uniform(-1, 1), rng.choice([0, 0.5])
        self.tails, self.unevenness = rng.choice(["normal", "t5", "exponential"]), rng.choice([0, 0.5, 1])
        self.treated_noise = rng.uniform(0.7, 1.4)
        indices = np.vstack([self.controls.draw(rng, _POPULATION // 100) @ slopes for _ in range(100)])
        self.slopes = slopes / indices.std(axis=0)
        # Of the outcome, the assignment and the effect, then the column on which the noise's variance depends.
        self.indices = (indices - indices.mean(axis=0)) / indices.std(axis=0)

    def unit_noise(self, rng: np.random.Generator, n: int) -> Array:
        if self.tails == "t5":
            return rng.standard_t(5, n) / np.sqrt(5 / 3)
        return rng.standard_normal(n) if self.tails == "normal" else rng.exponential(size=n) - 1


@dataclass(frozen=True)
class Rows:
    """What would happen to each row. A continuous treatment has one column of `outcomes`, at zero."""

    assigned: Array
    taken: Array
    outcomes: Array  # in each arm
    expected: Array  # the same, with the noise averaged out
    chance: Array  # of being assigned to each arm
    complier: Array
    sampled: Array  # the chance of entering a weighted sample


@dataclass(frozen=True)
class Untidy:
    """A world crossed with features; `untidy` explains them."""

    world: World
    treatment: str
    outcome: str
    instrument: bool
    constant_effect: bool
    share: float
    confounding: float
    together: float | None

    def rows(self, rng: np.random.Generator, indices: Array, cluster: Array) -> Rows:
        world, n = self.world, len(indices)
        level, leaning, modifier, spread = indices.T
        common = rng.standard_normal((3, cluster.max() + 1))[:, cluster]
        within = 0.0 if self.together is None else _WITHIN
        luck = _mixed(rng.standard_normal(n), common[0], self.together or 0.0)
        baseline, eagerness = level * np.sqrt(world.outcome_r2 / (1 - world.outcome_r2)), rng.logistic(size=n)
        if self.treatment == "continuous":
            chance, effects = np.ones((n, 1)), np.zeros((n, 1))
            assigned = leaning * np.sqrt(world.treatment_r2 / (1 - world.treatment_r2)) + luck
            taken = assigned / 2 + level / 2 + eagerness / 2 if self.instrument else assigned
            complier = np.ones(n)
        else:
            arms = np.arange(3 if self.treatment == "arms" else 2)
            odds = logit(self.share) * (arms > 0) + np.outer(self.confounding * leaning, [0, 1, -0.5][: len(arms)])
            chance = softmax(odds, axis=1)
            assigned = (ndtr(luck)[:, None] > chance.cumsum(axis=1)[:, :-1]).sum(axis=1)
            varying = world.heterogeneity * modifier + (0.3 * common[1] if within else 0)
            effects = np.outer(world.effect + varying * (not self.constant_effect), arms)
            low, high = (level / 2 + eagerness + push > 0 for push in (-_PUSH / 2, _PUSH / 2))
            taken = np.where(assigned, high, low) * 1 if self.instrument else assigned
            complier = (high & ~low) * 1.0 if self.instrument else np.ones(n)
        expected = (baseline + 0.4 * eagerness * self.instrument)[:, None] + effects
        if self.outcome != "continuous":
            noise = _mixed(rng.standard_normal(n), common[2], within)
            expected = expit(expected + _LOG_ODDS[self.outcome])
            outcomes = (ndtr(-noise)[:, None] < expected) * 1.0
        else:
            noise = _mixed(world.unit_noise(rng, n), common[2], within)
            sd = np.sqrt((1 + world.unevenness * spread**2) / (1 + world.unevenness))
            outcomes = expected + np.outer(noise * sd, np.where(np.arange(effects.shape[1]), world.treated_noise, 1))
        sampled = 0.1 + 0.9 * expit(modifier + 0.3 * noise + rng.standard_normal(n) - 0.5)
        return Rows(assigned, taken, outcomes, expected, chance, complier, sampled)

    @cached_property
    def truth(self) -> dict[str, Any]:
        """Of the first contrast, and at the median."""
        if self.treatment == "continuous":
            return dict.fromkeys(("coefficient", "ate", "overlap"), self.world.effect)
        rows = self.rows(generator(0, 2), self.world.indices, np.arange(_POPULATION))
        effect, chance = rows.expected[:, 1] - rows.expected[:, 0], rows.chance
        if self.instrument:
            targets = {"late": rows.complier, "latt": rows.complier * chance[:, 1]}
        else:
            targets = {"ate": None, "att": chance[:, 1], "atc": chance[:, 0], "overlap": chance[:, :2].prod(axis=1)}
        truth = {name: float(np.average(effect, weights=mass)) for name, mass in targets.items()}
        medians = np.median(rows.outcomes[rows.complier > 0], axis=0)
        truth["lqte" if self.instrument else "qte"] = float(medians[1] - medians[0])
        return truth | ({"coefficient": float(effect[0])} if np.ptp(effect) < 1e-9 else {})


_world, _crossed = lru_cache(maxsize=4)(World), lru_cache(maxsize=4)(Untidy)


def untidy(
    rng: np.random.Generator,
    n: int | None = None,
    p: int | None = None,
    number: int = 0,
    treatment: Literal["binary", "continuous", "arms"] = "binary",
    outcome: Literal["continuous", "binary", "rare"] = "continuous",
    instrument: bool = False,
    constant_effect: bool = False,
    share: float | None = None,
    confounding: float | None = None,
    clusters: int = 0,
    together: float = 0.3,
    weights: bool = False,
) -> pd.DataFrame:
    """A sample from the design `number`, crossed with some features.

    Args:
        rng: The sample's random stream.
        n: Rows; by default drawn with the design, from 150 to 1,500.
        p: Controls; likewise, from a tenth of the rows to twice as many.
        number: Fixes the controls, slopes and noise.
        treatment: Two arms, a number, or three arms.
        outcome: A binary one follows a logit; a rare one too, with about a tenth of the rows as events.
        instrument: What is assigned only shifts the treatment, which shares noise with the outcome.
        constant_effect: Otherwise it varies with the controls in half the designs, and between clusters.
        share: The chance of treatment at the mean of the controls; by default from 0.2 to 0.6.
        confounding: The standard deviation of its log odds; by default from 0.5 to 1.5.
        clusters: So many, whose sizes differ tenfold. They share parts of the controls, noise and effect.
        together: The share of the luck in assignment that a cluster has in common.
        weights: Rows are sampled with chances from 0.1 to 1, which depend on their effect and their noise.
    """
    if treatment == "continuous" and outcome != "continuous":
        raise CausalError("A continuous treatment has no constant effect on a binary outcome. Change one of them.")
    world = _world(number, n, p)
    strength = world.confounding if confounding is None else confounding
    shared = together if clusters else None
    design = _crossed(world, treatment, outcome, instrument, constant_effect, share or world.share, strength, shared)
    drawn = world.n * (3 if weights else 1)
    sizes = np.geomspace(1, 10, max(clusters, 1))
    cluster = rng.choice(clusters, drawn, p=sizes / sizes.sum()) if clusters else np.arange(drawn)
    x = world.controls.draw(rng, drawn, cluster if clusters else None)
    rows = design.rows(rng, x @ world.slopes, cluster)
    if treatment == "continuous":
        y = rows.outcomes[:, 0] + world.effect * rows.taken
    else:
        y = rows.outcomes[np.arange(drawn), rows.taken]
    roles = {"y": y, "d": rows.taken} | ({"z": rows.assigned} if instrument else {})
    options = ({"cluster": cluster} if clusters else {}) | ({"weights": 1 / rows.sampled} if weights else {})
    kept = np.flatnonzero(rng.random(drawn) < rows.sampled)[: world.n] if weights else slice(None)
    formula = f"y ~ {'C(d)' if treatment == 'arms' else 'd'} | ." + (" | z" if instrument else "")
    columns = {name: values[kept] for name, values in (roles | options).items()}
    return frame(columns, x[kept], design.truth, formula, **{name: name for name in options})


DESIGNS = {"untidy": untidy}
