"""Peers in R, each run in a new process on one thread."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


def run_r(package, script, data=None):
    """What the script prints, with `data` beside it as data.csv; None if R or the package is not installed."""
    if shutil.which("Rscript") is None:
        return None
    with tempfile.TemporaryDirectory() as folder:
        if data is not None:
            data.to_csv(f"{folder}/data.csv", index=False)
        check = f'if (!requireNamespace("{package}", quietly = TRUE)) quit(status = 3)'
        Path(folder, "peer.R").write_text(f"{check}\n{script}")
        command = ["Rscript", "peer.R"]
        done = subprocess.run(command, cwd=folder, env=os.environ | ONE_THREAD, capture_output=True, text=True)
    if done.returncode not in (0, 3):
        raise RuntimeError(f"{package} failed:\n{done.stderr}")
    return done.stdout if done.returncode == 0 else None
