"""The one parallel map, with seeds and progress.

Answers never depend on the number of workers: seeds belong to tasks, and BLAS runs on one thread.
"""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np

from causalhd.errors import CausalError

Task = TypeVar("Task")
Answer = TypeVar("Answer")

WORTH_THREADS = 0.05  # seconds of work below which starting a pool costs more than it saves

# The default is what a worker sees: maps inside a task run serially and silently.
_settings: ContextVar[tuple[int | None, bool | None]] = ContextVar("settings", default=(1, False))


class _SerialBlas:
    """Holds BLAS at one thread while any call is running, from whichever thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._limits = _thread_pools().limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limits.restore_original_limits()


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the pools are listed)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


_serial_blas = _SerialBlas()


@contextmanager
def workers(n_jobs: int | None, progress: bool | None) -> Iterator[None]:
    """Set the workers and the progress bar for every `parallel_map` inside the block."""
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise CausalError(f"n_jobs= must be a number of workers, -1 or None, not {n_jobs!r}.")
    token = _settings.set((n_jobs, progress))
    try:
        with _serial_blas:
            yield
    finally:
        _settings.reset(token)


def generator(seed: int, *task: int) -> np.random.Generator:
    """The random stream of one task. Different seeds or tasks share no draws."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=task))


@dataclass
class _Job:
    """What every task of a map needs."""

    function: Callable[..., Any]
    shared: tuple[object, ...]

    def itself(self) -> "_Job":
        return self


def _run(job: _Job, task: object) -> Any:
    with workers(1, False):
        return job.function(task, *job.shared)


def _on_pool(job: _Job, tasks: Sequence[object], n_jobs: int) -> Iterator[Any]:
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    # On Dask the job becomes a task of its own: each worker fetches it once, and a dead worker's copy is remade.
    client = getattr(get_active_backend(prefer="threads")[0], "client", None)
    sent = job if client is None else client.submit(job.itself, pure=False)
    return Parallel(n_jobs, prefer="threads", return_as="generator")(delayed(_run)(sent, task) for task in tasks)


def parallel_map(
    function: Callable[..., Answer], tasks: Sequence[Task], *shared: object, seconds: float, label: str
) -> Iterator[Answer]:
    """Yield `function(task, *shared)` for each task, in order.

    `seconds` is a rough guess at the whole job on one core, and only decides whether threads pay.
    Tasks return values and never write to `shared`, so joblib can also send them to other machines.
    """
    n_jobs, progress = _settings.get()
    job = _Job(function, shared)
    serial = n_jobs == 1 or len(tasks) < 2 or (n_jobs is None and seconds < WORTH_THREADS)
    answers = (_run(job, task) for task in tasks) if serial else _on_pool(job, tasks, n_jobs or -1)
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if progress or (progress is None and watched):
        from tqdm import tqdm

        return iter(tqdm(answers, total=len(tasks), desc=label, delay=0 if progress else 2, leave=False))
    return answers
