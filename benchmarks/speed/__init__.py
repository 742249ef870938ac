"""Our whole `fit` beside each peer's fit alone: warm, one thread each, least CPU time of a few runs."""

import importlib.util
import os
import time
import tracemalloc
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import causalhd as chd
from benchmarks.rscript import run_r

BUDGET = 1.0  # seconds after which a call is not repeated again
LONG = 5.0  # a peer's first call loads and compiles, so it gets a second unless it takes this many seconds


def _clock():
    children = os.times()
    return time.process_time() + children.children_user + children.children_system


def seconds(call):
    times = []
    while not times or (sum(times) < BUDGET and len(times) < 30):
        start = _clock()
        call()
        times.append(_clock() - start)
    return min(times)


def peak_bytes(call):
    """The most that the call allocates at once."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@dataclass(frozen=True)
class Python:
    """A peer from PyPI. `prepare(data)` returns the call to time.

    `answer(fit)` reads the estimate and any standard error off what that call returns. `settings` names each
    departure from the peer's defaults.
    """

    name: str
    module: str
    prepare: Callable
    answer: Callable | None = None
    settings: str = ""

    def run(self, data):
        """Its seconds and its answer; None if it is not installed."""
        if importlib.util.find_spec(self.module) is None:
            return None
        with warnings.catch_warnings(action="ignore"):
            call, last = self.prepare(data), deque(maxlen=1)
            taken = seconds(lambda: last.append(call()))
            if BUDGET <= taken < LONG:
                taken = min(taken, seconds(call))
            return taken, np.hstack(self.answer(last[0])).tolist() if self.answer else []

    def time(self, data):
        """Its seconds alone."""
        found = self.run(data)
        return found and found[0]


@dataclass(frozen=True)
class R:
    """A peer in R, if Rscript and its package are installed.

    `setup` and `call` see the frame as `data`, and `answer` sees the call's value as `fit`.
    """

    name: str
    package: str
    call: str
    setup: str = ""
    answer: str = "NULL"
    settings: str = ""

    def run(self, data):
        script = f"""
            suppressMessages(library({self.package}))
            data <- read.csv("data.csv")
            {self.setup}
            times <- c()
            while (sum(times) < (if (length(times) == 1) {LONG} else {BUDGET}) && length(times) < 30)
                times <- c(times, sum(system.time(fit <- {{ {self.call} }}, gcFirst = FALSE)[1:2]))
            answer <- {{ {self.answer} }}
            cat("\\n", min(times), answer)
        """
        if (printed := run_r(self.package, script, data)) is None:
            return None
        taken, *answer = map(float, printed.splitlines()[-1].split())
        return taken, answer


def headline(result, data):
    """The first estimate and its standard error, if the call gave a fit."""
    return [result.params.iloc[0], result.bse.iloc[0]] if isinstance(result, chd.Results) else []


def named_with(task, options):
    """A task's name with each departure from our defaults."""
    return ", ".join([task, *(f"{name}={value}" for name, value in options.items())])


@dataclass(frozen=True)
class Race:
    """`data()` makes the input, and `ours(data)` is our whole call on it.

    `answer(result, data)` gives the numbers to set beside the peers'. `measure` names them if they are no effect.
    """

    task: str
    size: str
    data: Callable
    ours: Callable
    peers: tuple = ()
    target: float = 2
    answer: Callable = headline
    measure: str = ""

    @property
    def key(self):
        return self.task, self.size
