"""The values are from R's survey 4.5 (`svyglm(y ~ d)`, `degf`) and sandwich 3.1.3 (`vcovCL(type = "HC0")`)."""

import numpy as np
import pytest

import causalhd as chd
from tests import reference
from tests.refusals import follow

DATA = reference.data("survey")
SURVEY = {"strata": "s", "cluster": "psu", "weights": "w"}


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        (DATA, SURVEY, (0.943504890929, 0.323252036556, 16)),
        (DATA, SURVEY | {"cluster": None}, (0.943504890929, 0.223159268522, 232)),
        (DATA.assign(psu=DATA.psu % 3), SURVEY, (0.943504890929, 0.323252036556, 16)),
        (DATA.assign(y=DATA.y.where(DATA.psu > 0)), SURVEY, (0.999801988086, 0.336570912713, 15)),
    ],
    ids=["clusters in strata", "rows in strata", "clusters numbered within strata", "a cluster with no usable row"],
)
def test_strata_agree_with_survey(data, options, expected):
    result = chd.fit("y ~ d", data, small_sample=False, **options)
    assert (result.params.d, result.bse.d, result.df_resid) == pytest.approx(expected)


@pytest.mark.parametrize("cluster", ["psu + year", ["year", "psu"]])
def test_two_way_clusters_agree_with_sandwich(cluster):
    result = chd.fit("y ~ d", DATA, cluster=cluster, small_sample=False)
    assert (result.bse.d, result.df_resid) == pytest.approx((0.404605218871, 11))


@pytest.mark.parametrize("method", ["regression", "aipw", "lasso_aipw", "dml", "calibration", "causal_forest"])
def test_every_score_takes_each_scheme(method):
    for options in (SURVEY, {"cluster": "psu + year"}):
        result = chd.fit("y ~ d | x", DATA, method, small_sample=False, **options)
        plain = result.sampling.sandwich(result.estimate.inflated)[0, 0]
        assert result.bse.d == pytest.approx(np.sqrt(plain), rel=0.1)  # repeated splits add their disagreement
        assert result.df_resid == (16 if "strata" in options else 11)


def test_a_stratum_with_one_cluster_is_refused():
    assert follow("y ~ d", DATA.assign(s=DATA.s.where(DATA.psu > 0, 99)), match="99", **SURVEY).nobs == 240


def test_strata_with_their_own_chance_of_treatment_are_pointed_out():
    uneven = DATA.assign(d=(DATA.index % 10 < 2 + 6 * (DATA.s % 2)) * 1)
    for formula, data, expected in (("y ~ d", uneven, True), ("y ~ d | C(s)", uneven, False), ("y ~ d", DATA, False)):
        assert any("add C(s)" in note for note in chd.fit(formula, data, strata="s").notes) == expected
