"""Designs in which the treatment is confounded by something unobserved, and instruments are not."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalhd.datasets.generators import autoregressive, frame, linear


def compliers(
    rng: np.random.Generator,
    n: int | None = None,
    p: int | None = None,
    base: str = "A",
    push: float = 3.0,
    one_sided: bool = False,
) -> pd.DataFrame:
    """The binary treatment of the tidy design `base` becomes an instrument z.

    It adds `push` to the log odds of take-up, whose noise also enters the outcome. The effect is 1.
    """
    source = replace(linear.DESIGNS[base], modifier=0.0)(rng, n, p)
    effect, source.attrs = source.attrs["truth"]["ate"], {}
    y, z, x = source["y"].to_numpy(), source["d"].to_numpy(), source.to_numpy()[:, 2:]
    eagerness = rng.logistic(size=len(z))
    d = (push * (z - 0.5) + 0.5 * x[:, 0] + eagerness > 0) * (z if one_sided else 1)
    truth: dict[str, Any] = dict.fromkeys(("late", "latt", "lqte", "coefficient"), 1.0)
    return frame({"y": y - effect * z + d + 0.4 * eagerness, "d": d, "z": z}, x, truth, "y ~ d | . | z")


def many_instruments(
    rng: np.random.Generator, n: int = 500, p: int = 100, instruments: int = 50, concentration: float = 180.0
) -> pd.DataFrame:
    """First-stage slopes decay as 0.7^j, and explain `concentration` / n of the noise's variance. The effect is 1."""
    x, fresh = autoregressive(rng, n, p), autoregressive(rng, n, instruments)
    z = fresh + 0.5 * x[:, np.arange(instruments) % p]
    j = np.arange(instruments)
    slopes = 0.7**j * np.sqrt(concentration / n / (0.7**j @ 0.5 ** np.abs(j[:, None] - j) @ 0.7**j))
    confounding, shared = x @ np.arange(1.0, p + 1) ** -2, rng.standard_normal(n)
    d = z @ slopes + confounding + shared
    y = d + confounding + 0.6 * shared + 0.8 * rng.standard_normal(n)
    named = {f"z{k + 1}": column for k, column in enumerate(z.T)}
    return frame({"y": y, "d": d, **named}, x, {"coefficient": 1.0}, f"y ~ d | . | {' + '.join(named)}")


DESIGNS = {"compliers": compliers, "many_instruments": many_instruments}
