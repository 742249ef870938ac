"""Work that the fits of several outcomes have in common is done once.

Nothing declares which work that is. Within `reusing`, a marked function that is called again with equal arguments
gives its earlier answer, so a fit of the treatment is shared and a fit of the outcome is not. Outside, nothing is kept.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from causalhd.arrays import Array

P = ParamSpec("P")
T = TypeVar("T")

_HASHED = 64  # entries of an array that its hash reads; equality reads them all


class Answers:
    """Those that this outcome's fit, or the one before, asked for. Older ones were about their own outcome."""

    def __init__(self, earlier: "Answers | None" = None) -> None:
        self._used: dict[Hashable, Any] = {}
        self._earlier: dict[Hashable, Any] = {} if earlier is None else earlier._used

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._used:
            self._used[key] = self._earlier[key] if key in self._earlier else compute()
        return self._used[key]

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """Another process gets copies of the samples, which no key would match."""
        return Answers, ()


_answers: ContextVar[Answers | None] = ContextVar("answers", default=None)


def current_answers() -> Answers | None:
    """To hand to a task that may run on another thread."""
    return _answers.get()


@contextmanager
def reusing(answers: Answers | None) -> Iterator[None]:
    token = _answers.set(answers)
    try:
        yield
    finally:
        _answers.reset(token)


def once(inputs: tuple[object, ...], compute: Callable[[], T]) -> T:
    """`inputs` name the work, and hold all that it depends on which can differ between outcomes."""
    answers = _answers.get()
    return compute() if answers is None else answers.get(_key(inputs), compute)


def reused(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a function whose answer depends on its arguments alone, and is never written to."""

    @wraps(function)
    def marked(*args: P.args, **kwargs: P.kwargs) -> T:
        return once((function, args, tuple(kwargs.items())), lambda: function(*args, **kwargs))

    return marked


def _key(value: Any) -> Hashable:
    if isinstance(value, tuple | list):
        return tuple(map(_key, value))
    return _ByValue(value) if isinstance(value, np.ndarray) else value


class _ByValue:
    """An array as a key. A vector is copied, since its owner may go on to change it; a matrix is too large for that."""

    def __init__(self, array: Array) -> None:
        self._array = array.copy() if array.ndim == 1 else array
        self._hash = hash((array.shape, array.flat[:: max(1, array.size // _HASHED)].tobytes()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByValue) and (
            self._array is other._array or np.array_equal(self._array, other._array)
        )
