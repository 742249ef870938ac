"""Simulated data by name. The files in `generators` define the designs."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import pandas as pd

from causalhd.datasets import generators
from causalhd.errors import CausalError, nearest, require_count
from causalhd.parallel import generator


@cache
def _designs() -> dict[str, Callable[..., pd.DataFrame]]:
    files = pkgutil.iter_modules(generators.__path__, f"{generators.__name__}.")
    return {name: draw for file in files for name, draw in importlib.import_module(file.name).DESIGNS.items()}


def designs() -> list[str]:
    """The designs that `simulate` and `monte_carlo` know."""
    return sorted(_designs())


def find_design(design: str) -> Callable[..., pd.DataFrame]:
    if design not in _designs():
        raise CausalError(f"There is no design {design!r}.{nearest(design, designs())} datasets.designs() lists them.")
    return partial(simulate, design)


def simulate(design: str, n: int | None = None, p: int | None = None, seed: int = 0, **features: Any) -> pd.DataFrame:
    """One sample of `n` rows and `p` controls, by default of the design's own size.

    Its `attrs` hold the "formula", the "truth" for each estimand, and any "options" that `fit` needs.
    `features` are the design's own, such as `treatment="continuous"`.
    """
    find_design(design)
    require_count("seed", seed, 0)
    sizes = {name: size for name, size in (("n", n), ("p", p)) if size is not None}
    for name, size in sizes.items():
        require_count(name, size)
    return _designs()[design](generator(seed), **sizes, **features)
