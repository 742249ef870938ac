import json

import pytest

import causalhd as chd
from tests import reference

CASES = json.loads((reference.FOLDER / "fixest.json").read_text())
NAMES = {"(Intercept)": "Intercept", "gb": "g[b]", "gc": "g[c]", "fit_d": "d", "fit_d2": "d2"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["call"])
def test_published_gives_fixests_numbers(case):
    method = "2sls" if case["formula"].count("|") == 2 else "ols"
    result = chd.fit(case["formula"], reference.data("firms"), method, published=True, **case["options"])
    names, whole = [NAMES.get(name, name) for name in case["names"]], result.coefficients()
    assert result.nobs == case["nobs"]
    assert sorted(whole.params.index) == sorted(names)
    for table in (result, whole):
        at = [names.index(name) for name in table.params.index]
        for ours, theirs in ((table.params, "coef"), (table.bse, "se"), (table.pvalues, "p")):
            assert ours.tolist() == pytest.approx([case[theirs][j] for j in at], rel=1e-6, abs=1e-12)
    assert (result.resid**2).sum() == pytest.approx(case["ssr"])
    if method == "ols":  # for instruments, fixest takes the second stage's own residuals
        assert (result.rsquared, result.rsquared_adj) == pytest.approx((case["r2"], case["adjusted_r2"]))
    if "within_r2" in case:
        assert result.rsquared_within == pytest.approx(case["within_r2"])
    if "first_stage_f" in case:
        assert result.details["first_stage_f"] == pytest.approx(case["first_stage_f"])
    if "sargan" in case:
        assert result.overidentification_test().statistic == pytest.approx(case["sargan"])
