from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

import causalhd as chd
from causalhd.datasets.generators import coin, frame
from causalhd.datasets.generators.forests import DESIGNS, encouragement_effect


@dataclass(frozen=True)
class Surface:
    name: str
    p: int
    draw: Callable  # (n, p, seed) -> data
    effect: Callable  # of the matrix of controls
    with_grf: bool = False

    @property
    def key(self):
        return self.name, str(self.p)


def ten_trends(x):
    return 0.16 * x[:, :10].sum(axis=1)


def many_modifiers(n, p, seed):
    """A hard case for trees: each of ten controls moves the effect a little."""
    rng = np.random.default_rng(seed)
    x, d = rng.standard_normal((n, p)), coin(rng, np.full(n, 0.5))
    return frame({"y": x[:, 0] + d * ten_trends(x) + rng.standard_normal(n), "d": d}, x, {"ate": 0.0})


def named(design):
    return partial(chd.datasets.simulate, design)


SURFACES = [
    *(
        (name, named(f"forest_{name}"), DESIGNS[f"forest_{name}"].effect, name != "spike")
        for name in ("confounding", "heterogeneity", "spike", "both")
    ),
    ("linear", named("A"), lambda x: 1 + x[:, 1] / 2, True),
    ("instrument", named("forest_instrument"), encouragement_effect),
    ("ten modifiers", many_modifiers, ten_trends),
]
ROWS = [Surface(name, p, *rest) for name, *rest in SURFACES for p in (20, 200)]
