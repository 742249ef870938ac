"""Methods run on many samples whose true effect is known, and how they did."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.call import Call
from causalhd.catalogue import find_method
from causalhd.errors import CausalError, require_count
from causalhd.parallel import generator, parallel_map
from causalhd.registry import check_options
from causalhd.studies.designs import Designs, run_on
from causalhd.studies.labels import Methods, labelled

Calls: TypeAlias = dict[str, dict[str, Any]]  # label -> arguments of `fit`


@dataclass(frozen=True)
class Draw:
    """One sample. `truth` is a number, or one for each estimand; `options` are arguments of `fit`."""

    formula: str
    data: Any
    truth: Any
    options: Mapping[str, Any]


def labelled_calls(methods: Methods, shared: Mapping[str, Any]) -> Calls:
    given = labelled(methods, "judge")
    calls = {label: {"method": label, **shared, **arguments} for label, arguments in given.items()}
    for call in calls.values():  # a mistyped name is an error now, not a refusal in every sample
        check_options(find_method(call["method"]), Call.options_among(call))
    return calls


def judge(draw: Callable[[int], Draw], calls: Calls, replications: int, seed: int) -> pd.DataFrame:
    """A row for each call, over the samples that `draw` makes from seeds."""
    require_count("replications", replications)
    require_count("seed", seed, 0)
    seeds = generator(seed).integers(2**62, size=replications).tolist()
    outcomes = np.array(
        list(parallel_map(_replicate, seeds, draw, calls, seconds=0.01 * replications, label="Samples"))
    )
    rows = {label: _summary(outcomes[:, k]) for k, label in enumerate(calls)}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")


def _replicate(seed: int, draw: Callable[[int], Draw], calls: Calls) -> Array:
    """For each method: its standard error, and its estimate and limits less the truth; NaN if it refuses."""
    sample = draw(seed)
    designs, outcome = Designs(sample.data), np.full((len(calls), 4), np.nan)
    for row, arguments in zip(outcome, calls.values()):
        try:
            call = Call.of(sample.formula, **{**sample.options, **arguments})
            result = run_on(call, designs.built[designs.position(call)], designs.tables)
        except CausalError:
            continue
        truth = sample.truth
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
