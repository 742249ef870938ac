import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from causalhd.registry import REGISTRY


@pytest.fixture
def fitted():
    """A method whose conditional effect is the standardised control itself."""

    def echo(design):
        return chd.Estimate(0.0, design.y - design.y.mean(), predict=lambda x: (design.x if x is None else x)[:, 0])

    chd.register("echo")(echo)
    yield lambda data: chd.fit("y ~ d | x", data, "echo")
    del REGISTRY["echo"]


def sample():
    rng = np.random.default_rng(0)
    columns = {"y": rng.normal(size=100), "d": rng.integers(2, size=100), "x": rng.normal(size=100)}
    return pd.DataFrame(columns, index=np.arange(100)[::-1] // 2)


def test_effects_follow_the_callers_rows_and_incomplete_ones_have_none(fitted):
    data = sample()
    data.iloc[3, 2] = np.nan
    expected = ((data.x - data.x.mean()) / data.x.std(ddof=0)).rename("d")
    result = fitted(data)
    pd.testing.assert_series_equal(result.predict(), expected)
    pd.testing.assert_series_equal(result.predict(data[["x"]].iloc[:6]), expected.iloc[:6])


def test_effects_on_a_probability_are_possible(fitted):
    effects = fitted(sample().assign(y=lambda t: t.y > 0)).predict()
    assert (effects.min(), effects.max()) == (-1, 1)
