"""New processes. Here the "peer" is the import that the target is stated against."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.rscript import ONE_THREAD
from benchmarks.speed import Python, Race

README = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "README.md").read_text(), re.DOTALL)[1]
DEFAULT = README.replace(', method="double_selection"', "")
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
    race("the README's example", lambda: run(README), "statsmodels.api", 2),
    race("the same, compiling its kernels", lambda: run_uncompiled(README), "statsmodels.api", 10),
    Race("the same with `auto`", "new process", pd.DataFrame, lambda _: run(DEFAULT)),
    Race("a small forest, compiling its kernels", "new process", pd.DataFrame, lambda _: run_uncompiled(FOREST)),
]
