import numpy as np
import pytest

from causalhd.design.sampling import Sampling
from causalhd.inference import Estimate
from causalhd.scores.cross_fitted import pooled


@pytest.mark.parametrize("count", [3, 4])
def test_repeats_are_pooled_by_medians(count):
    rng = np.random.default_rng(count)
    values, variances = rng.standard_normal(count), rng.uniform(1, 2, count)
    estimates = [Estimate(value, covariance=variance) for value, variance in zip(values, variances)]
    one = pooled(estimates, Sampling(np.ones(1)), np.ones(1))
    assert one.params[0] == pytest.approx(np.median(values))
    assert one.covariance[0, 0] == pytest.approx(np.median(variances + (values - np.median(values)) ** 2))
