import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causalhd import CausalError
from causalhd.panel.periods import rank_periods, unevenly_spaced

IN_ORDER = [
    [-2, 0, 9, 10],
    [0.5, 1.0, 10.0],
    ["-2", "-1", "9", "10"],
    ["2001m2", "2001m10", "2002m1"],
    ["2001-2-1", "2001-02-11", "2001-10-01"],
    ["Q4 2001", "Q1 2002", "Q2 2002"],
    ["9/2001", "10/2001", "1/2002"],
    ["wave 2", "Wave 9", "wave 10"],
    [datetime.date(2001, 2, 1), datetime.date(2001, 10, 1)],
    list(pd.date_range("2001-01-01", periods=3, tz="UTC")),
    list(pd.period_range("2001-09", periods=3, freq="M")),
]


@pytest.mark.parametrize("periods", IN_ORDER, ids=lambda periods: str(periods[0]))
@pytest.mark.parametrize("dtype", [None, object, "category"])
def test_periods_are_ranked_as_people_mean_them(periods, dtype):
    ranks, found = rank_periods(pd.Series(periods[::-1] + periods, dtype=dtype), "t")
    assert list(found) == periods
    assert list(ranks) == [*reversed(range(len(periods))), *range(len(periods))]


@pytest.mark.parametrize(
    "periods",
    [
        ["pre", "post"],
        ["Jan 2001", "Feb 2001"],
        ["01/02/2001", "02/01/2001"],
        ["2001.2", "2001.10"],
        ["2001m2", "2001m02"],
        ["FY99", "FY00"],
        ["t-2", "t-1"],
        ["012002", "122001"],
        [1, "2"],
    ],
    ids=str,
)
def test_doubtful_periods_are_refused(periods):
    with pytest.raises(CausalError, match="no certain order"):
        rank_periods(pd.Series(periods), "t")


def test_an_ordered_category_is_believed_unless_it_is_only_alphabetical():
    declared = pd.Series(pd.Categorical(["post", "pre"], ["pre", "unused", "post"], ordered=True))
    assert list(rank_periods(declared, "t")[1]) == ["pre", "post"]
    alphabetical = pd.Series(pd.Categorical(["2001m10", "2001m2"], ordered=True))
    assert list(rank_periods(alphabetical, "t")[1]) == ["2001m2", "2001m10"]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(1990 * 12, 2030 * 12), min_size=2), st.sampled_from(["{0}m{1}", "{0}-{1:02}", "{1}/{0}"]))
def test_months_as_text_rank_as_the_months(months, pattern):
    texts = pd.Series([pattern.format(month // 12, month % 12 + 1) for month in months])
    assert (rank_periods(texts, "t")[0] == np.unique(months, return_inverse=True)[1]).all()


def test_uneven_spacing():
    assert not unevenly_spaced(pd.date_range("2001-01-01", periods=14, freq="MS"))
    assert unevenly_spaced(pd.Index([2000, 2001, 2003]))
    assert unevenly_spaced(pd.PeriodIndex(["2001Q1", "2001Q2", "2002Q1"], freq="Q"))
