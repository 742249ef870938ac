"""What each method's weights must satisfy, and what follows for its estimate."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import root

import causalhd as chd
from causalhd.estimators.balancing import kernels
from tests import reference

NARROW, WIDE = reference.data("narrow"), reference.data("wide")
FEW, MANY = (f"y ~ d | {' + '.join(reference.columns(f'x1..x{p}'))}" for p in (8, 100))
FIXED = {"propensity_penalty": 0.05, "outcome_penalty": 0.2}


def numbers(result):
    return pytest.approx([result.params.iloc[0], result.bse.iloc[0]], rel=1e-4)


def assert_same(result, expected):
    assert [result.params.iloc[0], result.bse.iloc[0]] == numbers(expected)


@pytest.mark.parametrize(
    "options", [{"estimand": "att"}, {"estimand": "atc", "cluster": "cluster", "small_sample": False}]
)
def test_cbps_for_one_arm_is_entropy_balancing(options):
    assert_same(chd.fit(FEW, NARROW, "cbps", **options), chd.fit(FEW, NARROW, "calibration", **options))


def test_quadratic_calibration_is_regression_by_arm():
    x = np.column_stack([np.ones(len(NARROW)), NARROW[reference.columns("x1..x8")]])
    control, treated = (np.linalg.lstsq(x[NARROW.d == k], NARROW.y[NARROW.d == k])[0] for k in (0, 1))
    result = chd.fit(FEW, NARROW, "calibration", distance="quadratic")
    assert result.params.iloc[0] == pytest.approx(x.mean(axis=0) @ (treated - control))


@pytest.mark.parametrize(
    ("method", "options"),
    [("cbps", {}), ("calibration", {}), ("sbw", {}), ("arb", {"cap": 1.5}), ("hdcbps", FIXED), ("rcal", FIXED)],
)
def test_cvxpy_gives_the_same_fit(method, options):
    dual, primal = (chd.fit(FEW, NARROW, method, solver=solver, **options) for solver in ("dual", "cvxpy"))
    assert_same(primal, dual)
    assert primal.weights.to_numpy() == pytest.approx(dual.weights.to_numpy(), abs=1e-3)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("cbps", {}),
        ("calibration", {"distance": "empirical_likelihood"}),
        ("sbw", {}),
        ("hdcbps", FIXED | {"top_up": False}),
        ("rcal", FIXED | {"refit": False}),
        ("cbps_lasso", FIXED | {"top_up": False}),
        ("ips", {"kernel": "indicator"}),
    ],
)
def test_whole_number_weights_are_copies_of_rows(method, options):
    data, formula = NARROW.assign(s=1 + (NARROW.x2 > 0) + (NARROW.x5 > 1) * 1), "y ~ d | x1 + x2 + x3"
    copied = chd.fit(formula, data.loc[data.index.repeat(data.s)], method, **options)
    assert chd.fit(formula, data, method, weights="s", **options).params.iloc[0] == pytest.approx(copied.params.iloc[0])


@pytest.mark.parametrize("method", ["sbw", "arb", "calibration"])
def test_constraints_hold_and_bind(method):
    data = NARROW.set_axis([f"row {i}" for i in NARROW.index])

    def constraints(w, x):
        first = w[x.index.get_loc("row 0")] == 0.001 if "row 0" in x.index else w >= 0
        return [w <= 0.0065, w @ x["x1"] == 0, first]

    free, bound = chd.fit(FEW, data, method), chd.fit(FEW, data, method, constraints=constraints)
    assert free.balance().arms.largest_weight.max() > 0.007
    assert bound.balance().arms.largest_weight.max() == pytest.approx(0.0065)
    assert bound.balance().off_target["x1"] < 1e-7
    assert bound.weights["row 0"] == pytest.approx(0.001 * (data.d == data.d.iloc[0]).sum())


def test_a_tolerance_for_each_control_and_kept_ones():
    for tolerance in ([0.2, 0.01, 0.05], {"x1": 0.01, "x3": 0.05, "x2": 0.2}):
        result = chd.fit("y ~ d | x2 + x1 + x3", NARROW, "sbw", estimand="att", tolerance=tolerance)
        assert (result.balance().after.abs() <= np.array([0.2, 0.01, 0.05]) + 1e-8).all()
        assert result.balance().after["x1"] == pytest.approx(0.01)
    for method in ("sbw", "hdcbps", "cbps_lasso", "rcal"):
        assert abs(chd.fit(MANY, WIDE, method, keep="x50").balance().after["x50"]) < 1e-7
    assert abs(chd.fit(MANY, WIDE, "arb", keep="x50").balance()["final"]["x50"]) < 1e-7


def test_the_automatic_tolerance_widens_only_as_far_as_it_must():
    result = chd.fit(MANY, WIDE, "sbw", estimand="att")
    assert result.details["tolerance"] == {"0": 0.05}
    assert any("widened to 0.05" in note for note in result.notes)
    with pytest.raises(chd.CausalError, match=r"tolerance=0\.05 works"):
        chd.fit(MANY, WIDE, "sbw", estimand="att", tolerance=0.02)


def test_rcal_leaves_its_penalty_as_the_largest_imbalance():
    result = chd.fit(MANY, WIDE, "rcal", propensity_penalty=0.07)
    assert result.balance().off_target.max() == pytest.approx(0.07)


@pytest.mark.parametrize("method", ["sbw", "arb", "hdcbps", "cbps_lasso", "rcal"])
@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_the_estimate_is_the_final_weights_times_the_outcome(method, estimand):
    result = chd.fit(MANY, WIDE, method, estimand=estimand)
    design, final = result.design, result.estimate.final_weights
    assert result.params.iloc[0] == pytest.approx((2 * design.d - 1) * final @ design.y)
    assert result.balance()["final"][result.details["selected"]].abs().max() < 1e-7


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_hdcbps_needs_no_augmenting(family):
    data = WIDE.assign(y={"gaussian": WIDE.y, "binomial": WIDE.y_bin, "poisson": np.exp(WIDE.y / 3).round()}[family])
    result = chd.fit(MANY, data, "hdcbps", family=family, top_up=False)
    assert result.params.iloc[0] == pytest.approx(result.details["plain_estimate"])
    assert "x1" in result.details["selected_control"]


@pytest.mark.parametrize("scale", [1, 10**7])
def test_hdcbps_recovers_an_effect_on_counts(scale):
    rng = np.random.default_rng(3)
    x = pd.DataFrame(rng.standard_normal((3000, 30))).add_prefix("x")
    d, mean = (0.7 * x.x0 + rng.logistic(size=3000) > 0) * 1, np.exp(0.6 * x.x0 - 0.3 * x.x1)
    result = chd.fit("y ~ d | .", x.assign(d=d, y=scale * rng.poisson(mean * (1 + d))), "hdcbps", family="poisson")
    assert abs(result.params.iloc[0] / scale - np.exp(0.225)) < 3 * result.bse.iloc[0] / scale < 0.3


def test_hdcbps_relaxes_what_it_cannot_balance():
    result = chd.fit(MANY, WIDE, "hdcbps", estimand="att", outcome_penalty=0.001, propensity_penalty=0.05)
    assert any("not feasible, so the tolerance is 0.02" in note for note in result.notes)
    assert abs(result.params.iloc[0] - 1) < 3 * result.bse.iloc[0]


def test_a_known_propensity_is_used_as_it_is():
    data = NARROW.assign(chance=1 / (1 + np.exp(-0.6 * NARROW.x1)))
    expected = np.where(data.d == 1, 1 / data.chance, 1 / (1 - data.chance))
    ratio = chd.fit(FEW, data, "rcal", propensity="chance").weights / expected
    assert ratio.groupby(data.d).std().max() < 1e-9
    ratio = chd.fit(FEW, data, "hdcbps", propensity="chance", estimand="att", outcome_penalty=99).weights / (
        expected - 1
    )
    assert ratio[data.d == 0].std() < 1e-9


def test_the_weighted_cbps_error_is_the_stacked_sandwich():
    data = NARROW.assign(s=np.exp(0.4 * NARROW.x2))
    x, d, y, s = np.column_stack([np.ones(len(data)), data.x1, data.x2]), *data[["d", "y", "s"]].to_numpy().T

    def equations(theta):
        chance = 1 / (1 + np.exp(-x @ theta[:3]))
        treated, control = s * d / chance, s * (1 - d) / (1 - chance)
        return np.column_stack([x * (treated - control)[:, None], control * (y - theta[3]), treated * (y - theta[4])])

    theta = root(lambda theta: equations(theta).mean(axis=0), np.zeros(5), tol=1e-12).x
    slopes = [(equations(theta + h) - equations(theta - h)).sum(axis=0) / 2e-6 for h in 1e-6 * np.eye(5)]
    errors = equations(theta) @ np.linalg.inv(slopes)
    result = chd.fit("y ~ d | x1 + x2", data, "cbps", weights="s", small_sample=False)
    assert [theta[4] - theta[3], np.linalg.norm(errors[:, 4] - errors[:, 3])] == numbers(result)
    assert result.arm_means().bse.to_numpy() == pytest.approx(np.linalg.norm(errors[:, 3:], axis=0), rel=1e-4)


@pytest.mark.parametrize(
    ("method", "options"), [("ips", {"augment": False}), ("cbps", {"moments": "over", "augment": False})]
)
def test_the_atc_mirrors_the_att(method, options):
    att = chd.fit(FEW, NARROW, method, estimand="att", **options)
    atc = chd.fit(FEW, NARROW.assign(d=1 - NARROW.d), method, estimand="atc", **options)
    assert [-atc.params.iloc[0], atc.bse.iloc[0]] == numbers(att)
    assert atc.details["propensity"].to_numpy() == pytest.approx(1 - att.details["propensity"].to_numpy(), abs=1e-6)


@pytest.mark.parametrize(("method", "options"), [("rcal", {}), ("cbps_lasso", {"refit": False})])
def test_weighting_by_a_shrunken_propensity_has_no_interval(method, options):
    result = chd.fit(MANY, WIDE, method, augment=False, **options)
    assert result.params.iloc[0] == pytest.approx(result.details["plain_estimate"])
    assert result.bse.isna().all() and result.conf_int().isna().all(axis=None)
    assert "no valid standard error" in result.summary().as_text()
    assert abs(result.details["augmented_estimate"] - 1) < abs(result.params.iloc[0] - 1)


def test_the_bias_of_a_loose_tolerance_is_noted():
    loose, tight = (chd.fit(FEW, NARROW, "sbw", augment=False, tolerance=level) for level in (0.1, 0.001))
    assert [any("leave an imbalance" in note for note in fit.notes) for fit in (loose, tight)] == [True, False]


@pytest.mark.parametrize("top_up", [True, False])
def test_the_sample_target_leaves_out_the_variation_of_effects(top_up):
    data = NARROW.assign(y=NARROW.y + 10 * NARROW.d * NARROW.x2)
    sample, population = (chd.fit(FEW, data, "arb", target=t, top_up=top_up) for t in ("sample", "population"))
    assert sample.params.iloc[0] == population.params.iloc[0]
    assert population.bse.iloc[0] ** 2 - sample.bse.iloc[0] ** 2 == pytest.approx(
        10.5**2 * data.x2.var() / 600, rel=0.15
    )


def test_empirical_likelihood_gives_no_weight_to_a_level_outside_the_target():
    data = NARROW.assign(only=(NARROW.d == 0) & (NARROW.index < 60))
    options = {"estimand": "att", "distance": "empirical_likelihood"}
    result = chd.fit(f"{FEW} + only", data, "calibration", **options)
    assert_same(result, chd.fit(FEW, data[~data.only], "calibration", **options))


@pytest.mark.parametrize("name", kernels.KERNELS)
@pytest.mark.parametrize("held", [0, 10**6])
def test_kernels_against_their_definitions(name, held, monkeypatch):
    from scipy.stats import norm

    monkeypatch.setattr(kernels, "_HELD", held)
    monkeypatch.setattr(kernels, "_SLICE", 1)
    rng = np.random.default_rng(0)
    x, shares = rng.integers(-2, 3, (40, 2)).astype(float), rng.dirichlet(np.ones(40))
    gaps, u = x[:, None] - x, norm.cdf(x * np.sqrt(39 / 40))
    below, bearing, tied = (gaps <= 0).all(axis=2), np.arctan2(gaps[..., 0], gaps[..., 1]), (gaps == 0).all(axis=2) * 1
    ties, turn = tied[:, None] + tied, np.abs(np.pi - np.abs(bearing[:, None] - bearing))
    expected = {
        "exponential": np.exp(-((u[:, None] - u) ** 2).sum(axis=2) / 2),
        "indicator": below * shares @ below.T,
        "projection": np.where(ties, np.pi * ties, turn) @ shares,
    }[name]
    rows, columns = np.arange(5, 40), np.arange(0, 40, 2)
    found = kernels.KERNELS[name](np.asfortranarray(x), shares)(rows, columns)(np.eye(20))
    assert found == pytest.approx(expected[np.ix_(rows, columns)], abs=1e-7)
