import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from tests.refusals import follow


def three_arms(n=1500):
    """The chances depend on `u`, which also moves the outcome and is not a control."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "u": rng.integers(0, 2, n)})
    data = data.assign(pa=0.6 - 0.4 * data.u, pc=0.2 + 0.4 * data.u)
    draw = rng.random(n)
    arm = (draw > data.pa) * 1 + (draw > data.pa + 0.2)
    return data.assign(arm=np.array(list("abc"))[arm], y=arm + data.x + 2 * data.u + rng.normal(size=n))


@pytest.mark.parametrize("method", ["auto", "farrell", "dml", "causal_forest"])
def test_a_chance_for_each_arm(method):
    result = chd.fit("y ~ arm | x", three_arms(), method, propensity={"a": "pa", "b": 0.2, "c": "pc"})
    assert (np.abs(result.params - [1, 2]) < 3 * result.bse).all()
    assert not any("expects" in note for note in result.notes)


def test_sizes_that_contradict_the_chances_are_noted():
    result = chd.fit("y ~ arm | x", three_arms(), propensity=dict.fromkeys("abc", 0.33))
    assert any("expects 500 / 500 / 500" in note for note in result.notes)


@pytest.mark.parametrize("given", [0.3, {"a": 0.5, "b": 0.5}, dict.fromkeys("abc", 0.5), [0.4, 0.2, 0.4]])
def test_chances_that_cannot_be(given):
    assert follow("y ~ arm | x", three_arms(), propensity=given, match="propensity").nobs == 1500


def test_an_instrument_that_repeats_a_control_is_left_out():
    data = three_arms().assign(copy=lambda t: 2 * t.x, dose=lambda t: t.u + t.y)
    result = chd.fit("y ~ dose | x | u + copy", data, "lasso_iv")
    assert result.params.equals(chd.fit("y ~ dose | x | u", data, "lasso_iv").params)
    assert any("repeat a control: copy" in note for note in result.notes)
