import pickle

import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from causalhd import CausalError
from tests import reference

FORMULA = "y ~ x1 + x2 + x3"


def causal_moment(data):
    terms = np.column_stack([np.ones(len(data)), data.d])
    return terms * data.y.to_numpy()[:, None], terms[:, :, None] * terms[:, None, :]


def test_means_and_quantiles_are_those_under_the_weights():
    data = reference.data("narrow").assign(w=lambda t: 1 + t.x3.abs(), y=lambda t: t.y.round(1))
    data.loc[::7, "x1"] = data.loc[3, "y"] = np.nan
    y, options = data.y.fillna(0).to_numpy(), {"num_trees": 60, "weights": "w", "cluster": "cluster"}
    means = chd.regression_forest(FORMULA, data, **options)
    assert means.predict().fillna(0).to_numpy() == pytest.approx(means.weights(None) @ y)
    assert means.predict().isna().tolist() == data.y.isna().tolist()
    forest = pickle.loads(pickle.dumps(chd.quantile_forest(FORMULA, data, quantiles=[0.7, 0.2], **options)))
    weights = forest.weights(data[:30]).toarray()
    expected = [np.quantile(y, [0.7, 0.2], weights=row, method="inverted_cdf") for row in weights]
    assert (forest.predict(data[:30]).to_numpy() == expected).all()


def test_quantile_cuts_find_a_change_of_spread():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(-1, 1, (2000, 10))).add_prefix("x")
    data["y"] = rng.standard_normal(2000) * (1 + (data.x1 > 0))
    forest = chd.quantile_forest("y ~ .", data, num_trees=100)
    assert forest.variable_importance().index[0] == "x1"
    assert forest.predict()[0.9].groupby(data.x1 > 0).mean().to_numpy() == pytest.approx([1.28, 2.56], abs=0.25)


def test_the_causal_moment_as_arrays_or_a_function_is_the_causal_forest():
    data = reference.data("narrow")
    b, a = causal_moment(data)
    options = {"num_trees": 10, "min_node_size": 15, "group_size": 1}
    arrays = chd.moment_forest(FORMULA, data, b=b, a=a, target=1, **options).predict(data[:40])
    for jacobian in (None, lambda theta, rows: -a[rows]):
        given = {"psi": lambda theta, rows: b[rows] - a[rows] @ theta, "jacobian": jacobian, "start": [0, 0]}
        found = chd.moment_forest(FORMULA, data, target=1, **given, **options).predict(data[:40])
        assert found.to_numpy() == pytest.approx(arrays.to_numpy())
    options = {"num_trees": 100, "min_node_size": 15}
    uncentred = {"y_hat": np.zeros(len(data)), "d_hat": 0.5, "stabilize_splits": False, "refine": False}
    causal = chd.fit("y ~ d | x1 + x2 + x3", data, "causal_forest", **uncentred, **options).get_prediction()
    moment = chd.moment_forest(FORMULA, data, b=b, a=a, target=1, **options).get_prediction()
    for name in ("mean", "forest_se"):
        assert moment.summary_frame()[name].to_numpy() == pytest.approx(causal.summary_frame()[name].to_numpy())


def test_a_moment_that_is_not_linear():
    """The log of a Poisson mean is the log of the weighted mean."""
    data = reference.data("narrow").assign(y=lambda t: np.random.default_rng(0).poisson(np.exp(2 + t.x1 / 2)))
    y = data.y.to_numpy()
    forest = chd.moment_forest(FORMULA, data, psi=lambda t, rows: y[rows] - np.exp(t), start=0, num_trees=6)
    found = forest.predict(data[:50])
    assert found.to_numpy() == pytest.approx(np.log(forest.weights(data[:50]) @ y))
    assert np.corrcoef(found, data.x1[:50])[0, 1] > 0.9


def test_row_order_and_units_do_not_matter():
    data = reference.data("narrow")
    moved = data.sample(frac=1, random_state=0).assign(y=lambda t: 1e9 + 1e6 * t.y, x1=lambda t: 1e-8 * t.x1)
    before, after = (chd.regression_forest(FORMULA, t, num_trees=200).get_prediction() for t in (data, moved))
    assert ((after.conf_int().sort_index() - 1e9) / 1e6).to_numpy() == pytest.approx(
        before.conf_int().to_numpy(), abs=1e-6
    )


def test_tuning_smooths_noise():
    data = reference.data("narrow")[:300].assign(y=np.random.default_rng(0).standard_normal(300))
    plain, tuned = (chd.regression_forest(FORMULA, data, num_trees=100, tune=tune) for tune in (False, True))
    assert tuned.predict().std() < 0.7 * plain.predict().std()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: chd.regression_forest("y ~ d | x1", t), r"no '\|'"),
        (lambda t: chd.regression_forest("y ~ 1", t), "needs a covariate"),
        (lambda t: chd.regression_forest(FORMULA, t, num_tree=5), "Did you mean 'num_trees'"),
        (lambda t: chd.quantile_forest(FORMULA, t, quantiles=[1]), "between 0 and 1"),
        (lambda t: chd.quantile_forest(FORMULA, t, num_trees=2).get_prediction(), "Intervals are for"),
        (lambda t: chd.quantile_forest(FORMULA, t, num_trees=2).predict(), "No tree"),
        (lambda t: chd.moment_forest(FORMULA, t, b=t.y), "Give b= and a="),
        (lambda t: chd.moment_forest(FORMULA, t, b=t.y[:5], a=t.d), "600 rows"),
        (lambda t: chd.moment_forest(FORMULA, t, b=t.y, a=t.d / 0), "missing or infinite"),
        (lambda t: chd.moment_forest(FORMULA, t, b=t.y, a=0 * t.d), "no unique solution"),
        (lambda t: chd.moment_forest(FORMULA, t, b=t.y, a=t.d, target=1), "target="),
        (lambda t: chd.moment_forest(FORMULA, t, psi=lambda theta, rows: theta, start=[0, 0]), "shape"),
        (lambda t: chd.moment_forest(FORMULA, t, psi=lambda theta, rows: rows + np.exp(theta), start=0), "start="),
    ],
)
def test_refusals(call, message):
    with pytest.raises(CausalError, match=message):
        call(reference.data("narrow"))
