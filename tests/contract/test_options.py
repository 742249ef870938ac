"""Every option of every method changes the result, or is refused."""

import inspect
from functools import cache
from itertools import chain
from typing import Literal, get_args, get_origin

import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from tests.contract.cases import CASES, FIRST_CASES, once

# Other values for the options whose annotation does not list them.
OTHER = {
    "alpha": 0.2, "anticipation": 1, "b": 0.9, "bandwidth": 0.7, "c": 3.0, "clip": 0.3, "cutoff": 0.2, "dim": 2,
    "d_hat": 0.5, "donors": [1, 2, 3], "draws": 20, "folds": 3, "gamma": 1e-9, "grid": [-1.0, 0.0, 1.0, 2.0],
    "group_size": 4, "h": 0.6, "honesty_fraction": 0.7, "imbalance_penalty": 5.0, "initial_penalty": 0.5,
    "instrument_c": 9.0, "l1_ratio": 0.3, "lags": 5, "learner": "cv_lasso", "max_dim": 1, "max_donors": 1,
    "max_rounds": 1, "min_node_size": 20, "mtry": 1, "mu": 0.3, "neighbors": 2, "nodewise_penalty": 0.3,
    "num_trees": 100, "outcome_learner": "cv_lasso", "outcome_penalty": 0.01, "penalty": 0.5,
    "propensity_learner": "cv_lasso", "propensity_penalty": 0.03, "quantiles": [0.5], "repeats": 2,
    "sample_fraction": 0.3, "screen": 1, "tau_hat": "guess", "tie_tolerance": 0.5, "tolerance": 0.2,
    "treatment_penalty": 0.2, "variance_neighbors": 5, "y_hat": "guess", "z_hat": 0.5, "zeta": 0.9,
    "constraints": lambda w, x: [w <= 1.3 / len(x)], "degree": 2,
}  # fmt: skip


def listed(hint):
    if get_origin(hint) is Literal:
        return list(get_args(hint))
    return [True, False] if hint is bool else list(chain.from_iterable(map(listed, get_args(hint))))


def other_values(method, option):
    values = [OTHER[option]] if option in OTHER else listed(method.annotations[option])
    assert values, f"Give {option}= a value in OTHER."
    return [value for value in values if value != method.options[option]]


def plain(case):
    return case.data, case.formula, {}


def clustered(case):
    data = case.data
    if "cluster" not in case.method.supports:
        return plain(case)
    return data.assign(firm=data.get("unit", data.index) % 60), case.formula, {"cluster": "firm"}


def few_rows(case):
    data = case.data
    return data[data.get("unit", data.index) < 90], case.formula.replace(" + x2 + x3 + x4 + g", ""), {}


def weak_instrument(case):
    data = case.data
    return (data.assign(z=np.arange(len(data)) % 2), case.formula, {}) if case.instrument else plain(case)


def several_treated_units(case):
    if "donors" not in case.method.options or "draws" not in case.method.options:
        return plain(case)
    data = pd.DataFrame({"unit": np.tile(np.arange(20), 12), "time": np.repeat(np.arange(12), 20)})
    d = ((data.unit < 4) & (data.time >= 9)) * 1
    return data.assign(d=d, y=d + np.random.default_rng(4).standard_normal(len(data))), case.formula, {}


def of_the_treated(case):
    return (case.data, case.formula, {"estimand": "att"}) if "match" in case.method.options else plain(case)


def two_indices(case):
    data = case.data
    return data.assign(y=data.y + 4 * data.get("x3", 0) ** 2 + 4 * data.get("x1", 0)), case.formula, {}


@cache
def crowded(case):
    """Too many controls to keep them all, of which several are weak confounders and one has wild values."""
    rng, data = np.random.default_rng(3), case.data
    if not case.has_controls:
        return plain(case)
    rows = data.unit if "unit" in data else np.arange(len(data))
    extra = pd.DataFrame(rng.standard_normal((len(data), 45))[rows]).add_prefix("v")
    extra.iloc[:, :12] += np.outer(data.groupby(rows).d.transform("mean") / data.d.std(), np.linspace(0.05, 0.3, 12))
    data["y"] += extra.iloc[:, 4:24] @ np.linspace(0.03, 0.4, 20)
    data.loc[:2, "x1"] = 500
    return data.join(extra), case.formula.replace("x1", " + ".join([*extra, "x1"]), 1), {}


def problems(name):
    """The method's plain problems, then harder ones on which more of it comes into play."""
    cases = [case for case in CASES if case.name == name]
    return [
        (case, problem)
        for case in cases
        for problem in (
            plain,
            clustered,
            crowded,
            few_rows,
            two_indices,
            weak_instrument,
            several_treated_units,
            of_the_treated,
        )
    ]


def numbers(case, problem, **options):
    data, formula, sampling = problem(case)
    result = case.fit(data.assign(guess=data.y.mean() + np.sin(np.arange(len(data)))), formula, **sampling, **options)
    tables = [result, result.event_study()] if hasattr(result, "event_study") else [result]
    predicted = result.predict() if "refine" in case.method.options else []  # that option moves nothing else
    return np.append(np.vstack([table.summary_frame() for table in tables]), predicted)


baseline = cache(numbers)


def has_an_effect(case, problem, option, value, **beside):
    try:
        changed = numbers(case, problem, **beside, **{option: value})
    except chd.CausalError as error:
        return f"{option}=" in str(error)
    before = baseline(case, problem, **beside)
    return changed.shape != before.shape or not np.allclose(changed, before, rtol=1e-9, atol=0, equal_nan=True)


OPTIONS = [
    pytest.param(case.method, option, id=f"{case.name}-{option}")
    for case in FIRST_CASES
    for option, default in case.method.options.items()
    if default is not inspect.Parameter.empty and option not in ("unit", "group")  # they say what the rows are
]


@pytest.mark.parametrize(("method", "option"), OPTIONS)
def test_an_option_changes_the_result_or_is_refused(method, option):
    values = other_values(method, option)
    assert any(has_an_effect(*problem, option, value) for problem in problems(method.name) for value in values)


@pytest.mark.parametrize(("method", "option"), OPTIONS)
def test_so_it_does_beside_the_published_settings(method, option):
    values = [value for value in (*other_values(method, option), method.options[option]) if value is not None]
    each = problems(method.name)
    assert any(has_an_effect(*problem, option, value, published=True) for problem in each for value in values)


@once(lambda case: case.method.unconfounded and {"folds", "outcome_penalty"} <= case.method.options.keys())
def test_folds_are_refused_where_nothing_is_cross_validated(case):
    given = {option: 0.1 for option in case.method.options if option.endswith("_penalty")}
    with pytest.raises(chd.CausalError, match=r"folds=.* Try: "):
        case.fit(folds=3, **given)
