"""Methods judged on simulated samples with a known effect."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from causalhd.datasets.simulation import find_design
from causalhd.parallel import workers
from causalhd.studies.judging import Draw, judge, labelled_calls
from causalhd.studies.labels import Methods


def monte_carlo(
    design: str | Callable[..., pd.DataFrame],
    methods: Methods,
    *,
    n: int | None = None,
    p: int | None = None,
    replications: int = 200,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **shared: Any,
) -> pd.DataFrame:
    """Bias, RMSE, coverage and length of 95% intervals, and the share of refusals, by method.

    Args:
        design: A name from `datasets.designs()`, or a function `(n, p, seed)` that returns a frame whose
            `attrs` hold "formula", "truth" (a number, or one for each estimand) and any "options" for `fit`.
        methods: Names, or a dict from labels to arguments of `fit`, as in
            `{"paper": {"method": "lasso_aipw", "published": True}}`.
        n: Rows; by default the design's own.
        p: Controls; likewise.
        replications: Samples to draw. Every method sees the same ones.
        seed: Of the samples.
        n_jobs: Workers.
        progress: As in `fit`.
        **shared: Arguments of `fit` for every method.

    Returns:
        A row for each method, about its headline effect. All but `refusals` are over the samples answered.
    """
    calls = labelled_calls(methods, shared)
    sizes = {name: size for name, size in (("n", n), ("p", p)) if size is not None}
    simulate = partial(design if callable(design) else find_design(design), **sizes)
    with workers(n_jobs, progress):
        return judge(partial(_draw, simulate), calls, replications, seed)


def _draw(simulate: Callable[..., pd.DataFrame], seed: int) -> Draw:
    data = simulate(seed=seed)
    return Draw(data.attrs["formula"], data, data.attrs["truth"], data.attrs.get("options", {}))
