"""A new row's controls never depend on the rows that are sent with it."""

import pickle

import numpy as np
import pandas as pd
import pytest

import causalhd as chd

pytestmark = pytest.mark.filterwarnings("ignore:The default of observed=False")  # pandas 2, on a user's groupby

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.normal(size=200), "g": rng.choice(list("abc"), 200), "d": np.arange(200) % 2})
DATA = DATA.assign(y=rng.normal(size=200), m=DATA.x.where(DATA.g != "a"))


def design_of(term):
    return pickle.loads(pickle.dumps(chd.fit(f"y ~ d | {term}", DATA, "double_selection").design))


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I(x > np.median(x))",
        "I(center(x) * abs(center(x)))",
        "I((x - mean(x)) / sd(x))",
        "I(x / x.abs().max())",
        "I(x / x.size)",
        "I(x - x[g == 'a'].mean())",
        "I(x.clip(*x.quantile([0.1, 0.9])))",
        "C(np.digitize(x, np.quantile(x, [0.3, 0.6])))",
        "I(x - x.groupby(g).transform('mean'))",
        "I(m.fillna(m.median())) + is.na(m)",
        "cut(x, 3)",
        "bs(x - x.min(), df=4)",
        "I(g.str.upper() == 'A')",
    ],
)
def test_what_a_term_learns_from_the_fit_is_replayed(term):
    design = design_of(term)
    assert design.n == len(DATA)
    for rows in ([0], [3, 4], np.flatnonzero(DATA.x.iloc[design.rows] > 1), np.arange(200)):
        assert design.controls.encode(DATA.iloc[design.rows[rows]])[0] == pytest.approx(design.x[rows])


@pytest.mark.parametrize(
    "term", ["I(x.rank())", "pd.qcut(x, 4)", "rank(x)", "I(x.cumsum())", "I(x.groupby(g).transform('rank'))"]
)
def test_what_cannot_be_replayed_is_refused_by_name(term):
    design = design_of(term)
    with pytest.raises(chd.CausalError, match="depends on the other rows") as refusal:
        design.controls.encode(DATA.head(3))
    assert term in str(refusal.value)


def test_a_spline_extends_beyond_the_fitted_range():
    assert np.isfinite(design_of("bs(x, df=4)").controls.encode({"x": [9.0]})[0]).all()


def test_a_term_that_fills_one_column_is_still_missing_with_another():
    data = DATA.assign(z=DATA.y.shift(5))
    assert chd.fit("y ~ d | I(m.fillna(0) > z)", data).nobs == 195
    assert chd.fit("y ~ d | I(m.fillna(z))", data).nobs == data.m.fillna(data.z).notna().sum() < 200
