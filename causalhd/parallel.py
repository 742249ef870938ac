"""The one parallel map, with seeds and progress.

Answers never depend on the number of workers: seeds belong to tasks, and BLAS runs on one thread.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from causalhd.errors import CausalError

Task = TypeVar("Task")
Answer = TypeVar("Answer")

WORTH_THREADS = 0.05  # seconds of work below which starting a pool costs more than it saves

# The default is what a worker sees: maps inside a task run serially and silently.
_settings: ContextVar[tuple[int | None, bool | None]] = ContextVar("settings", default=(1, False))


class SharedContext:
    """A context on state of the whole process: the first thread to come enters it, and the last to go leaves it.

    If each did both, a thread could save another's temporary state and restore it for good.
    """

    def __init__(self, context: Callable[[], AbstractContextManager[Any]]) -> None:
        self._context, self._entered = context, ExitStack()
        self._lock = threading.Lock()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._entered.enter_context(self._context())
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._entered.close()


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the pools are listed)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _limits_each_thread(library: Any) -> bool:
    """Whether a limit binds only the thread that sets it. Other libraries have one limit for the process."""
    return library.internal_api == "mkl" or getattr(library, "threading_layer", None) == "openmp"


def _set_threads(counts: dict[Any, int]) -> None:
    # threadpoolctl lets only one thread set OpenBLAS's limit, until that thread leaves a `with`. This empty one
    # hands the right on at once, since another thread may be the one to restore the limit.
    with _thread_pools().select(user_api=[]).limit():
        for library, count in counts.items():
            library.set_num_threads(count)


@contextmanager
def _one_blas_thread(*, per_thread: bool) -> Iterator[None]:
    libraries = [library for library in _thread_pools().lib_controllers if _limits_each_thread(library) == per_thread]
    before = {library: count for library in libraries if (count := library.num_threads) != 1}
    _set_threads(dict.fromkeys(before, 1))
    try:
        yield
    finally:
        _set_threads(before)


_one_blas_thread_in_process = SharedContext(lambda: _one_blas_thread(per_thread=False))


@contextmanager
def workers(n_jobs: int | None, progress: bool | None) -> Iterator[None]:
    """Set the workers and the progress bar for every `parallel_map` inside the block."""
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise CausalError(f"n_jobs= must be a number of workers, -1 or None, not {n_jobs!r}.")
    token = _settings.set((n_jobs, progress))
    try:
        with _one_blas_thread_in_process, _one_blas_thread(per_thread=True):
            yield
    finally:
        _settings.reset(token)


def generator(seed: int, *task: int) -> np.random.Generator:
    """The random stream of one task. Different seeds or tasks share no draws."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=task))


@dataclass
class _Job:
    """A whole map. Its tasks travel with it, so that what they have in common is sent once."""

    function: Callable[..., Any]
    tasks: Sequence[object]
    shared: tuple[object, ...]

    def itself(self) -> "_Job":
        return self


def _run(function: Callable[..., Any], task: object, shared: tuple[object, ...]) -> Any:
    with workers(1, False):
        return function(task, *shared)


def _run_numbered(job: _Job, number: int) -> Any:
    return _run(job.function, job.tasks[number], job.shared)


def _on_pool(job: _Job, n_jobs: int) -> Iterator[Any]:
    from joblib import Parallel, delayed, wrap_non_picklable_objects
    from joblib.parallel import MultiprocessingBackend, get_active_backend

    backend = get_active_backend(prefer="threads")[0]
    if hasattr(backend, "client"):
        return _on_dask(job, backend)
    # Unlike the others, the multiprocessing backend cannot pickle a lambda, nor yield answers as they come.
    if isinstance(backend, MultiprocessingBackend):
        sent = wrap_non_picklable_objects(job, keep_wrapper=False)
        calls = (delayed(_run_numbered)(sent, number) for number in range(len(job.tasks)))
    else:
        calls = (delayed(_run)(job.function, task, job.shared) for task in job.tasks)
    return_as = "generator" if backend.supports_return_generator else "list"
    return iter(Parallel(n_jobs, prefer="threads", return_as=return_as)(calls))


def _on_dask(job: _Job, backend: Any) -> Iterator[Any]:
    """Straight to the client, since joblib would keep the work here if the cluster has one thread in all."""
    backend.effective_n_jobs(-1)  # waits for a first worker, and raises if none comes
    submit = partial(backend.client.submit, **{**backend.submit_kwargs, "pure": False})
    # The job is a task of its own: each worker fetches it once, and a dead worker's copy is remade.
    sent = submit(job.itself)
    futures = deque(submit(_run_numbered, sent, number) for number in range(len(job.tasks)))
    with backend.retrieval_context():  # a fit that itself runs on a worker gives up its thread while it waits
        while futures:
            yield futures.popleft().result()


def parallel_map(
    function: Callable[..., Answer], tasks: Sequence[Task], *shared: object, seconds: float, label: str
) -> Iterator[Answer]:
    """Yield `function(task, *shared)` for each task, in order.

    `seconds` is a rough guess at the whole job on one core, and only decides whether threads pay.
    Tasks return values and never write to `shared`, so joblib can also send them to other machines.
    """
    n_jobs, progress = _settings.get()
    serial = n_jobs == 1 or len(tasks) < 2 or (n_jobs is None and seconds < WORTH_THREADS)
    if serial:
        answers: Iterator[Answer] = (_run(function, task, shared) for task in tasks)
    else:
        answers = _on_pool(_Job(function, tasks, shared), n_jobs or -1)
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if progress or (progress is None and watched):
        from tqdm import tqdm

        return iter(tqdm(answers, total=len(tasks), desc=label, delay=0 if progress else 2, leave=False))
    return answers
