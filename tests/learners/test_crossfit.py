import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import causalhd as chd
from causalhd.learners.crossfit import Nuisance, Separately, cross_fit
from causalhd.learners.folds import partitions
from causalhd.learners.named import find_learner
from causalhd.solvers.sample import Cells, Sample


@pytest.mark.parametrize("learner", ["lasso", "cv_lasso"])
@pytest.mark.parametrize("p", [5, 80])
def test_a_fold_s_predictions_never_see_its_responses(learner, p):
    rng = np.random.default_rng(0)
    sample = Sample(rng.standard_normal((150, p)))
    y, (folds,) = 2 * sample.x[:, 0] + rng.standard_normal(150), partitions(sample, 5, 1, seed=0)
    responses = y, np.where(folds == 2, 9 * sample.x[:, 1], y)
    (both,) = cross_fit(
        sample, [folds], Separately([Nuisance("y", own, find_learner(learner)) for own in responses]), 0
    )
    assert both[folds == 2, 0] == pytest.approx(both[folds == 2, 1], abs=1e-10)
    assert np.abs(both[:, 0] - both[:, 1]).max() > 0.5
    assert np.mean((both[:, 0] - 2 * sample.x[:, 0]) ** 2) < 0.25


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sets(st.integers(0, 4), min_size=1, max_size=3))
def test_any_union_of_folds_has_its_own_covariances(seed, gone):
    rng = np.random.default_rng(seed)
    x, weights, folds = rng.standard_normal((60, 4)), rng.uniform(0.5, 2, 60), np.arange(60) % 5
    left, rows = Cells(Sample(x, weights), folds).without(list(gone), covariances=True), ~np.isin(folds, list(gone))
    assert left.mean == pytest.approx(np.average(x[rows], axis=0, weights=weights[rows]))
    assert left.covariances(np.arange(4)) == pytest.approx(np.cov(x[rows].T, aweights=weights[rows], ddof=0))


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(2, 7), st.integers(2, 30))
def test_folds_share_out_each_arm_evenly_and_differ_between_repeats(seed, count, treated):
    arm = (np.arange(100) < treated) * 1
    first, second = partitions(Sample(np.zeros((100, 1))), count, 2, seed, arm)
    assert all(np.ptp(np.bincount(first[arm == k], minlength=count)) <= 1 for k in (0, 1))
    assert (first != second).any()


@pytest.mark.parametrize("levels", [2, 400])
def test_a_learner_sees_rows_in_no_order(levels):
    seen = []

    class Spy(Ridge):
        def fit(self, x, y):
            seen.extend(abs(np.corrcoef(values, np.arange(len(y)))[0, 1]) for values in (y, x[:, 0]))
            return super().fit(x, y)

    rng = np.random.default_rng(0)
    x = rng.integers(0, levels, 1000)
    data = {"x": x, "d": rng.integers(0, 2, 1000), "y": x / levels + rng.normal(size=1000)}
    chd.fit("y ~ d | x", data, "dml", outcome_learner=Spy(), repeats=1, n_jobs=1)
    assert max(seen) < 0.2
