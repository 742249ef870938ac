import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import causalhd as chd
from tests import reference
from tests.contract.cases import assert_same
from tests.refusals import follow

TWO = "y ~ d + d2 | x1 + x2 | z1 + z2 + z3"


@pytest.fixture
def data():
    return reference.data("firms")


def test_the_default_is_hc3_for_every_coefficient(data):
    result = chd.fit("y ~ d | x1 + x2", data, "ols", weights="w")
    expected = smf.wls("y ~ d + x1 + x2", data, weights=data.w).fit(cov_type="HC3")
    whole = result.coefficients()
    assert whole.params.to_dict() == pytest.approx(expected.params.to_dict())
    assert whole.bse.to_dict() == pytest.approx(expected.bse.to_dict())
    assert result.bse.d == pytest.approx(expected.bse.d)
    assert result.resid.tolist() == pytest.approx(expected.resid.tolist())


def test_fitted_values_hold_the_fixed_effects_and_follow_the_callers_rows(data):
    data = data.sample(frac=1, random_state=0)
    result = chd.fit("y ~ d | x1", data, "ols", absorb="firm + year")
    expected = smf.ols("y ~ d + x1 + C(firm) + C(year)", data).fit().fittedvalues
    assert np.isnan(result.fittedvalues[0])  # alone in its firm
    assert result.fittedvalues.dropna().to_dict() == pytest.approx(expected[result.resid.notna()].to_dict())


def test_a_factor_of_two_levels_shows_its_second(data):
    data = data.assign(sex=np.where(data.z1 > 0, "m", "f"))
    ours, expected = (
        chd.fit("y ~ d | sex", data, "ols").coefficients().params,
        smf.ols("y ~ d + sex", data).fit().params,
    )
    assert ours[["sex[m]", "Intercept"]].tolist() == pytest.approx(expected[["sex[T.m]", "Intercept"]].tolist())


def test_a_step_in_a_control_is_fitted_with_a_note(data):
    data = data.assign(over=(data.x1 > 3) * 1)
    result = chd.fit("y ~ over | x1", data, "ols")
    assert result.params.over == pytest.approx(smf.ols("y ~ over + x1", data).fit().params.over)
    assert "hardly overlap" in str(result) and "nan" not in str(result)
    assert "hardly overlap" in str(chd.fit("y ~ d | x1 | over", data, "2sls").notes)


def test_collinear_controls_lose_the_later_one(data):
    result = chd.fit("y ~ d | x1 + x2 + I(x1 + x2) + g", data, "ols")
    assert list(result.coefficients().params.index) == ["d", "x1", "x2", "g[b]", "g[c]", "Intercept"]
    assert result.coefficients().params.d == pytest.approx(result.params.d)


@pytest.mark.parametrize(
    "options", [{"cluster": "firm + year"}, {"cluster": "firm", "strata": "state", "weights": "w"}]
)
def test_sampling_schemes_are_those_of_the_other_linear_methods(data, options):
    ours = chd.fit("y ~ d | x1 + x2", data, "ols", **options)
    assert_same(ours, chd.fit("y ~ d | x1 + x2", data, "double_selection", keep="x1 + x2", **options))
    copy = chd.fit("y ~ d | x1 + x2 | z", data.assign(z=data.d + 1e-6 * data.z1), "2sls", **options)
    assert_same(copy, ours)


def test_the_first_stage_and_the_reduced_form_are_regressions_on_the_instruments(data):
    result = chd.fit(TWO, data, "2sls", cluster="firm")
    assert_same(result.first_stage("d2"), chd.fit("d2 ~ z1 + z2 + z3 | x1 + x2", data, "ols", cluster="firm"))
    assert_same(result.reduced_form(), chd.fit("y ~ z1 + z2 + z3 | x1 + x2", data, "ols", cluster="firm"))
    with pytest.raises(chd.CausalError, match="Name one of d, d2"):
        result.first_stage()


def test_the_overidentification_test_is_the_criterion_of_two_step_gmm(data):
    result = chd.fit(TWO, data, "2sls", variance="hc1")
    x, z = (sm.add_constant(data[[*own, "x1", "x2"]]).to_numpy() for own in (["d", "d2"], ["z1", "z2", "z3"]))
    metric = np.linalg.inv((z.T * result.resid.to_numpy() ** 2) @ z)
    slopes = np.linalg.solve(x.T @ z @ metric @ z.T @ x, x.T @ z @ metric @ z.T @ data.y)
    moments, test = z.T @ (data.y - x @ slopes), result.overidentification_test()
    assert (test.statistic, test.df) == pytest.approx((moments @ metric @ moments * 495 / 500, 1))
    assert chd.fit("y ~ d | x1 + x2 | z1 + z2", data, "2sls").overidentification_test().pvalue < 1e-4  # z2 moves d2
    with pytest.raises(chd.CausalError, match="nothing to test"):
        chd.fit("y ~ d | x1 | z1", data, "2sls").overidentification_test()


@pytest.mark.parametrize("options", [{}, {"published": True}, {"cluster": "firm", "variance": "hc1", "absorb": "year"}])
def test_the_weak_instrument_set_inverts_the_anderson_rubin_test(data, options):
    result = chd.fit("y ~ d | x1 | z1", data, "2sls", **options)
    ((low, high),) = result.weak_instrument_set(0.1)
    assert [result.anderson_rubin_test(end).pvalue for end in (low, high)] == pytest.approx([0.1, 0.1])


def test_a_weak_instrument_changes_the_interval_unless_that_is_turned_off(data):
    formula = "y ~ d | x1 | x2"
    assert np.isinf(chd.fit(formula, data, "2sls").conf_int().to_numpy()).all()
    published = chd.fit(formula, data, "2sls", published=True)
    assert np.isfinite(published.conf_int().to_numpy()).all() and "instruments are weak" in str(published.notes)


def test_instruments_that_move_two_treatments_only_together_are_weak(data):
    result = chd.fit("y ~ d + twin | x1 | z1 + z2", data.assign(twin=data.d + data.x2), "2sls")
    assert result.details["first_stage_f"] < 10 and "weak for d, twin" in str(result.notes)
    assert result.first_stage("twin").wald_test().statistic > 100


def test_redundant_instruments_are_left_out_and_too_few_are_refused(data):
    result = chd.fit("y ~ d | x1 | z1 + z2 + I(z1 - z2 + x1)", data, "2sls")
    assert_same(result, chd.fit("y ~ d | x1 | z1 + z2", data, "2sls"))
    assert "Left out as instruments" in str(result.notes)
    with pytest.raises(chd.CausalError, match="needs 2 instruments"):
        chd.fit("y ~ d + d2 | x1 | z1 + I(z1 + x1)", data, "2sls")


def test_several_endogenous_treatments_are_pointed_to_2sls(data):
    assert follow(TWO, data, match="2sls").method == "2sls"
