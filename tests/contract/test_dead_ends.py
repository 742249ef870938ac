"""Every refusal ends with a call that works, unless it is one of the few that no call can help."""

import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from tests.contract.cases import adding, adjusts, cross_section, every, first, once, two_arms
from tests.refusals import follow, pasted

# By a phrase of the message. Each of these says what data would help.
BEYOND_ANY_CALL = {
    "and an interval needs 10. Add data": "no method has an interval for an arm of under 10 rows",
    "events and 5 non-events": "nor for an arm with hardly any events",
    "Cluster at a finer level": "leaving cluster= out would run, and give an interval that is far too short",
    "Remove controls that determine": "only the user knows whether a control that fixes the treatment confounds it",
}


def noise(rows, columns):
    return pd.DataFrame(np.random.default_rng(5).standard_normal((rows, columns))).add_prefix("noise")


def wide(t):
    return t.iloc[:120].join(noise(120, 150))


def few_treated(t, count):
    return t[(t.d == 0) | (t.d.cumsum() <= count)]


AWKWARD = {
    "a region without treated rows": lambda t: t.assign(d=t.d * (t.x3 < 0.5)),
    "steep assignment": lambda t: t.assign(d=(6 * t.x1 + noise(400, 1).noise0 > 0) * 1),
    "separation by a sum": lambda t: t.assign(d=(t.x1 + t.x2 + t.x3 > 0) * 1),
    "separation by a step": lambda t: t.assign(d=(t.x1 > 0) * 1),
    "more controls than rows": wide,
    "nearly as many controls as an arm has rows": lambda t: t.iloc[:150].join(noise(150, 28)),
    "a small arm": lambda t: few_treated(t, 14),
    "a tiny arm": lambda t: few_treated(t, 6),
    "rare events": lambda t: t.assign(y=(t.y > t.y.quantile(0.97)) * 1),
    "rare levels": lambda t: t.assign(g=first(t.g, 40, "rare" + (t.index // 2).astype(str))),
    "a level in one arm": lambda t: t.assign(g=t.g.mask((t.d == 0) & (t.index < 60), "only")),
    "a part of the outcome": lambda t: t.assign(part=t.y - 0.5 * t.x1),
}


def assert_no_dead_end(case, data=None, formula=None, **options):
    data = case.data if data is None else data
    try:
        case.fit(data, formula, **options)
    except chd.CausalError as error:
        if not any(phrase in str(error) for phrase in BEYOND_ANY_CALL) or " Try: " in str(error):
            assert np.isfinite(pasted(str(error), data, **options).params).all()


@once(two_arms)
@pytest.mark.parametrize("fault", AWKWARD)
def test_awkward_data(case, fault):
    assert_no_dead_end(case, AWKWARD[fault](case.data), "y ~ d | .")


@every(lambda case: adjusts(case) and not two_arms(case))
def test_more_controls_than_rows_with_other_treatments(case):
    data = wide(case.data)
    assert_no_dead_end(case, data, adding(case, " + ".join(data.filter(like="noise"))))


@once(lambda case: adjusts(case) and "keep" in case.method.supports)
def test_too_many_kept_controls(case):
    data = wide(case.data)
    names = data.filter(like="noise").columns
    assert_no_dead_end(case, data, adding(case, " + ".join(names)), keep=" + ".join(names[:70]))


@once(lambda case: two_arms(case) and "cluster" in case.method.supports)
@pytest.mark.parametrize("count", [3, 12])
def test_few_clusters(case, count):
    assert_no_dead_end(case, case.data.assign(c=np.arange(400) % count), cluster="c")


@once(lambda case: adjusts(case) or case.name == "rd")
def test_a_bad_value_of_any_option(case):
    for option in case.method.options.keys() - {"running", "num_trees"}:
        assert_no_dead_end(case, **{option: "nonsense"})


@pytest.mark.parametrize(
    ("method", "options", "kept"),
    [
        ("auto", {"estimand": "coefficient", "clip": 0.1}, {}),
        ("cbps", {"moments": "over", "solver": "cvxpy"}, {"moments": "over"}),
        ("sbw", {"augment": False, "top_up": True}, {"augment": False}),
        ("sbw", {"constraints": lambda w, x: 1 / 0}, {}),
        ("rcal", {"family": "poisson", "folds": 3}, {"folds": 3}),
        ("matching", {"neighbors": 300}, {}),
        ("matching", {"variance": "jackknife", "bias_correction": False}, {"bias_correction": False}),
        ("mave_sdr", {"dim": 2, "max_dim": 1}, {"dim": 2}),
        ("mave_sdr", {"draws": 50}, {}),
        ("debiased_lasso", {"mu": 0.1}, {"mu": 0.1, "direction": "jm"}),
        ("debiased_lasso", {"top_up": True, "refit": False}, {"refit": False}),
        ("dml", {"learner": "cv_lasso", "c": 1.0}, {"learner": "cv_lasso"}),
        ("dml", {"folds": np.zeros(400)}, {}),
        ("dml", {"folds": "g", "repeats": 2}, {}),
        ("lasso_aipw", {"family": "binomial"}, {}),
        ("lasso_aipw", {"estimand": "qte", "family": "gaussian"}, {}),
        ("lasso_aipw", {"estimand": "qte", "quantiles": [2]}, {}),
        ("lasso_aipw", {"estimand": "qte", "grid": [0.0, 0.1]}, {}),
        ("lasso_aipw", {"top_up": "no"}, {"top_up": False}),
        ("lasso_aipw", {"clip": "0.05"}, {"clip": 0.05}),
        ("matching", {"neighbors": 2.0}, {"neighbors": 2}),
        ("lasso_aipw", {"published": "no"}, {}),
    ],
)
def test_options_at_odds_keep_the_method_and_the_rest(method, options, kept):
    data, formula, _ = cross_section("binary", False)
    result = follow(formula, data, method, **options)
    assert (result.method, result.run.chosen) == (method, kept)
    assert result.estimand == options.get("estimand", result.estimand)


def refusal(*arguments, **options):
    with pytest.raises(chd.CausalError) as caught:
        chd.fit(*arguments, **options)
    return str(caught.value)


def test_trimming_that_leaves_too_few_rows():
    data, formula, _ = cross_section("binary", False)
    assert follow(formula, data, trim=0.49, match="after trimming").nobs == 400


def test_another_method_answers_the_same_question():
    data, formula, _ = cross_section("binary", False)
    assert follow("y ~ d | .", wide(data), "aipw", estimand="att", clip=0.01).estimand == "att"
    message = refusal(formula, data, "double_selection", learner="cv_lasso")
    assert pasted(message, data).estimand == "coefficient"
    assert "The call below" not in message


def test_a_change_of_question_is_announced():
    data, formula, _ = cross_section("binary", False)
    coarse = data.assign(y=(data.y > 0) * 1)
    assert "has another estimand, 'ate'" in refusal(formula, coarse, "lasso_aipw", estimand="qte")
    assert "only for the rows that trimming leaves" in refusal(formula, AWKWARD["a level in one arm"](data))
    kept = " + ".join(f"noise{j}" for j in range(70))
    assert "does without keep=" in refusal("y ~ d | .", wide(data), "lasso_aipw", keep=kept)


def test_the_refusals_of_compare_end_with_a_call():
    data = wide(cross_section("binary", False)[0])
    comparison = chd.compare("y ~ d | .", data, ["lasso_aipw", "regression", "double_selection"], estimand="att")
    assert [pasted(reason, data).estimand for reason in comparison.refusals.values()] == ["att", "att"]
    for formula, methods, options in (
        ("y ~ d | .", ["regression", "aipw"], {}),
        ("y ~ d | x1^2", ["regression"], {}),
        ("y ~ d | x1", ["regression", "dml"], {"fold": 3}),
    ):
        with pytest.raises(chd.CausalError) as caught:
            chd.compare(formula, data, methods, **options)
        assert pasted(str(caught.value), data).nobs == 120


@pytest.mark.parametrize(
    ("forest", "formula", "options"),
    [
        (chd.regression_forest, "y ~ x1", {"min_nodesize": 20}),
        (chd.regression_forest, "y ~ x1", {"sample_fraction": 0.9}),
        (chd.regression_forest, "y ~ x2 + x1^2", {}),
        (chd.quantile_forest, "y ~ x1", {"quantiles": [50]}),
        (chd.moment_forest, "y ~ x1", {"b": np.arange(400.0)[:, None], "a": np.ones((400, 1, 1)), "target": 1}),
    ],
)
def test_the_refusals_of_forests_end_with_a_call(forest, formula, options):
    data = cross_section("binary", False)[0]
    with pytest.raises(chd.CausalError, match=rf"Try: chd\.{forest.__name__}\(") as caught:
        forest(formula, data, num_trees=100, **options)
    assert len(pasted(str(caught.value), data, **options).predict()) == 400
