"""Our whole `fit` beside each peer's fit alone: warm, one thread each, least CPU time of a few runs."""

import importlib.util
import os
import time
import tracemalloc
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.rscript import run_r

BUDGET = 1.0  # seconds after which a call is not repeated again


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
    """A peer from PyPI. `prepare(data)` returns the call to time."""

    name: str
    module: str
    prepare: Callable

    def time(self, data):
        if importlib.util.find_spec(self.module) is None:
            return None
        with warnings.catch_warnings(action="ignore"):
            return seconds(self.prepare(data))


@dataclass(frozen=True)
class R:
    """A peer in R, if Rscript and its package are installed. `setup` and `call` see the frame as `data`."""

    name: str
    package: str
    call: str
    setup: str = ""

    def time(self, data):
        script = f"""
            suppressMessages(library({self.package}))
            data <- read.csv("data.csv")
            {self.setup}
            times <- c()
            while (sum(times) < {BUDGET} && length(times) < 30)
                times <- c(times, sum(system.time({{ {self.call} }}, gcFirst = FALSE)[1:2]))
            cat("\\n", min(times))
        """
        printed = run_r(self.package, script, data)
        return printed and float(printed.split()[-1])


@dataclass(frozen=True)
class Race:
    """`data()` makes the input, and `ours(data)` is our whole call on it."""

    task: str
    size: str
    data: Callable
    ours: Callable
    peers: tuple = ()
    target: float = 2

    @property
    def key(self):
        return self.task, self.size
