"""A table with a column of every kind, and ways to cut it up."""

from functools import cache
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

SAMPLE, ROWS = 2000, 12_000


@cache
def _table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["a", "b", "c"])
    data["g"], data["year"] = rng.choice(["p", "q", "r"], ROWS), rng.integers(2000, 2004, ROWS)
    data["state"], data["home"] = rng.integers(12, size=ROWS), rng.integers(ROWS // 3, size=ROWS)
    data["w"] = rng.uniform(0.5, 2, ROWS)
    data["d"] = 1 * (rng.random(ROWS) < expit(0.6 * data.a + 0.4 * (data.g == "p")))
    data["y"] = data.d * (1 + data.a / 2) + data.a + data.b + rng.normal(size=ROWS)
    data["event"], data["dose"] = 1 * (data.y > 1), data.a + rng.normal(size=ROWS)
    data["drug"] = np.where(data.d == 1, "new", rng.choice(["none", "old"], ROWS))
    data["bent"] = data.y + 2 * (data.a > 0.5) + data.a * data.b
    return data


def table():
    return _table().copy()


def of_pieces(pieces):
    """Each keeps its own dtypes, as files that were written apart do."""
    return dd.from_map(lambda piece: piece, pieces, meta=pieces[0].iloc[:0], enforce_metadata=False)


def cut(data, *ends):
    ends = ends or (len(data) // 3,)
    return of_pieces([data.iloc[start:stop] for start, stop in pairwise([0, *ends, len(data)])])


def assert_close(ours, theirs, within, errors):
    """`within` is in standard errors, and `errors` is relative."""
    assert list(ours.params.index) == list(theirs.params.index)
    assert ((ours.params - theirs.params) / theirs.bse).abs().max() < within
    assert ours.bse.to_numpy() == pytest.approx(theirs.bse.to_numpy(), rel=errors)
