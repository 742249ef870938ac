import numpy as np
import pytest
from scipy.special import logit as log_odds

from causalhd.solvers.losses import Logistic
from causalhd.solvers.newton import Newton
from causalhd.solvers.sample import Sample


@pytest.mark.parametrize("seed", range(6))
def test_a_logit_on_many_equal_rows_converges_though_their_rounding_errors_add_up(seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(4, size=400_000)
    y = (rng.random(len(group)) < rng.uniform(0.1, 0.5, 4)[group]) * 1.0
    fit = Newton(Sample((group[:, None] == np.arange(1, 4)) - 0.25), Logistic(y)).refitted(np.arange(3))
    assert np.abs(fit.index - log_odds(np.bincount(group, y) / np.bincount(group))[group]).max() < 1e-7
