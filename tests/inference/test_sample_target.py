"""What follows from target="sample" in the other verbs, and where it is refused."""

import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from tests.contract.cases import cross_section, staggered
from tests.refusals import follow

FLAT, FORMULA, _ = cross_section("binary", False)
FLAT = FLAT.assign(y=FLAT.y + 30)
DATA = FLAT.assign(y=FLAT.y + 10 * FLAT.d * FLAT.x3)
KEPT = {"keep": "x1 + x2 + x3 + x4 + g"}


def fit(data=DATA, formula=FORMULA, target="sample", **options):
    return chd.fit(formula, data, "lasso_aipw", target=target, **KEPT, **options)


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_the_error_of_a_regression_is_that_of_its_coefficients(estimand):
    x = np.column_stack([np.ones(len(DATA)), DATA.x1, DATA.x3])
    mean, variance = x[(DATA.d == 1) | (estimand == "ate")].mean(axis=0), 0
    for arm in (0, 1):
        own, y = x[DATA.d == arm], DATA.y[DATA.d == arm].to_numpy()
        inverse = np.linalg.pinv(own)
        variance += np.sum((mean @ inverse * (y - own @ inverse @ y) / (1 - (own * inverse.T).sum(axis=1))) ** 2)
    result = chd.fit("y ~ d | x1 + x3", DATA, "regression", estimand=estimand, target="sample")
    assert result.bse.iloc[0] ** 2 == pytest.approx(variance)


@pytest.mark.parametrize("estimand", ["ate", "att", "atc"])
def test_groups_keep_their_estimates_and_lose_the_variation_within_them(estimand):
    sample, whole, flat = (
        fit(data, target=target, estimand=estimand).group_effects("g")
        for data, target in ((DATA, "sample"), (DATA, "population"), (FLAT, "sample"))
    )
    assert sample.params.to_numpy() == pytest.approx(whole.params.to_numpy())
    assert sample.bse.to_numpy() == pytest.approx(flat.bse.to_numpy(), rel=0.02)
    assert (sample.bse < whole.bse / 3).all()
    assert any("these rows" in note for note in sample.notes)


def test_ratios_and_bounds_follow():
    sample, whole = fit(), fit(target="population")
    for verb in (lambda own: own.ratio(), lambda own: own.group_effects("g", ratio="risk")):
        assert (verb(sample).bse < verb(whole).bse / 3).all()
    bounds = sample.sensitivity()
    assert bounds.lower == pytest.approx(whole.sensitivity().lower)
    assert bounds.lower_std_error == pytest.approx(sample.bse.iloc[0], rel=0.05)


def test_what_is_about_the_population_stays_so():
    sample, whole = fit(), fit(target="population")
    pd.testing.assert_series_equal(sample.scores(), whole.scores())
    projection = sample.best_linear_projection("x1")
    assert projection.bse.to_numpy() == pytest.approx(whole.best_linear_projection("x1").bse.to_numpy())
    assert "population" in projection.notes[0]


def test_outcomes_that_differ_by_what_the_controls_explain_have_one_error():
    result = fit(DATA.assign(y2=FLAT.y), FORMULA.replace("y ~", "y + y2 ~"))
    covariance = result.cov_params().to_numpy()
    assert covariance == pytest.approx(np.full((2, 2), covariance[0, 0]), rel=0.01)


def test_a_saved_result_keeps_its_target(tmp_path):
    result = fit(estimand="att")
    result.save(tmp_path / "result")
    loaded = chd.load(tmp_path / "result")
    assert str(loaded.summary()) == str(result.summary())
    pd.testing.assert_series_equal(loaded.group_effects("g").bse, result.group_effects("g").bse)


def test_tables_say_which_target():
    both = chd.compare({"a": fit(), "b": fit(target="population")})
    assert both.summary_frame().estimand.tolist() == ["sample ate", "ate"]
    assert "sample ATE" in both.table().as_text()
    assert [own._facts()["Target"] for own in both.results.values()] == ["sample", "population"]


def test_did_takes_the_controls_and_the_cohorts_as_given():
    data, formula, panel = staggered()
    data = data.assign(steep=data.y + data.d * (10 * data.x3 + 20 * data.groupby("unit").d.transform("sum")))
    flat = chd.fit(formula, data, **panel)
    sample, whole = (
        chd.fit(formula.replace("y", "steep", 1), data, target=own, **panel) for own in ("sample", "population")
    )
    assert sample.params.iloc[0] == whole.params.iloc[0]
    assert sample.bse.iloc[0] == pytest.approx(flat.bse.iloc[0], rel=0.1)
    assert sample.event_study().bse[0] < whole.event_study().bse[0] / 3


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("lasso_aipw", {"estimand": "qte"}),
        ("dml", {"estimand": "coefficient"}),
        ("ols", {}),
        ("mave_sdr", {"estimator": "imputation", "draws": 20}),
        ("rcal", {"augment": False}),
    ],
)
def test_refusals_end_in_a_call_that_works(method, options):
    assert np.isfinite(follow(FORMULA, DATA, method, match="target", target="sample", **options).params).all()


def test_matching_s_published_sample_variance_is_labelled():
    assert chd.fit(FORMULA, DATA, "matching", variance="sample").target == "sample"
    assert follow(FORMULA, DATA, "matching", variance="sample", target="population").target == "population"


def test_a_forest_s_average_slope():
    data, formula, _ = cross_section("continuous", False)
    data["y"] += 3 * data.d * data.x3
    sample, whole = (
        chd.fit(formula, data, "causal_forest", estimand="ate", num_trees=200, target=own)
        for own in ("sample", "population")
    )
    assert sample.params.iloc[0] == whole.params.iloc[0]
    assert sample.bse.iloc[0] < 0.9 * whole.bse.iloc[0]
