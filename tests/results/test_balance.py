import pickle

import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from causalhd.design.build import build_design
from causalhd.design.request import Request
from causalhd.design.table import Table
from causalhd.results.balance import balance
from tests import reference

CONTROLS = ["x3", "x1", "x8", "x2"]
TERMS = " + ".join(CONTROLS)


@pytest.fixture(scope="module")
def data():
    data = reference.data("narrow").sample(frac=1, random_state=0)
    return data.assign(x1=100 + 20 * data.x1, s=np.random.default_rng(0).uniform(0.5, 2, len(data)))


def moments(data, weights):
    mean = np.average(data[CONTROLS], axis=0, weights=weights)
    return mean, np.average((data[CONTROLS] - mean) ** 2, axis=0, weights=weights)


@pytest.mark.parametrize("method", ["ipw", "lasso_aipw", "sbw"])
def test_the_table_is_what_the_returned_weights_give(data, method):
    result = chd.fit(f"y ~ d | {TERMS}", data, method, estimand="att", weights="s")
    table, sd = result.balance(), np.sqrt(moments(data, data.s)[1])
    assert isinstance(table, pd.DataFrame) and list(table.index) == CONTROLS
    assert table.sd.to_numpy() == pytest.approx(sd)
    for stage, weights in (("before", data.s), ("after", result.weights)):
        control, treated = (moments(data, weights * (data.d == arm)) for arm in (0, 1))
        assert table[stage].to_numpy() == pytest.approx((treated[0] - control[0]) / sd)
        assert table[f"var_ratio_{stage}"].to_numpy() == pytest.approx(treated[1] / control[1])
    assert table.off_target.to_numpy() == pytest.approx(table.after.abs())
    by_arm = result.weights.groupby(data.d)
    assert table.arms.effective_size.tolist() == pytest.approx(by_arm.agg(lambda w: w.sum() ** 2 / (w @ w)).tolist())
    assert table.arms.largest_weight.tolist() == pytest.approx((by_arm.max() / by_arm.sum()).tolist())


@pytest.mark.parametrize("method", ["aipw", "sbw"])
def test_a_regression_adjustment_balances_its_controls(data, method):
    table = chd.fit(f"y ~ d | {TERMS}", data, method).balance()
    assert table.before.abs().max() > 0.3
    assert table["final"].abs().max() < 1e-9


def test_it_prints_and_pickles_with_its_arms(data):
    table = pickle.loads(pickle.dumps(chd.fit(f"y ~ d | {TERMS}", data, "cbps").balance()))
    assert all("effective_size" in text and "x8" in text for text in (str(table), table._repr_html_()))
    assert "x1" in str(table.sort_values("before").tail(1))


def test_several_arms_and_instruments(data):
    """The table needs only a design and weights, so any weights serve to check which rows it compares."""
    for formula, arm in ((f"y_arm ~ C(arm) | {TERMS}", data.arm), (f"y_iv ~ d_iv | {TERMS} | z", data.z)):
        design = build_design(Request(formula, *[None] * 7), Table(data))
        estimate = chd.Estimate(0.0, weights=data.s.to_numpy()[design.rows])
        table = balance(design, estimate, "ate" if "arm" in formula else "late")
        means = np.array([moments(data, data.s * (arm == k))[0] for k in sorted(arm.unique())])
        expected = (means[1:] - means[0]) / data[CONTROLS].std(ddof=0).to_numpy()
        assert table["after"].to_numpy().reshape(4, -1) == pytest.approx(expected.T)
        assert table.arms.rows.tolist() == arm.value_counts().sort_index().tolist()


def test_a_control_that_is_constant_in_an_arm_has_no_variance_ratio(data):
    data = data.assign(rare=(data.d == 1) & (data.x4 > 2.2))
    table = chd.fit("y ~ d | x1 + rare", data, "calibration", estimand="atc").balance()
    assert table.var_ratio_after.isna().tolist() == [False, True]


def test_a_fit_without_weights_is_refused(data):
    with pytest.raises(chd.CausalError, match="no weights"):
        chd.fit(f"y_cont ~ d_cont | {TERMS}", data, "double_selection").balance()
