"""Our whole `fit` beside each peer's fit alone: warm, one thread each, least CPU time of a few runs."""

import importlib.util
import os
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

BUDGET = 1.5  # seconds after which a call is not repeated again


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
        if shutil.which("Rscript") is None:
            return None
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(f"{folder}/data.csv", index=False)
            script = f"""
                if (!requireNamespace("{self.package}", quietly = TRUE)) quit(status = 3)
                suppressMessages(library({self.package}))
                data <- read.csv("data.csv")
                {self.setup}
                times <- c()
                while (sum(times) < {BUDGET} && length(times) < 30)
                    times <- c(times, sum(system.time({{ {self.call} }}, gcFirst = FALSE)[1:2]))
                cat("\\n", min(times))
            """
            with open(f"{folder}/peer.R", "w") as file:
                file.write(script)
            threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
            done = subprocess.run(
                ["Rscript", "peer.R"], cwd=folder, env=os.environ | threads, capture_output=True, text=True
            )
        if done.returncode not in (0, 3):
            raise RuntimeError(f"{self.name} failed:\n{done.stderr}")
        return float(done.stdout.split()[-1]) if done.returncode == 0 else None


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
