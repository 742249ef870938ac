"""How the rows lie in the partitions, and what befalls the workers, changes nothing."""

import os
import signal
import subprocess
import sys
from functools import partial

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import causalhd as chd
from tests.partitions.frames import assert_close, cut, of_pieces, table

FORMULA = "bent ~ drug | a + b + g + C(year)"


def untidy():
    data = table()
    data.loc[:2, "g"], data.loc[100:499, "g"], data.loc[600:649, "b"] = "rare", None, np.nan
    return data.assign(home=data.home.where(data.index < 11_900), year=data.year.where(data.index != 7000))


def with_own_dtypes(data):
    """As a reader infers them from each file."""
    first, gaps, *others, last = (data.iloc[rows] for rows in np.split(np.arange(len(data)), [100, 500, 5000, 9000]))
    return [
        first.astype({"g": "category", "drug": "category", "year": int, "home": int}),
        gaps.assign(g=np.nan).astype({"drug": object}),
        others[0].astype({"g": "string[pyarrow]", "year": "Int32", "home": "int32", "b": "Float64"}),
        others[1].astype({"g": object, "drug": pd.CategoricalDtype(["old", "new", "none"]), "home": "int64[pyarrow]"}),
        last,
    ]


LAYOUTS = {
    "one partition": lambda data: of_pieces([data]),
    "empty partitions": lambda data: cut(data, 0, 0, 5, 5, 6000, len(data)),
    "sorted by arm": lambda data: cut(data.sort_values(["drug", "bent"]), *range(1000, 12_000, 1000)),
    "shuffled": lambda data: cut(data.sample(frac=1, random_state=0)),
    "dtypes of their own": lambda data: of_pieces(with_own_dtypes(data)),
    "unknown categories": lambda data: cut(data.sort_values("drug")[::-1]).astype(
        {"drug": "category", "g": "category"}
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_answer_and_the_summary_do_not_depend_on_the_layout(layout):
    fit = partial(chd.fit, FORMULA, cluster="home", weights="w")
    ours, usual = fit(LAYOUTS[layout](untidy())), fit(cut(untidy()))
    assert_close(ours, usual, within=1e-6, errors=1e-8)
    assert repr(ours) == repr(usual)


def test_parquet_files_keep_the_declared_order_of_the_arms(tmp_path):
    data = table().astype({"drug": pd.CategoricalDtype(["none", "old", "new"])})
    dd.from_pandas(data, npartitions=3).to_parquet(tmp_path)
    with dask.config.set({"dataframe.convert-string": True, "scheduler": "threads"}):
        ours = chd.fit(FORMULA, dd.read_parquet(tmp_path), "ols")
    assert_close(ours, chd.fit(FORMULA, data, "ols"), within=1e-6, errors=1e-6)


def test_clusters_may_be_too_many_for_one_task(monkeypatch):
    data = table().assign(home=lambda t: "home " + t.home.astype(str))
    whole = chd.fit("y ~ d | a", cut(data), "ols", cluster="home")
    monkeypatch.setattr("causalhd.partitions.passes._KEYS_PER_TASK", 3000)
    split = chd.fit("y ~ d | a", cut(data, *range(1000, 12_000, 1000)), "ols", cluster="home")
    assert_close(split, whole, within=1e-6, errors=1e-8)
    assert f"{data.home.nunique():,} clusters" in split._facts()["Std. errors"]


def test_a_worker_that_dies_changes_nothing(tmp_path):
    data, options = table(), {"cluster": "home"}
    pieces, reads = [data.iloc[start : start + 3000] for start in range(0, len(data), 3000)], tmp_path / "reads"

    def read(number):
        with reads.open("a") as log:
            log.write(f"{number}")
        if number == 3 and reads.read_text().count("3") in (3, 7):  # while the sample is drawn, and in a refit
            os.kill(os.getpid(), signal.SIGKILL)
        return pieces[number]

    expected = chd.fit("y ~ d | a + b", of_pieces(pieces), "lasso_aipw", **options)
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1GB", **local) as two, Client(two) as client:
        first = set(client.run(os.getpid).values())
        ours = chd.fit("y ~ d | a + b", dd.from_map(read, range(4), meta=data.iloc[:0]), "lasso_aipw", **options)
        assert first - set(client.run(os.getpid).values()) and reads.read_text().count("3") > 7
    assert_close(ours, expected, within=1e-6, errors=1e-8)


def test_dask_is_not_imported_for_other_data():
    code = "import sys, causalhd as chd; chd.compare('wt82_71 ~ qsmk', chd.datasets.load('nhefs'), ['ols'])"
    code += "; chd.fit('wt82_71 ~ qsmk', chd.datasets.load('nhefs'), 'ols'); assert 'dask' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0
