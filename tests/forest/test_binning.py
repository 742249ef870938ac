import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from causalhd.forest.binning import BINS, MISSING, Bins


def binned(column):
    x = np.asarray(column, dtype=float)[:, None]
    return Bins.of(x).codes(x)[:, 0]


def test_a_continuous_column_fills_the_bins_evenly():
    assert (np.bincount(binned(np.random.default_rng(0).lognormal(size=10 * BINS))) == 10).all()


def test_few_values_are_exact_and_missing_has_its_own_code():
    assert binned([5, np.nan, -1, 5, 2.5]).tolist() == [2, MISSING, 0, 2, 1]
    assert binned([np.nan, np.nan]).tolist() == [MISSING] * 2


def test_one_rare_row_in_a_long_column_can_be_cut_off():
    column = np.zeros(200_000)
    column[1] = 1
    assert (binned(column) == column).all()


def test_a_mass_point_takes_one_bin_and_leaves_the_others():
    codes = binned(np.r_[np.zeros(9000), np.arange(1, 631)])
    assert np.bincount(codes).tolist() == [9000] + [10] * 63


def test_bins_learnt_on_some_rows_code_the_others():
    x = np.array([[0.0], [1], [2], [-9], [9]])
    bins = Bins.of(x, np.arange(3))
    assert bins.codes(x)[:, 0].tolist() == [0, 1, 2, 0, 2]
    assert bins.counts.tolist() == [3]


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.integers(0, 999), st.integers(1, 2000), st.integers(0, 3), st.floats(-1e3, 1e3), st.floats(1e-3, 1e6))
def test_codes_follow_the_cuts_in_any_units(seed, n, digits, shift, factor):
    x = np.random.default_rng(seed).standard_normal((n, 1)).round(digits)
    bins = Bins.of(x)
    codes = bins.codes(x)[:, 0]
    assert (codes == np.searchsorted(bins.cuts[0], x[:, 0])).all()
    assert (np.bincount(codes) > 0).all()
    assert (binned(shift + factor * x[:, 0]) == codes).all()
