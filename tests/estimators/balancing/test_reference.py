"""Against R's CBPS, IPS, ATE, sbw, balanceHD and RCAL, and against general-purpose solvers."""

import json

import numpy as np
import pytest

import causalhd as chd
from tests import reference

CASES = json.loads((reference.FOLDER / "balance.json").read_text())


def at_cap(result, case):
    weights, arm = result.weights, reference.data(case["data"]).d
    return list((weights > case["settings"]["cap"] - 1e-6).groupby(arm).sum())


def control_imbalance(result, case):
    data = reference.data(case["data"])
    x = data[reference.columns(case["roles"]["controls"])]
    z = ((x - x.mean()) / x.std(ddof=0))[data.d == 0]
    return np.abs(np.average(z, axis=0, weights=result.weights[data.d == 0])).max()


READERS = {
    "estimate": lambda result, case: result.params.iloc[0],
    "std_error": lambda result, case: result.bse.iloc[0],
    "ess_control": lambda result, case: result.balance().arms.effective_size.iloc[0],
    "ess_treated": lambda result, case: result.balance().arms.effective_size.iloc[1],
    "ipw_estimate": lambda result, case: result.details["plain_estimate"],
    "n_selected_propensity": lambda result, case: [len(s) for s in result.details["selected_propensity"].values()],
    "n_at_cap": at_cap,
    "max_imbalance_control": control_imbalance,
}


def run(case, **changes):
    papers = {"arb": {"top_up": False}, "hdcbps": {"top_up": False}, "ips": {"match": "everyone"}}
    options = case["settings"] | papers.get(case["method"], {}) | changes
    return chd.fit(reference.formula(case), reference.data(case["data"]), case["method"], **options)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_reference_case(case):
    result = run(case)
    for name, expected in case["expected"].items():
        if name == "selected_treated":  # the ATT has no use for that lasso
            assert run(case, estimand="ate").details[name] == expected
        elif name.startswith("selected"):
            assert result.details[name] == expected
        elif name == "propensity_coef":
            assert result.details[name].to_numpy() == pytest.approx(expected, rel=case["rtol"], abs=1e-6)
        else:
            found = READERS[name](result, case) if name in READERS else result.details[name]
            assert found == pytest.approx(expected, rel=case["rtol"]), name
