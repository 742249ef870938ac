import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtri

import causalhd as chd
from causalhd.design.sampling import Sampling
from causalhd.inference.corrections import covariance_of
from causalhd.learners.refit import logit
from causalhd.scores.distribution import EventEffects, distributions, invert
from causalhd.scores.propensity import Arms, inverse_probability
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample
from tests import reference

CASE = reference.case("lasso", "quantile_effects_fixed_grid")
CONTROLS = "inc + I(inc**2) + age + I(age**2) + marr + male + fsize + pira"


@pytest.mark.parametrize(
    ("estimand", "formula", "prefix"),
    [("qte", "y ~ d | x1 + x2", ""), ("lqte", "y_iv ~ d_iv | x1 + x2 | z", "complier_")],
)
def test_a_fixed_grid(estimand, formula, prefix):
    options = {name: CASE["settings"][name] for name in ("grid", "quantiles")} | {"keep": "x1 + x2", "published": True}
    result = chd.fit(formula, reference.data("narrow"), "lasso_aipw", estimand=estimand, **options)
    expected = CASE["expected"]
    assert result.details["cdf"].cdf.tolist() == pytest.approx(expected[f"{prefix}cdf_0"] + expected[f"{prefix}cdf_1"])
    assert result.params.tolist() == pytest.approx(expected[estimand])


def test_errors_of_cdf_differences():
    data = reference.data("narrow")
    x, d, ones = data[["x1", "x2"]].to_numpy(), data.d.to_numpy(), np.ones(len(data))
    arms = Arms(d, ones)
    weights = inverse_probability(arms, logit(Sample(x), d * 1.0, np.arange(2)).fitted).weights
    effects = EventEffects(arms, {k: Projection(x, ones * (d == k)) for k in (0, 1)}, weights)
    cdfs = distributions(
        effects, data.y.to_numpy(), d, [np.array(CASE["settings"]["grid"])] * 2, Sampling(ones, None, False, False)
    )
    variances = Sampling(ones).sandwich(cdfs.combined(np.hstack([-np.eye(7), np.eye(7)])).influence).diagonal()
    assert np.sqrt(variances) == pytest.approx(CASE["expected"]["cdf_difference_std_error"])


@pytest.mark.parametrize("clustered", [False, True])
def test_a_rare_event_that_a_control_determines_has_no_error(clustered):
    rng, d, ones = np.random.default_rng(0), np.arange(200) % 2, np.ones(200)
    rare = np.arange(200) < 8  # too few for a logit
    x = np.column_stack([rare, rng.standard_normal((200, 3))])
    projections = {k: Projection(x, ones * (d == k)) for k in (0, 1)}
    final = sum(own.exact_weights(own.shares, ones / 200) for own in projections.values())
    clusters = np.arange(200) % 25 if clustered else None
    effects = EventEffects(Arms(d, ones), projections, final, final)([rare, x[:, 1] > x[:, 2] ** 2])
    errors = np.sqrt(covariance_of(effects, Sampling(ones, clusters)).diagonal())
    assert [effects.params[0], errors[0]] == pytest.approx([0, 0], abs=1e-10)
    assert errors[1] > 0.01


@pytest.mark.parametrize(
    ("estimand", "formula", "expected"),
    [
        ("qte", f"nettfa ~ e401k | {CONTROLS}", [1.00, 4.65, 13.65]),  # DoubleML
        ("lqte", f"nettfa ~ p401k | {CONTROLS} | e401k", [2.13, 9.10, 21.60]),  # plain logit weighting
    ],
)
def test_the_pension_data(estimand, formula, expected):
    data = chd.datasets.load("pension")
    result = chd.fit(formula, data, "lasso_aipw", estimand=estimand, quantiles=[0.25, 0.5, 0.75])
    assert (np.abs(result.params - expected) < result.bse).all()


def experiment(n, y):
    d = np.arange(n) % 2
    return pd.DataFrame({"d": d, "y": y(np.random.default_rng(3).standard_normal(n), d)})


def test_an_experiment_has_the_sample_quantiles_and_their_known_errors():
    data, levels = experiment(20_000, lambda e, d: e * (1 + d) + d), np.arange(1, 10) / 10
    result, by_arm = chd.fit("y ~ d", data, "lasso_aipw", estimand="qte"), data.groupby("d").y.quantile(levels)
    # Interpolating between thresholds smooths away noise of up to a quarter of a standard error.
    assert (np.abs(result.params.to_numpy() - (by_arm[1] - by_arm[0]).to_numpy()) < 0.75 * result.bse).all()
    density = np.exp(-(ndtri(levels) ** 2) / 2) / np.sqrt(2 * np.pi)
    assert result.bse.to_numpy() == pytest.approx(np.sqrt(5 * levels * (1 - levels) / 10_000) / density, rel=0.15)
    assert ((result.conf_int(joint=True)[1] - result.params) / result.bse).between(2.4, 2.8).all()


def test_units_of_the_outcome_and_order_of_rows():
    data, options = reference.data("narrow"), {"method": "lasso_aipw", "estimand": "qte", "quantiles": [0.3, 0.8]}
    moved = chd.fit("y ~ d | x1 + x2", data.assign(y=5 + 1e-4 * data.y).iloc[::-1], **options)
    plain = chd.fit("y ~ d | x1 + x2", data, **options)
    assert 1e4 * moved.conf_int(joint=True).to_numpy() == pytest.approx(plain.conf_int(joint=True).to_numpy(), rel=1e-5)


def test_a_point_mass_is_found_exactly_and_has_no_interval_in_both_arms():
    data = experiment(4000, lambda e, d: np.maximum(e + 0.1 + 0.6 * d, 0))
    result = chd.fit("y ~ d", data, "lasso_aipw", estimand="qte")
    assert result.params.index[0] == "d q0.3"
    assert result.details["quantiles"].loc[0.3, "0"] == pytest.approx(0, abs=1e-12)
    assert any("point mass" in note and "0.1, 0.2" in note for note in result.notes)
    with pytest.raises(chd.CausalError, match="point mass"):
        chd.fit("y ~ d", data, "lasso_aipw", estimand="qte", quantiles=0.1)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.floats(-0.2, 1.2), min_size=2, max_size=12))
def test_quantiles_rise_and_stay_within_the_data(cdf):
    quantiles = invert(np.array([cdf]), np.arange(len(cdf)), (-1, 12), np.linspace(0.01, 0.99, 30))[0]
    assert (np.diff(quantiles) >= 0).all()
    assert -1 <= quantiles[0] <= quantiles[-1] <= 12


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ d | x1", {"quantiles": [0.5, 1]}, "between 0 and 1"),
        ("y ~ d | x1", {"quantiles": [0.5, 0.5]}, "distinct"),
        ("y ~ d | x1", {"quantiles": [np.nan]}, "between 0 and 1"),
        ("y ~ d | x1", {"quantiles": "median"}, "list of distinct numbers"),
        ("y ~ d | x1", {"quantiles": 0.001}, "effective rows"),
        ("y ~ d | x1", {"grid": [0, 0.5]}, "run only from"),
        ("y ~ d | x1", {"family": "gaussian"}, "does not apply"),
        ("y ~ d | x1", {"estimand": "ate", "quantiles": 0.5}, "does not apply"),
        ("np.round(y) ~ d | x1", {}, "20 distinct values"),
        ("y ~ d | x1 | I(x8 > 0)", {"estimand": "lqte"}, "is weak"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(chd.CausalError, match=message):
        chd.fit(formula, reference.data("narrow"), "lasso_aipw", **{"estimand": "qte"} | options)
