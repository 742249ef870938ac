"""Refined predictions err less than the honest forest's, and change nothing else."""

import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from tests.refusals import follow

NEW = 300
SURFACES = {
    "a trend": (lambda x: 1 + x[:, 1] / 2 + x[:, 2] / 3, 0.6),
    "steps and products": (lambda x: 4 * (x[:, 1] > 0) * x[:, 2] + 3 * x[:, 3] ** 2 + 4 * (x[:, 4] > 0.5), 0.8),
    "a constant": (lambda x: np.ones(len(x)), 1.2),
}


def drawn(effect, seed=0, arms=2, n=1500):
    rng = np.random.default_rng(seed)
    x, d = rng.normal(size=(n, 10)), rng.integers(arms, size=n)
    y = x[:, 0] + (d == 1) * effect(x) + rng.normal(size=n)
    return pd.DataFrame(x).add_prefix("x").assign(d=d, y=y), effect(x)


def fit(data, formula="y ~ d | .", **options):
    return chd.fit(formula, data, "causal_forest", num_trees=300, **options)


@pytest.mark.parametrize("name", SURFACES)
def test_the_error_on_new_rows_and_out_of_bag(name):
    effect, most = SURFACES[name]
    squares = np.zeros((2, 2))
    for seed in range(3):
        data, truth = drawn(effect, seed)
        for own, refine in zip(squares, (True, False)):
            result = fit(data[NEW:], refine=refine)
            own[0] += np.mean((result.predict(data[:NEW]) - truth[:NEW]) ** 2)
            own[1] += np.mean((result.predict() - truth[NEW:]) ** 2)
    assert (np.sqrt(squares[0] / squares[1]) < most).all()


def test_one_arm_s_trend_does_not_pass_for_another_s():
    data, truth = drawn(SURFACES["a trend"][0], arms=3, n=3000)
    refined, plain = (
        (fit(data, "y ~ C(d) | .", refine=own).predict() - np.column_stack([truth, 0 * truth])).std()
        for own in (True, False)
    )
    assert refined.iloc[0] < 0.7 * plain.iloc[0]
    assert refined.iloc[1] < 0.15


def test_averages_and_tests_do_not_use_them():
    data, _ = drawn(SURFACES["a trend"][0])
    refined, plain = fit(data), fit(data, refine=False)
    pd.testing.assert_frame_equal(refined.summary_frame(), plain.summary_frame())
    pd.testing.assert_frame_equal(refined.calibration_test().summary_frame(), plain.calibration_test().summary_frame())


def test_they_are_saved_and_are_what_get_prediction_shows(tmp_path):
    data, _ = drawn(SURFACES["steps and products"][0])
    result = fit(data[NEW:])
    result.save(tmp_path / "forest")
    found = chd.load(tmp_path / "forest").get_prediction(data[:NEW])
    assert found.predicted_mean.to_numpy() == pytest.approx(result.predict(data[:NEW]).to_numpy())
    assert found.conf_int().mean(axis=1).to_numpy() == pytest.approx((found.predicted_mean - found.bias).to_numpy())


def test_the_published_forests_have_none():
    data, _ = drawn(SURFACES["a trend"][0], n=400)
    pd.testing.assert_series_equal(
        fit(data, published=True).predict(), fit(data, published=True, refine=False).predict()
    )
    follow("y ~ d | .", data, "causal_forest", num_trees=100, variant="propensity", refine=True, match="refine=")
