"""The engine's duals against cvxpy's primals."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from causalhd.solvers import primal
from causalhd.solvers.distances import EmpiricalLikelihood, Entropy, Variance
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Balancing
from causalhd.solvers.newton import Newton, Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.primal import smallest_tolerance, solve_primal
from causalhd.solvers.sample import Sample

quick = settings(max_examples=8, derandomize=True, deadline=None)
seeds = st.integers(0, 10_000)


def problem(seed, n, p, pull=0.5):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    x[:, 1] = x[:, 1] > 0.3
    return Sample(x, rng.uniform(0.5, 2, n)), (pull * x[:, 0] + rng.logistic(size=n) > 0) * 1.0, rng


def toward_everyone(sample, d, distance):
    return Balancing(distance, d / (sample.shares @ d), np.ones(len(d)))


def dual(sample, loss, penalty):
    fit = Newton(sample, loss)
    minimise(fit, penalty)
    return fit


def assert_agree(sample, loss, penalty):
    fit, primal = dual(sample, loss, penalty), solve_primal(sample, loss, penalty)
    assert primal.weights == pytest.approx(loss.weights(fit.index), rel=1e-3, abs=1e-3)
    assert [primal.intercept, *primal.coef] == pytest.approx([fit.intercept, *fit.coef[:, 0]], abs=1e-3)


@quick
@given(seeds, st.sampled_from([Entropy(), EmpiricalLikelihood(), Variance()]))
def test_exact_calibration(seed, distance):
    sample, d, _ = problem(seed, 150, 4)
    assert_agree(sample, toward_everyone(sample, d, distance), Penalty(np.zeros(4)))


@quick
@given(seeds)
def test_stable_weights_with_a_tolerance_for_each_column(seed):
    sample, d, rng = problem(seed, 150, 20, pull=1)
    assert_agree(sample, toward_everyone(sample, d, Variance(low=0)), Penalty(rng.uniform(0.02, 0.1, 20)))


@quick
@given(seeds, st.sampled_from([1.5, 4.0, np.inf]), st.floats(0.003, 0.3))
def test_a_price_on_the_largest_imbalance(seed, cap, price):
    sample, d, _ = problem(seed, 60, 80)
    loss, penalty = toward_everyone(sample, d, Variance(0, cap)), Penalty(np.zeros(80), squared_l1=price)
    assert_agree(sample, loss, penalty)
    fit = dual(sample, loss, penalty)
    assert np.abs(fit.gradient).max() == pytest.approx(price * np.abs(fit.coef).sum(), abs=1e-8)


@quick
@given(seeds, st.sampled_from([0.0, 0.03]))
def test_arms_against_each_other_and_odds_with_an_offset(seed, level):
    sample, d, rng = problem(seed, 150, 4)
    assert_agree(sample, Balancing(Entropy(), 1 - 2 * d, 2 * d - 1), Penalty(np.full(4, level)))
    assert_agree(sample, Balancing(Entropy(), d * rng.uniform(0.5, 2, 150), 1 - d), Penalty(np.full(4, level)))


@quick
@given(seeds, st.sampled_from([Entropy(), Variance(low=0)]))
def test_the_smallest_tolerance_is_where_the_dual_turns_unbounded(seed, distance):
    sample, d, _ = problem(seed, 50, 40)
    loss = toward_everyone(sample, d, distance)
    least, _ = smallest_tolerance(sample, loss, np.arange(40))

    gaps, m = (sample.x - sample.mean)[d == 1].T, int(d.sum())
    bounds = np.column_stack([np.vstack([gaps, -gaps]), -np.ones(80)])
    expected = linprog([0] * m + [1], bounds, np.zeros(80), [[1] * m + [0]], [1]).fun
    assert least == pytest.approx(expected, abs=1e-7)
    dual(sample, loss, Penalty(np.full(40, 1.02 * least)))
    for solver in (dual, solve_primal):
        with pytest.raises(Unbounded):
            solver(sample, loss, Penalty(np.full(40, 0.9 * least)))


def test_an_inaccurate_solution_neither_warns_nor_touches_the_warning_filters(monkeypatch):
    from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL

    sample, d, _ = problem(0, 80, 3)
    arguments = sample, toward_everyone(sample, d, Entropy()), Penalty(np.zeros(3))
    expected, filters, seen, invert = solve_primal(*arguments), warnings.filters, [], CLARABEL.invert

    def watched(*given):
        solution = invert(*given)
        seen.append((solution.status, warnings.filters is filters))
        return solution

    monkeypatch.setattr(CLARABEL, "invert", watched)
    monkeypatch.setattr(primal, "_ACCURACY", dict.fromkeys(primal._ACCURACY, 1e-30))
    assert solve_primal(*arguments).weights == pytest.approx(expected.weights, abs=1e-4)
    assert seen == [("optimal_inaccurate", True)]
