"""A small cohort whose treatment, events and censoring all depend on its controls."""

import numpy as np
import pandas as pd
from scipy.special import expit


def cohort(n=600, seed=0, informative=1.0):
    """`status` has a competing event, 2, which `event` counts as censoring. `month` is the time with many ties."""
    rng = np.random.default_rng(seed)
    x, z, site = rng.normal(size=n), rng.normal(size=n), rng.choice(list("abc"), n)
    d = 1 * (rng.random(n) < expit(0.6 * x))
    times = rng.exponential(size=(3, n)) / [0.2 * np.exp(informative * x), 0.25 * np.exp(0.8 * x - 0.5 * d), [0.1] * n]
    data = pd.DataFrame({"time": times.min(axis=0), "status": times.argmin(axis=0), "d": d, "x": x, "z": z})
    return data.assign(
        site=site,
        event=1 * (data.status == 1),
        month=np.floor(4 * data.time),
        w=rng.integers(1, 4, n),
        id=np.arange(n) // 10,
        y=d * (1 + x) + x + z + rng.normal(size=n),
    )
