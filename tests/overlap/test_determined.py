"""Treatments that the controls, a cutoff or a calendar determine."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import causalhd as chd
from tests.refusals import follow


def panel(start):
    data = pd.DataFrame({"u": np.repeat(np.arange(60), 12), "t": np.tile(np.arange(12), 60)})
    since = data.t - np.resize(start, 60)[data.u]
    data["d"] = 1 * (since >= 0)
    data["effect"] = data.d * (1 + since) ** 2 / 4
    return data.assign(y=data.effect + np.random.default_rng(0).normal(size=720))


@pytest.mark.parametrize("method", ["auto", "double_selection"])
@pytest.mark.parametrize("controls", ["post + ever", "C(t) + ever", "C(u) + C(t)"])
def test_the_two_by_two_is_answered(method, controls):
    data = panel([6, 99]).eval("post = 1 * (t >= 6)").eval("ever = 1 - u % 2")
    result = chd.fit(f"y ~ d | {controls}", data, method, estimand="coefficient")
    assert result.params["d"] == pytest.approx(smf.ols(f"y ~ d + {controls}", data).fit().params["d"])
    assert any("parallel trends" in note for note in result.notes)


def test_its_average_effect_points_to_the_coefficient():
    data = panel([6, 99]).eval("post = 1 * (t >= 6)").eval("ever = 1 - u % 2")
    assert follow("y ~ d | post + ever", data, match="difference in differences").estimand == "coefficient"


@pytest.mark.parametrize("method", ["auto", "double_selection", "aipw"])
def test_a_step_points_to_rd(method):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"score": rng.uniform(0, 100, 2000), "x": rng.normal(size=2000)}).eval("d = 1 * (score >= 60)")
    result = follow("y ~ d | score + x", data.assign(y=2 * data.d + rng.normal(size=2000)), method, match="a step in")
    assert (result.method, result.cutoff) == ("rd", 60)


def test_negative_weights_point_to_did():
    data = panel([2, 9])
    result = follow("y ~ d", data, absorb="t + u", cluster="u", match="negative weights")
    assert result.method == "did"
    assert abs(result.params.iloc[0] - data.query("d == 1 and t < 9").effect.mean()) < 3 * result.bse.iloc[0]
    assert chd.fit("y ~ d", panel([6, 99]), absorb="u + t", cluster="u").method == "auto"


def test_a_remedy_keeps_the_estimand_that_the_columns_imply():
    with pytest.raises(chd.CausalError, match="Try: ") as refusal:
        chd.fit("y ~ d", panel([6, 99]), unit="u", time="t", comparison="nevr")
    assert "another estimand" not in str(refusal.value)


def test_auto_follows_the_columns_that_are_named():
    assert chd.fit("y ~ d", panel([6, 99]), unit="u", time="t").method == "did"
    alone = chd.fit("cigsale ~ prop99", chd.datasets.load("prop99"), unit="state", time="year")
    assert alone.method == "fspda"
    assert any("fspda was chosen" in note for note in alone.notes)
    cutoff = chd.fit("score ~ democrat", chd.datasets.load("elections"), running="demvoteshare", cutoff=0.5)
    assert cutoff.method == "rd"
