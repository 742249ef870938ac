"""New processes. Here the "peer" is the import that the target is stated against."""

import os
import subprocess
import sys
import tempfile

import pandas as pd

from benchmarks.rscript import ONE_THREAD
from benchmarks.speed import Python, Race

TABLE = """
import causalhd as chd
data = chd.datasets.load("pension")
print(chd.fit("nettfa ~ e401k | (inc + age + fsize + marr + male + pira)**2", data, {!r}).summary())
"""
SELECTION, DEFAULT = TABLE.format("double_selection"), TABLE.format("auto")
FOREST = """
import causalhd as chd
chd.fit("y ~ d | .", chd.datasets.simulate("A", 500, 5), "causal_forest", num_trees=100)
"""


def run(script, **variables):
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | ONE_THREAD | variables, check=True, capture_output=True
    )


def run_uncompiled(script):
    with tempfile.TemporaryDirectory() as folder:
        run(script, NUMBA_CACHE_DIR=folder)


def race(task, ours, imports, most):
    peer = Python(f"`import {imports}`", "statsmodels", lambda _: lambda: run(f"import {imports}"))
    return Race(task, "new process", pd.DataFrame, lambda _: ours(), (peer,), 1 / most)


ROWS = [
    race("`from causalhd import fit`", lambda: run("from causalhd import fit"), "pandas, formulaic, numba", 1.5),
    race("a table from `double_selection`", lambda: run(SELECTION), "statsmodels.api", 2),
    race("the same, compiling its kernels", lambda: run_uncompiled(SELECTION), "statsmodels.api", 10),
    Race("the same with `auto`", "new process", pd.DataFrame, lambda _: run(DEFAULT)),
    Race("a forest of 100 trees, compiling its kernels", "new process", pd.DataFrame, lambda _: run_uncompiled(FOREST)),
]
