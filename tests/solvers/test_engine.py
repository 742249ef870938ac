import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

from causalhd.errors import ConvergenceError
from causalhd.learners.lasso import lasso
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Logistic
from causalhd.solvers.newton import Newton, Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.quadratic import LeastSquares, Quadratic
from causalhd.solvers.sample import Sample

seeded = settings(max_examples=12, derandomize=True, deadline=None)
shapes = {"seed": st.integers(0, 10**6), "n": st.integers(30, 80), "p": st.integers(1, 60)}


def problem(seed, n, p):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p)) + rng.uniform(0, 2) * rng.standard_normal((n, 1))
    weights = rng.uniform(0.5, 2, n) * (rng.random(n) > 0.1)
    levels = rng.uniform(0.02, 0.2, p)
    return rng, x, x[:, 0] + rng.standard_normal(n), weights / weights.sum(), levels


def conic(objective):
    cp.Problem(cp.Minimize(objective)).solve(solver="SCS", eps=1e-9)


@seeded
@given(**shapes, ridge=st.sampled_from([0, 0.3]), squared=st.sampled_from([0, 0.2]))
def test_least_squares_agrees_with_cvxpy(seed, n, p, ridge, squared):
    _, x, y, shares, levels = problem(seed, n, p)
    levels[0] = 0
    ours = LeastSquares(Sample(x, shares), y)
    minimise(ours, Penalty(levels, ridge, squared))
    a, b = cp.Variable(), cp.Variable(p)
    penalty = levels @ cp.abs(b) + ridge * cp.sum_squares(b) / 2 + squared * cp.square(cp.norm1(b)) / 2
    conic(shares @ cp.square(y - a - x @ b) / 2 + penalty)
    assert ours.coef[:, 0] == pytest.approx(b.value, abs=1e-4)
    assert ours.index == pytest.approx(a.value + x @ b.value, abs=1e-3)


@seeded
@given(**shapes)
def test_logistic_with_an_offset_agrees_with_cvxpy(seed, n, p):
    rng, x, y, shares, levels = problem(seed, n, p)
    y, offset = (y > np.median(y)) * 1.0, 0.3 * rng.standard_normal(n)
    ours = Newton(Sample(x, shares), Logistic(y), offset)
    minimise(ours, Penalty(levels))
    a, b = cp.Variable(), cp.Variable(p)
    index = offset + a + x @ b
    conic(shares @ (cp.logistic(index) - cp.multiply(y, index)) + levels @ cp.abs(b))
    assert [ours.intercept, *ours.coef[:, 0]] == pytest.approx([float(a.value), *b.value], abs=1e-4)


@seeded
@given(**shapes)
def test_the_group_penalty_agrees_with_cvxpy(seed, n, p):
    rng, x, _, _, levels = problem(seed, n, p)
    responses = x[:, :1] + rng.standard_normal((n, 3))
    ours = Quadratic((x.T @ x / n).__getitem__, x.T @ responses / n)
    minimise(ours, Penalty(2 * levels))
    b = cp.Variable((p, 3))
    conic(cp.sum_squares(responses - x @ b) / (2 * n) + 2 * levels @ cp.norm(b, axis=1))
    assert ours.coef == pytest.approx(b.value, abs=1e-4)


def test_a_nearly_collinear_dictionary_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 60, 500)
    x = age[:, None] ** np.arange(1, 7)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = np.sin(age / 8) + 0.1 * rng.standard_normal(500)
    theirs = Lasso(1e-4, tol=1e-13, max_iter=10**7, precompute=True).fit(x, y)
    assert lasso(Sample(x), y, 1e-4).fitted == pytest.approx(theirs.predict(x), abs=1e-6)


def test_problems_without_a_minimum_raise():
    x = np.linspace(-1, 1, 40)[:, None]
    with pytest.raises(Unbounded):
        minimise(Newton(Sample(x), Logistic((x[:, 0] > 0) * 1.0)), Penalty(np.zeros(1)))
    with pytest.raises(ConvergenceError):
        minimise(Quadratic(np.ones((2, 2)).__getitem__, np.array([1.0, -1.0])), Penalty(np.full(2, 0.1)))


def test_cached_and_subtracted_covariances_are_the_plain_ones():
    _, x, _, shares, _ = problem(1, 60, 30)
    folds, sample = np.arange(60) % 3, Sample(x, shares)
    whole = np.cov(x.T, aweights=shares, ddof=0)
    for columns in ([4, 2], [2, 9], range(30)):
        assert sample.covariances(np.array(columns)) == pytest.approx(whole[list(columns)])
    for fold, part in enumerate(sample.training_samples(folds, covariances=True)):
        assert part.whole_covariance() == pytest.approx(np.cov(x.T, aweights=shares * (folds != fold), ddof=0))
