import numpy as np
import pytest

import causalhd as chd
from tests import reference
from tests.refusals import follow

PANEL = {"unit": "unit", "time": "time"}


@pytest.mark.parametrize(
    ("formula", "method", "options"),
    [
        ("y ~ d | x", "fspda", {}),
        ("`my y` ~ d | x", "fspda", {}),
        ("y ~ two", "arco", {"penalty": 0.1}),
        ("y ~ coded", "fspda", {}),
        ("y ~ d", "fspda", {"donors": ["u01", "u03", "u2"]}),
        ("y ~ d", "fspda", {"donors": ["u00", "u01"]}),
        ("y ~ d", "fspda", {"donors": "u01"}),
        ("y ~ d", "fspda", {"donors": []}),
        ("y ~ d", "fspda", {"lags": 2}),
        ("y ~ d", "fspda", {"lags": 20, "published": True}),
        ("y ~ d", "hcw", {}),
        ("y ~ d | x", "did", {}),
    ],
)
def test_one_treated_unit(formula, method, options):
    data = reference.data("panel").eval("x = time").eval("coded = d + 1")
    data = data.assign(two=data.d.mask((data.unit == "u05") & (data.time > 60), 1), **{"my y": data.y})
    assert follow(formula, data, method, **PANEL, **options).bse.iloc[0] > 0


@pytest.mark.parametrize(
    "options",
    [
        {"anticipation": 4},
        {"cluster": "time"},
        {"cluster": "ever"},
        {"nuisance": "parametric", "folds": 3},
        {"folds": "fold", "repeats": 2},
        {"folds": "first_treat"},
        {"folds": "fold", "cluster": "cluster"},
        {"learner": "cv_lasso", "outcome_penalty": 0.1},
        {"learner": "lasso", "outcome_learner": "lasso", "propensity_learner": "lasso"},
    ],
)
def test_did(options):
    data = reference.data("did").eval("ever = first_treat > 0")
    assert follow("y ~ d | x1 + x2", data, "did", **PANEL, **options).method == "did"


def test_did_with_small_cohorts():
    castle = chd.datasets.load("castle")
    assert follow("l_homicide ~ law | poverty", castle, "did", unit="sid", time="year", folds=3).nobs == 550


@pytest.mark.parametrize("absorb", ["unit + time", "time + unit"])
def test_fixed_effects_with_one_treated_unit(absorb):
    result = follow("y ~ d", reference.data("panel"), absorb=absorb, cluster="unit", match="No interval exists")
    assert result.method == "fspda"


@pytest.mark.parametrize(
    "options", [{"cutoff": 2}, {"cutoff": 0.3}, {"b": 0.4}, {"h": 1e-4}, {"h": 0.1, "cluster": "c"}]
)
def test_rd(options):
    data = reference.data("rd").assign(c=lambda t: np.floor(t.r * 15))
    assert follow("y ~ d", data, "rd", running="r", **options).cutoff == 0
