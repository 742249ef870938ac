import numpy as np
import pytest
from scipy.special import expit

import causalhd as chd


@pytest.mark.parametrize("method", ["lasso_aipw", "aipw", "regression", "ipw", "calibration", "auto"])
def test_a_shock_to_both_arms_of_large_clusters_leaves_their_degrees_of_freedom(method):
    """The treatment varies within clusters, so the shocks cancel and the error is that of independent rows."""
    ratios = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        cluster, x = rng.integers(12, size=12_000), rng.normal(size=12_000)
        d = rng.random(12_000) < expit(0.6 * x)
        data = {"y": d + x + rng.normal(size=12_000) + 0.3 * rng.normal(size=12)[cluster], "d": d, "x": x, "c": cluster}
        result = chd.fit("y ~ d | x", data, method, cluster="c")
        assert result.df_resid > 8
        ratios.append(result.bse.iloc[0] / chd.fit("y ~ d | x", data, method).bse.iloc[0])
    assert 0.85 < np.mean(ratios) < 1.25
