import re

import numpy as np
import pytest

import causalhd as chd
from tests import reference

NARROW, WIDE = reference.data("narrow"), reference.data("wide")
FEW, NINETY, MANY = (f"y ~ d | {' + '.join(reference.columns(f'x1..x{p}'))}" for p in (8, 90, 100))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("cbps", {}),
        ("calibration", {}),
        ("calibration", {"distance": "empirical_likelihood"}),
        ("calibration", {"solver": "cvxpy"}),
        ("sbw", {"tolerance": 0.01}),
    ],
)
def test_infeasible_balance_names_a_tolerance_that_is_just_enough(method, options):
    with pytest.raises(chd.CausalError, match=r"No weights balance the arm d = 0.*above all on x1,") as error:
        chd.fit(NINETY, WIDE, method, estimand="att", **options)
    least = float(re.search(r"smallest feasible tolerance is (\S+)\.", str(error.value))[1])
    assert chd.fit(NINETY, WIDE, "sbw", estimand="att", tolerance=least).balance().after.abs().max() <= least + 1e-8
    assert least == pytest.approx(0.035, rel=0.02)


def test_a_mean_outside_an_arm_is_named():
    outlier = (NARROW.d == 1) & (NARROW.d.cumsum() <= 2)
    data = NARROW.assign(wealth=np.where(outlier, 1000, NARROW.x8))
    with pytest.raises(chd.CausalError, match="mean of wealth is outside the arm's range"):
        chd.fit("y ~ d | x1 + wealth", data, "calibration")


@pytest.mark.parametrize("method", ["cbps", "ips", "calibration"])
def test_too_many_controls_for_exact_balance(method):
    with pytest.raises(chd.CausalError, match=r"101 parameters for the 189 rows.*'arb'"):
        chd.fit(MANY, WIDE, method)


@pytest.mark.parametrize("method", ["cbps", "calibration"])
def test_an_outcome_that_many_controls_reproduce(method):
    data = chd.datasets.simulate("A", 1500, 110)
    with pytest.raises(chd.CausalError, match="exact linear function of x1, x2"):
        chd.fit("y ~ d | .", data.assign(y=data.x1 + data.x2), method)


def test_a_given_penalty_is_never_relaxed():
    with pytest.raises(chd.CausalError, match=r"to within 0\.001.*larger propensity_penalty="):
        chd.fit(MANY, WIDE, "rcal", estimand="att", propensity_penalty=0.001)


def test_events_that_cannot_be_split_into_folds():
    data = NARROW.assign(y=np.where(NARROW.d == 1, NARROW.y_bin + NARROW.z, NARROW.index == NARROW.d.idxmin()))
    with pytest.raises(chd.CausalError, match="events all lie in one row"):
        chd.fit(FEW, data, "hdcbps", family="poisson")


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("sbw", {"constraints": lambda w, x: [w <= 1e-4]}, "No weights that sum to 1 meet constraints="),
        ("arb", {"constraints": lambda w, x: [w <= 1e-4]}, "No weights that sum to 1 meet constraints="),
        ("calibration", {"constraints": lambda w, x: [w <= 0.0036]}, "exactly under constraints=, above all on x1"),
        ("sbw", {"constraints": lambda w, x: [w @ x["age"] == 0]}, r"KeyError\('age'\).*x1, x2"),
        ("sbw", {"constraints": lambda w: [w <= 1]}, r"called as constraints\(w, x\)"),
        ("sbw", {"constraints": lambda w, x: None}, "must return convex"),
        ("sbw", {"constraints": lambda w, x: w**2 >= 1e-9}, "must return convex"),
        ("sbw", {"constraints": lambda w, x: [], "solver": "dual"}, "needs solver='cvxpy'"),
        ("sbw", {"tolerance": [0.1, 0.1]}, "one for each of: x1"),
        ("sbw", {"tolerance": {"x1": 0.1}}, "one for each of: x1"),
        ("sbw", {"augment": False, "top_up": True}, "needs augment=True"),
        ("cbps", {"moments": "over", "solver": "cvxpy"}, "not a convex program"),
        ("arb", {"cap": 0.5}, "cap="),
        ("arb", {"zeta": 1}, "zeta="),
        ("arb", {"l1_ratio": 1, "top_up": True}, "takes no l1_ratio="),
        ("rcal", {"refit": False, "top_up": True}, "needs refit=True"),
        ("rcal", {"propensity": 0.5, "propensity_penalty": 0.1}, "no propensity to penalise"),
        ("hdcbps", {"family": "poisson"}, "needs counts"),
        ("hdcbps", {"family": "binomial"}, "needs an outcome with two values"),
    ],
)
def test_bad_options(method, options, message):
    with pytest.raises(chd.CausalError, match=message):
        chd.fit(FEW, NARROW, method, **options)


def test_the_projection_kernel_has_a_size_limit():
    with pytest.raises(chd.CausalError, match="at most 2,000"):
        chd.fit("y ~ d | .", chd.datasets.simulate("A", 2001, 2), "ips", kernel="projection")
