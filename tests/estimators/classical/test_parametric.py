import numpy as np
import pytest

import causalhd as chd
from tests import reference

CASE = reference.case("lasso", "classical_narrow")


@pytest.mark.parametrize("name", CASE["expected"])
def test_against_statsmodels(name):
    method, estimand = name.split("_")
    result = chd.fit(reference.formula(CASE), reference.data("narrow"), method, estimand=estimand, published=True)
    expected = CASE["expected"][name]
    assert [result.params["d"], result.bse["d"]] == pytest.approx(
        [expected["estimate"], expected["std_error"]], rel=1e-6
    )


def test_the_stacked_aipw_error_against_statsmodels():
    result = chd.fit(reference.formula(CASE), reference.data("narrow"), "aipw", leverage_correction=False)
    assert result.bse["d"] == pytest.approx(CASE["expected"]["aipw_ate"]["peer_std_error"], rel=1e-6)


@pytest.mark.parametrize("estimand", ["ate", "att", "atc"])
@pytest.mark.parametrize(
    ("method", "outcome", "options"),
    [
        ("ipw", "y", {}),
        ("ipw", "y", {"normalize": False}),
        ("aipw", "y", {"clip": 0}),
        ("aipw", "y_bin", {"clip": 0, "family": "binomial"}),
        ("regression", "y_bin", {"family": "binomial"}),
    ],
)
def test_influence_values_are_the_derivatives_in_each_weight(method, outcome, options, estimand):
    data = reference.data("narrow").assign(w=lambda t: 1 + t.x3.abs())
    options = options | {"estimand": estimand, "weights": "w", "leverage_correction": False}
    formula = f"{outcome} ~ d | x1 + x2"
    result = chd.fit(formula, data, method, **options)
    for row in (0, 200, 400, 599):
        bump = 0.01 * (data.index == result.design.rows[row])
        up, down = (
            chd.fit(formula, data.assign(w=data.w * (1 + b)), method, **options).params["d"] for b in (bump, -bump)
        )
        assert result.estimate.influence[row, 0] == pytest.approx(len(data) * (up - down) / 0.02, abs=1e-3)


def test_a_known_propensity_is_used_as_it_is():
    data = reference.data("narrow").assign(m=lambda t: 1 / (1 + np.exp(-0.6 * t.x1)))
    result = chd.fit("y ~ d | x1", data, "ipw", propensity="m", normalize=False)
    assert result.params["d"] == pytest.approx((data.y * (data.d / data.m - (1 - data.d) / (1 - data.m))).mean())


def test_teaching_figures():
    experiment = chd.fit("re78 ~ treat", chd.datasets.load("nsw"), "regression")
    assert experiment.params["treat"] == pytest.approx(1794.34, abs=0.005)
    squares = " + ".join(f"{v} + I({v}**2)" for v in ("age", "smokeintensity", "smokeyrs", "wt71"))
    formula = f"wt82_71 ~ qsmk | sex + race + C(education) + C(exercise) + C(active) + {squares}"
    assert chd.fit(formula, chd.datasets.load("nhefs"), "ipw").params["qsmk"] == pytest.approx(3.4405, abs=5e-5)
    data = chd.datasets.load("nsw_cps")
    assert chd.fit("re78 ~ treat | .", data, "ipw", estimand="att").params["treat"] > 1000  # no floor on small odds
    with pytest.raises(
        chd.CausalError, match=r"Where black = 0 and re75 >= 8854.93 .*none of them is in the arm treat = 1"
    ):
        chd.fit("re78 ~ treat | .", data, "aipw")


def test_trimming_is_fitting_on_the_remaining_rows():
    data = reference.data("narrow")
    trimmed = chd.fit("y ~ d | x1 + x2", data, "aipw", trim=0.25)
    chance = chd.fit("y ~ d | x1 + x2", data, "aipw").run.overlap
    remaining = data[trimmed.weights.notna()]
    assert len(remaining) == (chance.propensity.min(axis=1) >= 0.25).sum() < len(data)
    assert trimmed.params["d"] == pytest.approx(chd.fit("y ~ d | x1 + x2", remaining, "aipw").params["d"])
    assert any("population that remains" in note for note in trimmed.notes)
