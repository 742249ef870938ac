"""Methods judged on simulated samples with a known effect."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.call import Call
from causalhd.catalogue import find_method
from causalhd.datasets.simulation import find_design
from causalhd.errors import CausalError, require_count
from causalhd.parallel import generator, parallel_map, workers
from causalhd.studies.designs import Designs


def monte_carlo(
    design: str | Callable[..., pd.DataFrame],
    methods: str | Sequence[str] | Mapping[str, Mapping[str, Any]],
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
    require_count("replications", replications)
    require_count("seed", seed, 0)
    names = [methods] if isinstance(methods, str) else methods
    given = names if isinstance(names, Mapping) else {name: {} for name in names}
    calls = {label: {"method": label, **shared, **arguments} for label, arguments in given.items()}
    for call in calls.values():  # a mistyped name is an error now, not a refusal in every sample
        find_method(call["method"]).check_options(Call.options_among(call))
    draw = design if callable(design) else find_design(design)
    sizes = {name: size for name, size in (("n", n), ("p", p)) if size is not None}
    seeds = generator(seed).integers(2**62, size=replications).tolist()
    with workers(n_jobs, progress):
        draws = parallel_map(_replicate, seeds, draw, sizes, calls, seconds=0.01 * replications, label="Samples")
        outcomes = np.array(list(draws))
    rows = {label: _summary(outcomes[:, k]) for k, label in enumerate(calls)}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")


def _replicate(seed: int, draw: Callable[..., pd.DataFrame], sizes: dict[str, int], calls: dict[str, Any]) -> Array:
    """For each method: its standard error, and its estimate and limits less the truth; NaN if it refuses."""
    data = draw(**sizes, seed=seed)
    about, designs = data.attrs, Designs(data)
    outcome = np.full((len(calls), 4), np.nan)
    for row, arguments in zip(outcome, calls.values()):
        try:
            call = Call.of(about["formula"], **{**about.get("options", {}), **arguments})
            result = call.run(designs.built[designs.position(call)], designs.table)
        except CausalError:
            continue
        truth = about["truth"]
        if isinstance(truth, Mapping) and result.estimand not in truth:
            raise CausalError(f"The design has no true {result.estimand!r}, only {list(truth)}. Set estimand=.")
        truth = np.ravel(truth[result.estimand] if isinstance(truth, Mapping) else truth)[0]
        row[:] = result.bse.iloc[0], result.params.iloc[0] - truth, *(result.conf_int().to_numpy()[0] - truth)
    return outcome


def _summary(outcomes: Array) -> dict[str, float]:
    answered = pd.DataFrame(outcomes, columns=["se", "error", "low", "high"]).dropna(subset="error")
    intervals = answered.dropna()
    return {
        "bias": answered.error.mean(),
        "sd": answered.error.std(),
        "rmse": np.sqrt((answered.error**2).mean()),
        "std_error": intervals.se.mean(),
        "coverage": ((intervals.low <= 0) & (intervals.high >= 0)).mean(),
        "length": (intervals.high - intervals.low).mean(),
        "refusals": 1 - len(answered) / len(outcomes),
    }
