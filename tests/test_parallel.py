"""The same bits on threads and on a local Dask cluster of two processes."""

import os
import sys

import cloudpickle
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

import causalhd as chd
from causalhd.parallel import parallel_map, workers
from tests import reference
from tests.contract.cases import assert_same

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import a test file


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "processes": True, "dashboard_address": None}
    # The scheduler serves HTTP even so. On its fixed default port, two test processes would collide.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as local, Client(local) as client:
        yield client


def studies():
    data, formula = reference.data("narrow"), "y ~ d | x1 + x2 + x3"
    fits = [chd.fit(formula, data, "causal_forest", num_trees=200, n_jobs=2), chd.fit(formula, data, "dml", n_jobs=2)]
    fits += chd.compare(formula, data, ["auto", "aipw"], n_jobs=2).results.values()
    return fits, chd.monte_carlo("A", ["aipw"], n=100, p=3, replications=4, n_jobs=2)


def test_a_cluster_gives_the_same_bits(cluster):
    expected, table = studies()
    with joblib.parallel_config(backend="dask"):
        fits, remote = studies()
    for result, local in zip(fits, expected, strict=True):
        assert_same(result, local, within=0)
    assert fits[0].predict().equals(expected[0].predict())
    assert remote.equals(table)
    assert any(cluster.run(lambda: "causalhd.forest.forest" in sys.modules).values())


class Tracked:
    """Data that write down each process in which they arrive."""

    def __init__(self, log):
        self.log, self.values = log, np.arange(50_000.0)

    def __setstate__(self, state):
        self.__dict__ = state
        with self.log.open("a") as file:
            print(os.getpid(), file=file)


def scaled_sum(task, data, fuse):
    if task == 20 and fuse is not None and not fuse.exists():
        fuse.touch()
        os._exit(1)
    return os.getpid(), task * data.values.sum()


@pytest.mark.parametrize("a_worker_dies", [False, True])
def test_data_travel_once_to_each_worker(cluster, tmp_path, a_worker_dies):
    data, fuse = Tracked(tmp_path / "log"), tmp_path / "fuse" if a_worker_dies else None
    with joblib.parallel_config(backend="dask"), workers(None, False):
        used, sums = zip(*parallel_map(scaled_sum, range(40), data, fuse, seconds=1, label=""))
    assert list(sums) == [task * data.values.sum() for task in range(40)]
    assert os.getpid() not in used
    arrivals = [int(pid) for pid in data.log.read_text().split()]
    assert [arrivals.count(pid) for pid in set(used)] == [1] * len(set(used))
    assert fuse is None or fuse.exists()
