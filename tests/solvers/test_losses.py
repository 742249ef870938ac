import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor

from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Calibrated, Poisson
from causalhd.solvers.newton import Newton, Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.sample import Sample


@pytest.fixture
def x():
    return np.random.default_rng(0).standard_normal((300, 5))


def test_poisson_regression(x):
    y = np.random.default_rng(1).poisson(np.exp(x[:, 0])).astype(float)
    problem = Newton(Sample(x), Poisson(y))
    minimise(problem, Penalty(np.zeros(5)))
    expected = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12).fit(x, y)
    assert problem.coef[:, 0] == pytest.approx(expected.coef_, abs=1e-7)


@pytest.mark.parametrize("level", [0.0, 0.05])
def test_calibrated_odds_leave_the_penalty_as_the_largest_imbalance(x, level):
    y = (x[:, 0] + np.random.default_rng(1).logistic(size=300) > 0).astype(float)
    problem = Newton(Sample(x), Calibrated(y))
    minimise(problem, Penalty(np.full(5, level)))
    excess = (1 - y) * np.exp(problem.index) - y
    assert excess.mean() == pytest.approx(0, abs=1e-8)
    assert np.abs(excess @ x / 300).max() == pytest.approx(level, abs=1e-8)


def test_a_target_outside_the_other_rows_is_proved_unbounded(x):
    with pytest.raises(Unbounded) as error:
        minimise(Newton(Sample(x), Calibrated((x[:, 2] > 0) * 1.0)), Penalty(np.full(5, 0.01)))
    assert np.abs(error.value.coef).argmax() == 2
