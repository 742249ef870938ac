import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import causalhd as chd
from causalhd.design.build import build_design
from causalhd.design.request import Request
from causalhd.design.sampling import Sampling
from causalhd.design.table import Table
from causalhd.inference.anderson_rubin import AndersonRubin
from causalhd.inference.sup_score import SupScore
from causalhd.scores.doubly_robust import Nuisances
from causalhd.scores.instrument import both_effects, complier_effect
from causalhd.scores.outcomes import outcome_models
from causalhd.scores.propensity import Arms, inverse_probability, logit_propensity
from tests import reference

PENSION = "nettfa ~ p401k | inc + I(inc**2) + age + I(age**2) + marr + male + fsize + pira | e401k"


@pytest.mark.parametrize("name", ["lasso_iv_controls", "lasso_iv_both"])
def test_lasso_iv_agrees_with_hdm(name):
    case = reference.case("lasso", name)
    select, expected = case["settings"]["select"], case["expected"]
    result = chd.fit(reference.formula(case), reference.data("wide"), "lasso_iv", published=True, select=select)
    assert (result.params.iloc[0], result.bse.iloc[0]) == pytest.approx((expected["estimate"], expected["std_error"]))
    assert result.details.get("first_stage_selected") == expected.get("first_stage_selected")


def test_the_late_agrees_with_hdm_on_its_selected_sets():
    case = reference.case("lasso", "lasso_late_wide")
    design = build_design(Request(reference.formula(case)), Table(reference.data("wide")))
    sets = {k: np.flatnonzero(np.isin(design.names, names)) for k, names in case["expected"]["selected"].items()}
    arms, sampling = Arms.of(design, "late"), Sampling(design.weights, None, False, False)
    weights, stages = inverse_probability(arms, logit_propensity(design, sets["propensity"]), 1e-12).weights, []
    for name, y in (("outcome", design.y), ("takeup", design.d)):
        columns = {k: sets[f"{name}_{k}"] for k in (0, 1)}
        models = outcome_models(design, arms, columns, y=y, family="binomial" if name == "takeup" else "gaussian")
        stages.append(Nuisances(arms, models, weights).effects())
    late = complier_effect(both_effects(*stages, sampling), arms, sampling)
    assert late.params[0] == pytest.approx(case["expected"]["estimate"])
    assert np.sqrt(sampling.sandwich(late.influence)[0, 0]) == pytest.approx(case["expected"]["std_error"])


def test_two_stage_least_squares_on_the_pension_data():
    formula = "nettfa ~ p401k | inc + age + I(age**2) + marr + fsize | e401k"
    result = chd.fit(formula, chd.datasets.load("pension"), "lasso_iv", select="instruments", published=True)
    assert (result.params.iloc[0], result.bse.iloc[0]) == pytest.approx((9.4188, 2.152), abs=5e-4)


@pytest.mark.parametrize("published", [False, True])
def test_several_instruments_give_two_stage_least_squares_and_its_f(published):
    import statsmodels.formula.api as smf

    data = chd.datasets.simulate("many_instruments", p=2, instruments=3)
    result = chd.fit(data.attrs["formula"], data, "lasso_iv", keep="x1 + x2", published=published)
    first = smf.ols("d ~ z1 + z2 + z3 + x1 + x2", data).fit(cov_type="HC3")
    assert result.params.d == pytest.approx(smf.ols("y ~ d + x1 + x2", data.assign(d=first.predict())).fit().params.d)
    assert result.details["first_stage_f"] == pytest.approx(first.f_test("z1, z2, z3").fvalue, rel=0.02)


@pytest.mark.parametrize("method", ["lasso_aipw", "dml"])
def test_the_pension_late_agrees_with_doubleml(method):
    repeats = {"repeats": 5} if method == "dml" else {}  # as the peer was run
    result = chd.fit(PENSION, chd.datasets.load("pension"), method, **repeats)
    assert result.estimand == "late"
    assert result.params.iloc[0] == pytest.approx(12.36, abs=0.4)
    assert result.bse.iloc[0] == pytest.approx(2.11, rel=0.12)


@pytest.mark.parametrize("estimand", ["late", "latt"])
def test_full_compliance_gives_the_average_effect(estimand):
    data = reference.data("narrow").assign(z=lambda t: t.d)
    local = chd.fit("y ~ d | x1 + x2 + x3 | z", data, "lasso_aipw", estimand=estimand)
    average = chd.fit("y ~ d | x1 + x2 + x3", data, "lasso_aipw", estimand=estimand[1:])
    assert local.summary_frame().to_numpy() == pytest.approx(average.summary_frame().to_numpy())


