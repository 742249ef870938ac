import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import causalhd as chd
from causalhd.learners import splines
from causalhd.learners.search.stepwise import stepwise
from causalhd.matrices import dense
from causalhd.solvers.sample import Sample
from tests import reference
from tests.contract.cases import assert_same


def confounded(kind, n=1500):
    """A step and a product confound. The effect is 1 on average, and for each further arm 1 more."""
    rng = np.random.default_rng(3)
    x = rng.standard_normal((n, 6))
    data = pd.DataFrame(x, columns=list("abcefg")).assign(age=lambda t: 40 + 10 * t.a).drop(columns="a")
    hidden = 2 * (np.abs(x[:, 0]) > 0.8) + (x[:, 1] * x[:, 2]).clip(-3, 3) - 0.8
    latent = 0.7 * hidden + rng.logistic(size=n)
    d = {"arms": np.digitize(latent, [-0.7, 0.7]), "continuous": latent}.get(kind, 1 * (latent > 0))
    noise = rng.standard_normal(n)
    if kind.startswith("instrument"):
        data["z"] = d
        d = d * (noise + rng.standard_normal(n) > -1) if kind == "instrument" else d + noise + rng.standard_normal(n)
    modifier = 0.5 * np.sign(x[:, 3]) * (kind == "binary")
    formula = "y ~ " + {"arms": "C(d)"}.get(kind, "d") + " | ." + " | z" * kind.startswith("instrument")
    return data.assign(d=d, y=d * (1 + modifier) + 2 * hidden + noise), formula


