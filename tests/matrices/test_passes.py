"""Each pass over sparse blocks against plain numpy on the same numbers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from causalhd.matrices import Blocks, blocks, passes
from causalhd.matrices.entries import Entries
from causalhd.solvers.projection import Projection


def pair(rng, n, held, others):
    """Standardised blocks whose columns are in a mixed order, the same as an array, and the weights."""
    weights = rng.uniform(0.5, 2, n)
    weights /= weights.mean()
    entries = rng.normal(3, 1, (n, others)) * (rng.random((n, others)) < 0.15)
    entries[0] = 1
    raw, slots = np.hstack([rng.normal(50, 2, (n, held)), entries]), rng.permutation(held + others)
    x = Blocks.of(np.array(raw[:, :held], order="F"), Entries.of_scipy(sparse.csr_array(entries)), slots)
    moments, raw = passes.standardise(x, weights), raw[:, slots]
    centred = raw - weights @ raw / n
    array = centred / np.sqrt(weights @ centred**2 / n)
    assert moments[0] == pytest.approx(weights @ raw / n)
    assert moments[2:4] == pytest.approx(np.array([weights @ array**3, weights @ array**4]) / n)
    assert x.uncentred(moments[0], moments[1]).toarray() == pytest.approx(raw)
    return x, array, weights


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(20, 90), st.integers(0, 3), st.integers(2, 8))
def test_every_pass_equals_its_formula(seed, n, held, others):
    rng, close = np.random.default_rng(seed), lambda values: pytest.approx(values, abs=1e-9)
    x, array, weights = pair(rng, n, held, others)
    p, rows, clusters = held + others, rng.integers(n, size=12), rng.integers(5, size=n)
    columns = rng.permutation(p)[: rng.integers(2, p + 1)]
    centre, coef, vector = rng.normal(size=p), rng.normal(size=len(columns)), rng.normal(size=n)
    own, matrix, some = array[:, columns] - centre[columns], rng.normal(size=(len(columns), 3)), np.unique(rows)
    at = (x, columns, centre[columns])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_RUN", 16)
        assert np.asarray(x) == close(array)
        assert x[rows, columns[0]] == close(array[rows, columns[0]])
        assert x @ centre == close(array @ centre)
        assert vector @ x == close(vector @ array)
        assert passes.combine(x, columns, coef, 2, centre[columns]) == close(2 + own @ coef)
        assert passes.dots(x, columns, vector, centre[columns]) == close(vector @ own)
        assert passes.centred_squares(x, centre, vector) == close(vector @ (array - centre) ** 2)
        sums = (clusters == np.arange(5)[:, None]) * vector @ (array - centre)
        assert passes.cluster_squares(x, centre, vector, clusters) == close((sums**2).sum(axis=0))
        assert passes.gather(x, columns, rows, centre[columns], weights[rows]) == close(own[rows].T * weights[rows])
        for known in (0, 1):
            expected = (own[some].T * weights[some] @ own[some])[known:]
            assert passes.products(*at, some, weights[some], known) == close(expected)
        assert passes.times(*at, matrix, rows) == close(own[rows] @ matrix)
        assert passes.squared_lengths(*at, matrix, some) == close(((own[some] @ matrix) ** 2).sum(axis=1))
        assert passes.moments(*at, matrix, weights, x) == close((own @ matrix).T * weights @ array)
    picked, order = np.array([p, *columns]), rng.permutation(n)
    wider = passes.assembled(x, picked, vector[:, None])
    assert np.asarray(wider) == close(np.column_stack([array, vector])[:, picked])
    assert np.asarray(passes.rearranged(x, columns, order)) == close(array[order][:, columns])


def test_a_projection_on_levels_that_an_arm_lacks_or_fills_is_least_squares():
    rng = np.random.default_rng(0)
    level, y = rng.integers(12, size=400), rng.normal(size=400)
    indicators = np.column_stack([level[:, None] == np.arange(12), level < 3, level < 2]) * 1.0
    x = Blocks.of(np.empty((400, 0), order="F"), Entries.of_scipy(sparse.csr_array(indicators)), np.arange(14))
    passes.standardise(x, np.ones(400))
    fit = Projection(x, (level < 3) * 1.0)
    assert fit.rank == 3
    means, sizes = np.bincount(level, y) / np.bincount(level), np.bincount(level)
    assert fit.fitted(y)[level < 3] == pytest.approx(means[level[level < 3]])
    assert fit.leverage[level < 3] == pytest.approx(1 / sizes[level[level < 3]])
    assert np.array_equal(fit.off_support(np.arange(400))[0], level >= 3)


def test_repeated_and_explicit_zero_cells_are_read_without_changing_the_matrix():
    given = sparse.csc_array(([1.0, 2.0, 0.0, 5.0], [2, 2, 0, 1], [0, 3, 4]), shape=(3, 2))
    entries = Entries.of_scipy(given)
    assert entries.counts.tolist() == [1, 1]
    assert [entries.column(0).tolist(), entries.column(1).tolist()] == [[0, 0, 3], [0, 5, 0]]
    assert given.data.tolist() == [1, 2, 0, 5]