def test_a_discouraging_instrument_keeps_the_late_but_has_no_latt():
    data, formula = reference.data("narrow"), "y_iv ~ d_iv | x1 + x2 + x3 | z"
    flipped = data.assign(z=1 - data.z)
    assert chd.fit(formula, flipped, "lasso_aipw").params.d_iv == pytest.approx(
        chd.fit(formula, data, "lasso_aipw").params.d_iv
    )
    with pytest.raises(chd.CausalError, match="lowers take-up"):
        chd.fit(formula, flipped, "lasso_aipw", estimand="latt")


@pytest.mark.parametrize(
    ("method", "options"),
    [("lasso_iv", {}), ("lasso_aipw", {}), ("dml", {"repeats": 2}), ("dml", {"repeats": 2, "estimand": "coefficient"})],
)
def test_an_irrelevant_instrument_gives_an_unbounded_set(method, options):
    result = chd.fit("y ~ d | . | z", chd.datasets.simulate("compliers", p=5, push=0), method, **options)
    assert np.isinf(result.conf_int().to_numpy()).all()
    assert "Anderson-Rubin" in result.summary().as_text()


def test_the_anderson_rubin_limits_are_where_the_instrument_just_stops_mattering():
    import statsmodels.formula.api as smf

    data = chd.datasets.simulate("compliers", p=2, push=0.6)
    result = chd.fit("y ~ d | . | z", data, "lasso_iv", keep="x1 + x2")
    assert 4 < result.details["first_stage_f"] < 10
    for limit in result.conf_int().iloc[0]:
        t = smf.ols("left ~ z + x1 + x2", data.assign(left=data.y - limit * data.d)).fit(cov_type="HC3").tvalues.z
        assert abs(t) == pytest.approx(1.959964)


def test_many_irrelevant_instruments():
    data = chd.datasets.simulate("many_instruments", p=5, instruments=20, concentration=0)
    with pytest.raises(chd.CausalError, match="selected none of 20 instruments"):
        chd.fit(data.attrs["formula"], data, "lasso_iv", select="instruments")
    # Beside penalised controls, one is taken as a proxy for them. It must not pass for a strong instrument.
    assert np.isinf(chd.fit(data.attrs["formula"], data, "lasso_iv").conf_int().to_numpy()).all()
    result = pickle.loads(pickle.dumps(chd.fit(data.attrs["formula"], data, "lasso_iv", select="controls")))
    assert np.isinf(result.conf_int().to_numpy()).all()
    assert result.t_test("d = 1").pvalue > 0.05


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 9999), st.integers(2, 6), st.floats(0, 6))
def test_the_sup_score_set_is_what_its_test_accepts(seed, count, strength):
    rng = np.random.default_rng(seed)
    moments = strength + 2 * rng.standard_normal((count, 2))
    test = SupScore([AndersonRubin(a, b, np.array([[1, 0.5], [0.5, 1]])) for a, b in moments], 1.0, 0.1, 5.0)
    for shown in (test, test.of_linear_function(-2, 1)):
        pieces = shown.accepted(2.0)
        for effect in 3 * rng.standard_normal(30):
            assert any(low <= effect <= high for low, high in pieces) == (abs(shown.statistic(effect)) <= 2)


def test_selection_finds_the_strong_instruments():
    data = chd.datasets.simulate("many_instruments", concentration=400)
    result = chd.fit(data.attrs["formula"], data, "lasso_iv")
    assert "z1" in result.details["instruments"]
    assert set(result.details["instruments"]) <= {f"z{k}" for k in range(1, 8)}
    assert abs(result.params.d - 1) < 3 * result.bse.d < 0.2


@pytest.mark.parametrize(
    ("formula", "method", "options", "message"),
    [
        ("y_iv ~ d_iv | x1 | z", "lasso_iv", {"instrument_c": 2}, "No instrument is being selected"),
        ("y_iv ~ d_iv + d | x1 | z + x2", "dml", {}, "one treatment"),
    ],
)
def test_refusals(formula, method, options, message):
    with pytest.raises(chd.CausalError, match=message):
        chd.fit(formula, reference.data("narrow"), method, **options)
