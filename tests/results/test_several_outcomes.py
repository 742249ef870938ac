import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from causalhd.learners import plug_in
from tests.refusals import follow

X = "x1 + x2 + x3"


def table(n=600, seed=0):
    rng = np.random.default_rng(seed)
    x1, x2, x3, noise = rng.standard_normal((4, n))
    d = (0.5 * x1 + rng.logistic(size=n) > 0) * 1
    y1, y2 = 0.3 * d + x1 + noise, x2 + 0.7 * noise + 0.7 * rng.standard_normal(n)
    return pd.DataFrame({"y1": y1, "y2": y2, "d": d, "x1": x1, "x2": x2, "x3": x3})


DATA = table()
GROUPS = {"firm": np.arange(600) % 60, "region": np.arange(600) % 5, "year": np.arange(600) // 50}


@pytest.mark.parametrize("sampling", [{}, {"cluster": "firm"}, {"cluster": "firm", "strata": "region"}], ids=str)
def test_the_error_of_a_difference_is_that_of_its_own_fit(sampling):
    data, options = DATA.assign(**GROUPS), {"method": "aipw", "small_sample": False, **sampling}
    both = chd.fit(f"y1 + y2 ~ d | {X}", data, **options).t_test("y1 = y2")
    own = chd.fit(f"I(y1 - y2) ~ d | {X}", data, **options)
    np.testing.assert_allclose(both.summary_frame(), own.summary_frame(), rtol=1e-8)


def test_outcomes_on_different_rows_covary_through_the_rows_that_they_share():
    data = DATA.assign(y1=DATA.y1.where(DATA.index >= 150), y2=DATA.y2.where(DATA.index < 500))
    result = chd.fit("y1 + y2 ~ d", data, "regression", small_sample=False)
    arms = data.groupby("d")[["y1", "y2"]]
    errors = (data[["y1", "y2"]] - arms.transform("mean")) / arms.transform("count")
    np.testing.assert_allclose(result.cov_params(), errors.fillna(0).T @ errors.fillna(0))
    assert (result.nobs, result["y1"].nobs, result["y2"].nobs) == (600, 450, 500)
    assert "different rows" in result.notes[0] and "450 (y1)" in str(result)


@pytest.mark.parametrize("options", [{"cluster": "firm"}, {"cluster": "firm + year"}, {"absorb": "year"}, {}], ids=str)
def test_tied_rows_are_ordered_for_each_outcome_as_in_its_own_fit(options):
    data = DATA.assign(**GROUPS).round({"x1": 0, "x2": 0})
    result = chd.fit("y1 + y2 ~ d | x1 + x2", data, "dml", **options)
    for name in ("y1", "y2"):
        own = chd.fit(f"{name} ~ d | x1 + x2", data, "dml", **options)
        assert (result[name].design.rows == own.design.rows).all()
        np.testing.assert_allclose(result.summary_frame().loc[name], own.summary_frame().iloc[0], rtol=1e-8)


def test_the_order_of_the_rows_does_not_matter():
    data = DATA.assign(**GROUPS, y2=DATA.y2.where(DATA.x3 < 1)).round({"x1": 0, "x2": 0})
    result, shuffled = (chd.fit("y1 + y2 ~ d | x1 + x2", rows, "dml", cluster="firm") for rows in (data, data[::-1]))
    np.testing.assert_allclose(shuffled.cov_params(), result.cov_params(), rtol=1e-6)


def test_a_dot_leaves_out_every_outcome():
    data = DATA.rename(columns={"y2": "y.2"}).assign(y3=np.exp(DATA.y1 + DATA.y2))
    result = chd.fit("I(y1 + 0.5) + `y.2` + log(y3) ~ d | .", data, keep=".")
    assert list(result.params.index) == ["I(y1 + 0.5)", "y.2", "log(y3)"]
    assert all(sorted(own.design.names) == ["x1", "x2", "x3"] for own in result.results.values())
    assert isinstance(chd.fit(f"I(y1 + y2) ~ d | {X}", DATA), chd.Results)


def test_an_outcome_keeps_its_verbs_under_a_dot_and_fixed_effects():
    data = DATA.assign(year=GROUPS["year"])
    own = chd.fit(f"y1 ~ d | {X}", data, absorb="year").group_effects("x3")
    assert np.allclose(chd.fit("y1 + y2 ~ d | .", data, absorb="year")["y1"].group_effects("x3").params, own.params)


def test_joint_inference_allows_for_the_correlation():
    twins = chd.fit(f"y1 + I(2 * y1) ~ d | {X}", DATA)
    np.testing.assert_allclose(twins.conf_int(joint=True), twins.conf_int(), rtol=0.02)
    assert twins.wald_test().df == 1
    result = chd.fit(f"y1 + y2 ~ d | {X}", DATA)
    assert 2.1 < ((result.conf_int(joint=True)[1] - result.params) / result.bse).min() < 2.24  # Bonferroni's
    assert (result.adjusted_pvalues() >= result.pvalues).all() and result.wald_test().df == 2


def test_a_weak_instrument_keeps_its_own_test():
    data = DATA.assign(z=np.random.default_rng(1).standard_normal(600) + 0.1 * DATA.d)
    result = chd.fit(f"y1 + y2 ~ d | {X} | z", data, "dml")
    assert result["y1"].estimate.weak is not None and "Anderson-Rubin" in str(result)
    np.testing.assert_allclose(result.summary_frame().loc["y2"], result["y2"].summary_frame().iloc[0])
    np.testing.assert_allclose(result.conf_int(joint=True).loc["y1"], result["y1"].conf_int(0.025).iloc[0])
    assert result.adjusted_pvalues().min() == pytest.approx(min(2 * result.pvalues.min(), 1))
    with pytest.raises(chd.CausalError, match=r"Try: result\['y1'\].wald_test\(\)"):
        result.wald_test()


def test_each_outcome_is_trimmed_as_in_its_own_fit():
    result = chd.fit(f"y1 + y2 ~ d | {X}", DATA, trim=0.35)
    own = chd.fit(f"y2 ~ d | {X}", DATA, trim=0.35)
    assert result["y2"].nobs == own.nobs < 600 and result.params["y2"] == pytest.approx(own.params.iloc[0])


def test_the_treatment_is_modelled_once(monkeypatch):
    fitted, loss_for = [], plug_in.loss_for
    monkeypatch.setattr(plug_in, "loss_for", lambda y, logistic: fitted.append(logistic) or loss_for(y, logistic))
    chd.fit(f"y1 + y2 + I(y1 * y2) ~ d | {X}", DATA, "lasso_aipw")
    assert sum(fitted) == 1


def test_it_is_shown_saved_and_compared(tmp_path):
    data = DATA.assign(arm=np.array(["a", "b", "c"])[np.arange(600) % 3])
    result = chd.fit(f"y1 + y2 ~ arm | {X}", data)
    assert list(result.params.index) == [f"{y}: {k}" for y in ("y1", "y2") for k in result["y1"].params.index]
    assert result.t_test(" = ".join(result.params.index[::2])).effect == pytest.approx(-np.diff(result.params[::2]))
    result.save(tmp_path / "saved")
    for loaded in (chd.load(tmp_path / "saved"), pickle.loads(pickle.dumps(result))):
        assert str(loaded) == str(result) and loaded["y2"].balance().equals(result["y2"].balance())
    axes = result.plot()
    assert len(axes.get_yticklabels()) == 4
    plt.close(axes.figure)
    np.testing.assert_allclose(chd.compare([result]).params, result.params)
    np.testing.assert_allclose(chd.compare(f"y1 + y2 ~ arm | {X}", data, ["auto"]).bse, result.bse)


def test_a_verb_of_one_outcome_says_where_it_is():
    result = chd.fit(f"y1 + y2 ~ d | {X}", DATA)
    with pytest.raises(chd.CausalError, match=r"Try: result\['y1'\].balance\(\)"):
        result.balance()
    with pytest.raises(chd.CausalError, match="Did you mean 'y1'"):
        result["Y1"]


def test_refusals_end_with_a_call_for_the_outcomes_that_can_be_fitted():
    data = DATA.assign(flat=1.0, copy=DATA.y2)
    assert list(follow(f"y1 + flat + y2 ~ d | {X}", data, match="outcome flat").results) == ["y1", "y2"]
    assert list(follow("y1 + y2 ~ d | x1 + copy", data, match="reproduces").results) == ["y1", "y2"]
    assert list(follow("y1 + y2 ~ d | x1 + y2", data, match="among the controls").results) == ["y1", "y2"]