KINDS = {
    "binary": "lasso_aipw",
    "arms": "farrell",
    "continuous": "double_selection",
    "instrument": "lasso_aipw",
    "instrument for a continuous treatment": "lasso_iv",
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_right_where_the_linear_method_is_confidently_wrong(kind):
    data, formula = confounded(kind)
    ours, linear = chd.fit(formula, data), chd.fit(formula, data, KINDS[kind])
    truth = np.arange(1, len(ours.params) + 1)
    assert ours.method == "auto"
    assert (np.abs(ours.params - truth) < 3 * ours.bse).all()
    assert (np.abs(linear.params - truth) > 5 * linear.bse).all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_search_is_invariant(kind):
    data, formula = confounded(kind, 600)
    expected = chd.fit(formula, data)
    assert expected.details["terms"]["y"]
    changed = data.assign(y=5e4 - 300 * data.y, b=-data.b, age=1e5 + data.age / 7).sample(frac=1, random_state=0)
    assert_same(chd.fit(formula, changed[changed.columns[::-1]].rename(columns={"c": "zz"})), expected, -300)
    if kind == "binary":
        assert_same(chd.fit(formula, data.assign(d=1 - data.d)), expected, -1)
        singly = chd.fit(formula, data.assign(w=2.0, id=data.index), weights="w", cluster="id")
        assert_same(singly, expected, within=1 / len(data))  # the jackknife's factor for clusters
    if kind == "arms":
        moved = chd.fit(formula.replace("C(d)", "C(d, Treatment(1))"), data)
        assert_same(moved.t_test([[-1, 0], [-1, 1]]), expected)


def test_the_summary_names_what_was_found_in_the_users_units():
    result = chd.fit(*confounded("binary")[::-1])
    terms = result.details["terms"]["y"]
    assert "b times c" in terms or "c times b" in terms
    steps = sorted({float(knot) for term in terms for knot in re.findall(r"(?<!far )age is \w+ ([\d.]+)", term)})
    assert steps == pytest.approx([32, 48], abs=0.2)
    assert any(" e is " in term and " d is " in term for term in terms)
    assert terms[0] in " ".join(result.notes)


def test_the_estimate_is_the_final_weights_applied_to_the_outcome():
    result = chd.fit(*confounded("binary")[::-1], estimand="att")
    design = result.design
    assert (result.estimate.final_weights * (2 * design.d - 1)) @ design.y == pytest.approx(result.params["d"])


def test_on_linear_data_it_is_the_lasso():
    data, formula = reference.data("wide"), reference.formula(reference.case("lasso", "lasso_ate_wide"))
    assert_same(chd.fit(formula, data), chd.fit(formula, data, "lasso_aipw"), within=0)


@pytest.mark.parametrize("binary", [False, True])
def test_the_learner_predicts_rows_that_it_never_saw(binary):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((4000, 8))
    index = 2 * (x[:, 0] > 0.5) + np.abs(x[:, 1]) - 1.4
    mean, training = expit(index) if binary else index, np.arange(4000) < 3000
    y = 1.0 * (rng.random(4000) < mean) if binary else mean + rng.standard_normal(4000)
    predicted = splines.learn(Sample(x, 1.0 * training), np.where(training, y, 0), binary=binary, seed=0)
    assert np.var((predicted - mean)[~training]) < 0.1 * mean.var()


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_stepwise_ends_where_no_single_move_pays(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((100, 12)) + rng.standard_normal((100, 1))
    y, prices = (
        x @ (rng.standard_normal(12) * (rng.random(12) < 0.5)) / 2 + rng.standard_normal(100),
        rng.uniform(3, 9, 12),
    )
    positions, slopes = stepwise(np.cov(np.column_stack([x, y]).T, ddof=0), prices, 1, 4, 12, 100, True)
    chosen = set(positions)
    assert 0 in chosen
    assert slopes == pytest.approx(np.linalg.lstsq(np.column_stack([np.ones(100), x[:, positions]]), y)[0][1:])

    def cost(columns):
        design = np.column_stack([np.ones(100), x[:, sorted(columns)]])
        return np.linalg.lstsq(design, y)[1][0] + prices[sorted(columns)].sum()

    assert all(cost(chosen ^ {j}) > cost(chosen) - 1e-5 for j in range(1, 12))


def test_few_clusters_do_not_hide_plain_signal():
    data, formula = confounded("binary")
    result = chd.fit(formula, data.assign(site=data.index % 12), cluster="site")
    assert abs(result.params["d"] - 1) < 3 * result.bse["d"] < 0.4


def test_terms_do_not_single_out_wild_rows():
    """A term that fitted them would hide their noise from the standard error."""
    data, formula = confounded("binary")
    wild = data.nlargest(2, "b").index
    data.loc[wild, "y"] += 200
    result = chd.fit(formula, data)
    assert result.design.on_index(result.estimate.riesz.residual)[wild].min() > 150


def test_the_search_never_holds_its_candidates_for_every_row():
    data = chd.datasets.simulate("corners", 60_000, 50)
    chd.fit("y ~ d | .", data.iloc[:1000])  # compiling takes memory too
    tracemalloc.start()
    result = chd.fit("y ~ d | .", data, n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.details["terms"]["y"]
    assert peak < 5 * result.design.x.nbytes  # the candidates alone would be ten times it


@pytest.mark.parametrize("feature", ["clusters", "continuous"])
def test_blocks_of_rows_change_no_answer(feature, monkeypatch):
    data = chd.datasets.simulate("corners", 3000, 12, feature=feature)
    whole = chd.fit("y ~ d | .", data, **data.attrs["options"])
    monkeypatch.setattr(dense, "_BLOCK", 1)
    assert_same(chd.fit("y ~ d | .", data, **data.attrs["options"]), whole, within=1e-6)


def panel(bends):
    """Units' own levels of age make a step in it unlike any step in its deviations."""
    rng = np.random.default_rng(5)
    unit, year = np.divmod(np.arange(2400), 8)
    level, (b, c) = rng.standard_normal(300)[unit], rng.standard_normal((2, 2400))
    age = 40 + 8 * level + 6 * rng.standard_normal(2400)
    hidden = 2 * (np.abs(age - 40) > 8) + b * c if bends else age / 10 + b
    d = hidden + level + year / 4 + rng.standard_normal(2400)
    y = d + 2 * hidden + 3 * level - year + rng.standard_normal(2400)
    return pd.DataFrame({"y": y, "d": d, "age": age, "b": b, "c": c, "unit": unit, "year": year})


@pytest.mark.parametrize("cluster", [None, "unit"])
def test_it_searches_under_fixed_effects(cluster):
    formula, options = "y ~ d | age + b + c", {"absorb": "unit + year", "cluster": cluster}
    ours, linear = (chd.fit(formula, panel(True), method, **options) for method in ("auto", "double_selection"))
    assert abs(ours.params["d"] - 1) < 3 * ours.bse["d"] < 0.1
    assert abs(linear.params["d"] - 1) > 10 * linear.bse["d"]
    knots = re.findall(r"(?<!far )age is \w+ ([\d.]+)", " ".join(ours.details["terms"]["y"]))
    assert sorted(set(map(float, knots))) == pytest.approx([32, 48], abs=0.2)
    ours, linear = (chd.fit(formula, panel(False), method, **options) for method in ("auto", "double_selection"))
    assert_same(ours, linear, within=0)


def test_signal_with_long_tails_is_not_taken_for_uneven_noise():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((3000, 6))
    d = 1 * (x[:, 0] + rng.logistic(size=3000) > 0)
    y = (
        d
        + x[:, 0] ** 2 * x[:, 1]
        + x[:, 2] ** 2 * x[:, 3] ** 2
        + x[:, 4] * x[:, 5] * (1 + x[:, 0])
        + rng.standard_normal(3000)
    )
    result = chd.fit("y ~ d | .", pd.DataFrame(x, columns=list("abcefg")).assign(y=y, d=d))
    assert result.estimate.riesz.residual.std() < 1.1
