import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from causalhd.inference import Estimate
from causalhd.inference.variance import Sampling
from causalhd.learners.named import FixedLasso, find_learner
from causalhd.scores.cross_fitted import cross_fitted_doubly_robust, pooled
from causalhd.scores.propensity import Arms
from causalhd.solvers.sample import Sample
from tests import reference


@pytest.mark.parametrize(("estimand", "target"), [("ate", None), ("att", 1)])
@pytest.mark.parametrize(
    "learners",
    [
        (FixedLasso(1e-12), FixedLasso(1e-12)),
        (
            find_learner(LinearRegression()),
            find_learner(LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12)),
        ),
    ],
)
def test_arrays_give_doubleml_s_answer(estimand, target, learners):
    data, expected = reference.data("narrow"), reference.case("lasso", "dml_interactive")["expected"][estimand]
    n = len(data)
    sample, arms = Sample(data[reference.columns("x1..x8")].to_numpy()), Arms(data.d.to_numpy(), np.ones(n), target)
    effect = cross_fitted_doubly_robust(sample, data.y.to_numpy(), arms, np.arange(n) % 5, *learners, clip=0.01)
    assert effect.params[0] == pytest.approx(expected["estimate"], rel=1e-6)
    assert np.linalg.norm(effect.influence) / n == pytest.approx(expected["std_error"], rel=1e-6)


@pytest.mark.parametrize("count", [3, 4])
def test_repeats_are_pooled_by_medians(count):
    rng = np.random.default_rng(count)
    values, variances = rng.standard_normal(count), rng.uniform(1, 2, count)
    estimates = [Estimate(value, covariance=variance) for value, variance in zip(values, variances)]
    one = pooled(estimates, Sampling(np.ones(1)), np.ones(1))
    assert one.params[0] == pytest.approx(np.median(values))
    assert one.covariance[0, 0] == pytest.approx(np.median(variances + (values - np.median(values)) ** 2))
