import numpy as np
import pytest
from scipy.special import expit

import causalhd as chd

RNG = np.random.default_rng(0)
A, B, U, NOISE = RNG.uniform(-1, 1, (4, 3000))


def study(chance):
    d = chance > (U + 1) / 2
    return {"y": d + A + B + NOISE, "d": d, "a": A, "b": B}


def test_the_empty_corner_of_a_smooth_propensity_is_noted_and_answered():
    result = chd.fit("y ~ d | a + b", study(expit(4 * (A + B))), estimand="att")
    assert any(note.startswith("Overlap is poor: where a >=") for note in result.notes)
    assert abs(result.params.iloc[0] - 1) < 2.5 * result.bse.iloc[0]


def test_the_same_corner_is_refused_if_the_arm_stops_there():
    with pytest.raises(chd.CausalError, match=r"Where a >= .* and b >= "):
        chd.fit("y ~ d | a + b", study(np.where((A > 0.2) & (B > 0.2), 1, expit(A + B))), estimand="att")
