"""Panels and cutoffs: one treated unit among donors, staggered adoption, and a discontinuity."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from causalhd.datasets.generators import autoregressive, coin, frame


def one_unit(
    rng: np.random.Generator,
    n: int = 60,
    p: int = 80,
    after: int = 20,
    factor_persistence: float = 0.6,
    noise_persistence: float = 0.3,
) -> pd.DataFrame:
    """`n` periods before treatment and `p` donors, driven by three AR(1) factors. The effect is 1."""
    length = n + after

    def series(count: int, persistence: float) -> np.ndarray:
        if persistence == 1:
            return rng.standard_normal((length, count)).cumsum(axis=0)
        return autoregressive(rng, count, length, persistence).T

    y = series(3, factor_persistence) @ rng.normal(0.5, 1, (3, p + 1)) + 0.5 * series(p + 1, noise_persistence)
    time, unit = np.indices(y.shape).reshape(2, -1)
    d = ((unit == 0) & (time >= n)) * 1
    roles = {"unit": unit, "time": time + 1, "y": (y + rng.standard_normal(p + 1)).ravel() + d, "d": d}
    return frame(roles, np.empty((y.size, 0)), {"att": 1.0}, "y ~ d", unit="unit", time="time")


def staggered(
    rng: np.random.Generator,
    n: int = 500,
    p: int = 5,
    confounding: float = 1.0,
    anticipation: int = 0,
    holes: float = 0.0,
    drift: float = 0.0,
    clusters: int = 0,
    treated_share: float = 0.6,
) -> pd.DataFrame:
    """`n` units in 5 periods, with cohorts 3, 4 and 5. The index x'beta, beta_j = 1/j^2, moves adoption and trend.

    The effect is 1 + e/2 at event time e, and 1/2 in the `anticipation` periods before. A share `holes` of
    the rows is lost, controls take steps of size `drift`, and `clusters` share cohort odds and shocks.
    """
    x = autoregressive(rng, n, p)
    beta, group = confounding / np.arange(1.0, p + 1) ** 2, np.arange(n) % (clusters or n)
    odds = 0.5 * x @ beta + (rng.standard_normal(clusters)[group] if clusters else 0)
    chance = softmax(np.column_stack([np.full(n, np.log(3 / treated_share - 3)), odds, odds, odds]), axis=1)
    start = np.array([np.inf, 3, 4, 5])[(rng.random((n, 1)) > chance.cumsum(axis=1)[:, :3]).sum(axis=1)]
    time = np.arange(1, 6)[:, None]
    controls = np.broadcast_to(x, (5, n, p)) + (drift * rng.standard_normal((5, n, p)).cumsum(axis=0) if drift else 0)
    index, since = controls @ beta, time - start
    y = 0.7 * (index.cumsum(axis=0) - index) + 0.3 * time + odds + rng.standard_normal(n) + rng.standard_normal((5, n))
    y += np.where(since >= 0, 1 + since / 2, 0.5 * (since >= -anticipation))
    if clusters:
        y += 0.5 * rng.standard_normal((5, clusters))[:, group]
    roles = {"unit": np.arange(n), "time": time, "y": y, "d": (since >= 0) * 1} | (
        {"cluster": group} if clusters else {}
    )
    kept = rng.random(5 * n) >= holes
    columns = {name: np.broadcast_to(values, (5, n)).ravel()[kept] for name, values in roles.items()}
    options: dict[str, Any] = {"unit": "unit", "time": "time", "anticipation": anticipation}
    options |= {"cluster": "cluster"} if clusters else {}
    # The cohorts are equally large, and their six treated cells have event times 0, 0, 0, 1, 1 and 2.
    return frame(columns, controls.reshape(5 * n, p)[kept], {"att": 4 / 3}, **options)


def discontinuity(
    rng: np.random.Generator, n: int = 1200, p: int = 50, first_stage: float = 1.0, clusters: int = 0, step: float = 0.0
) -> pd.DataFrame:
    """The chance of treatment jumps by `first_stage` at r = 0, and the effect is 1.

    Controls explain most of the noise. `clusters` share a level and a jump; `step` rounds r to a grid.
    """
    r = 2 * rng.beta(2, 2.4, n) - 1
    r = (np.floor(r / step) + 0.5) * step if step else r
    x, noise = autoregressive(rng, n, p), rng.standard_normal(n)
    d = coin(rng, first_stage * (r >= 0) + (1 - first_stage) * expit(2 * noise))
    y = d + r - np.where(r >= 0, 0.8, -0.6) * r**2 + 0.4 * r**3 + x @ (1 / np.arange(1.0, p + 1) ** 2) + 0.5 * noise
    roles, options = {"y": y, "d": d, "r": r}, {"running": "r"}
    if clusters:
        group, shocks = rng.integers(clusters, size=n), 0.4 * rng.standard_normal((2, clusters))
        roles |= {"y": y + shocks[0, group] + (r >= 0) * shocks[1, group], "cluster": group}
        options |= {"cluster": "cluster"}
    return frame(roles, x, {"late": 1.0}, **options)


DESIGNS = {"one_unit": one_unit, "staggered": staggered, "discontinuity": discontinuity}
