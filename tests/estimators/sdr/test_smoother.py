import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalhd.estimators.sdr.smoother import MOST_CELLS, Smoother, evenly_spaced


def by_definition(z, w, query, bandwidth):
    """Weighted least squares at one query, with no pooling."""
    r = z.shape[1]
    weights = np.exp(-((z - query) ** 2).sum(axis=1) / (2 * bandwidth**2 * (1 + query @ query / (2 * r))))
    weights /= weights.sum()
    centred = z - weights @ z
    spread = (centred.T * weights) @ centred + 0.02 * min(bandwidth, 1) ** 2 * np.eye(r)
    return weights @ w + (query - weights @ z) @ np.linalg.solve(spread, (centred.T * weights) @ w)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), r=st.integers(1, 4), q=st.integers(1, 3), size=st.sampled_from([1, 7]))
def test_it_is_local_least_squares_without_the_own_group(seed, r, q, size):
    rng = np.random.default_rng(seed)
    z = rng.integers(-3, 4, (140, r)) * 0.6  # only equal rows share a cell
    w, groups = rng.standard_normal((140, q)), rng.permutation(140) // size
    found = Smoother(z, w, groups).predict(z, [0.7, 3.0], groups)
    for i in range(0, 140, 20):
        others = groups != groups[i]
        expected = [by_definition(z[others], w[others], z[i], bandwidth) for bandwidth in (0.7, 3.0)]
        assert found[:, i] == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize("r", [1, 3])
def test_pooling_changes_a_fit_by_little(r):
    rng = np.random.default_rng(r)
    z = rng.standard_normal((10 * MOST_CELLS, r))
    w = (np.sin(z[:, 0]) + z[:, -1] ** 2 / 2 + rng.standard_normal(len(z)))[:, None]
    found = Smoother(z, w, np.arange(len(z))).predict(z[:50], [0.4])[0]
    expected = np.array([by_definition(z, w, query, 0.4) for query in z[:50]])
    assert np.sqrt(np.mean((found - expected) ** 2)) < 0.02


def test_a_distant_query_has_a_finite_fit():
    z = np.random.default_rng(0).standard_normal((100, 2))
    assert np.isfinite(Smoother(z, z[:, :1], np.arange(100)).predict(np.array([[1e6, -1e6]]), [0.01])).all()


def test_the_bandwidth_follows_the_curvature():
    rng = np.random.default_rng(0)
    z, noise = rng.standard_normal((2, 800, 1))
    straight, wavy = (Smoother(z, mean + noise / 2, np.arange(800)).cross_validate() for mean in (z, np.sin(4 * z)))
    assert straight[0] > 3 * wavy[0]
    assert straight[1] == pytest.approx(0.25, rel=0.15)


@pytest.mark.parametrize("n", [5, 100, 101, 150, 200, 1001])
def test_spaced_rows_are_distinct_and_the_same_from_either_end(n):
    rows = evenly_spaced(n, 100)
    assert len(set(rows)) == min(n, 100)
    assert set(rows) == set(n - 1 - rows)
