"""With several outcomes, each equals its own fit."""

import numpy as np
import pytest

import causalhd as chd
from tests.contract.cases import every


@every()
def test_each_outcome_equals_its_own_fit(case):
    data, rng = case.data, np.random.default_rng(5)
    data["event"] = (data.y + 3 * rng.standard_normal(len(data)) > data.y.median()) * 1
    data["gappy"] = (data.y + rng.standard_normal(len(data))).where(rng.random(len(data)) > 0.1)
    names, right = ["y", "event", "gappy"], case.formula.removeprefix("y")
    if case.baseline().estimate.influence is None:
        with pytest.raises(chd.CausalError, match=r"no score.* Try: chd.fit"):
            case.fit(data, " + ".join(names) + right)
        return
    result, each = case.fit(data, " + ".join(names) + right), [case.fit(data, name + right) for name in names]
    np.testing.assert_allclose(result.summary_frame(), np.vstack([own.summary_frame() for own in each]), rtol=1e-6)
    covariance, k = result.cov_params().to_numpy(), len(each[0].params)
    np.testing.assert_allclose(covariance[k : 2 * k, k : 2 * k], each[1].cov_params(), rtol=1e-6)
    assert np.linalg.eigvalsh(covariance).min() > 0 and covariance[0, 2 * k] > 0
