"""The same bits on threads, processes and a local Dask cluster, with BLAS on one thread in each."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cloudpickle
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import ThreadpoolController

import causalhd as chd
from causalhd import parallel
from causalhd.parallel import parallel_map, workers
from tests import reference
from tests.contract.cases import assert_same

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import a test file


@contextmanager
def local_cluster(size):
    options = {"host": "127.0.0.1", "protocol": "tcp://", "processes": True, "dashboard_address": None}
    # The scheduler serves HTTP even so. On its fixed default port, two test processes would collide.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=size, threads_per_worker=1, **options) as local, Client(local) as client:
        yield client


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as client:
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


def process_ids():
    with workers(2, False):
        return set(parallel_map(lambda _: os.getpid(), range(3), seconds=1, label=""))


def test_a_cluster_of_one_thread_does_the_work():
    def from_a_worker():
        with joblib.parallel_config(backend="dask"):
            return process_ids()

    with local_cluster(1) as client, joblib.parallel_config(backend="dask"):
        assert process_ids() == set(client.run(os.getpid).values())
        assert client.submit(from_a_worker).result(timeout=30) == process_ids()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("backend", ["multiprocessing", "loky"])
def test_processes_give_the_same_bits(backend):
    arguments = "y ~ d | x1 + x2", reference.data("narrow"), "dml"
    expected = chd.fit(*arguments, n_jobs=1)
    with joblib.parallel_config(backend=backend):
        assert_same(chd.fit(*arguments, n_jobs=2), expected, within=0)
        assert os.getpid() not in process_ids()


class Mkl(threading.local):
    """As threadpoolctl shows MKL: a limit binds the thread that sets it."""

    user_api, internal_api, num_threads = "blas", "mkl", 4

    def set_num_threads(self, count):
        self.num_threads = count


@pytest.fixture
def blas(monkeypatch):
    """The number of threads that each BLAS has in the calling thread. All begin with several."""
    pools = ThreadpoolController().select(user_api="blas")
    with ThreadPoolExecutor(1) as passing:  # a thread that has ended holds no claim on OpenBLAS's limit
        limit = passing.submit(ThreadpoolController().limit, limits=2, user_api="blas").result()
    pools.lib_controllers.append(Mkl())
    monkeypatch.setattr(parallel, "_thread_pools", lambda: pools)
    yield lambda: [library.num_threads for library in pools.lib_controllers]
    with ThreadPoolExecutor(1) as passing:
        passing.submit(limit.restore_original_limits).result()


def test_blas_has_one_thread_in_every_task(blas):
    before = blas()
    with workers(2, False):
        seen = list(parallel_map(lambda _: blas(), range(4), seconds=1, label=""))
    assert np.all(np.array(seen) == 1)
    assert blas() == before


def test_blas_is_restored_when_fits_overlap_on_two_threads(blas):
    before, theirs = blas(), workers(1, False)
    with ThreadPoolExecutor(1) as other:
        with workers(1, False):
            other.submit(theirs.__enter__).result()
        assert set(other.submit(blas).result()) == {1}
        other.submit(theirs.__exit__, None, None, None).result()
        assert blas() == other.submit(blas).result() == before
