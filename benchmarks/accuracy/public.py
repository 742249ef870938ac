"""Real controls with simulated outcomes, as the causallib and econml packages ship them."""

import importlib.util
from pathlib import Path

import pandas as pd

from benchmarks.accuracy import entries


def acic(k):
    """The files are found without importing causallib, which needs much else."""
    folder = Path(importlib.util.find_spec("causallib").origin).parent / "datasets/data/acic_challenge_2016"
    own = pd.read_csv(folder / f"zymu_{k + 1}.csv")
    data = pd.read_csv(folder / "x.csv").assign(y=own.y1.where(own.z == 1, own.y0), d=own.z)
    return data, (own.mu1 - own.mu0).to_numpy()


def ihdp(k):
    """Hill's surface B. Seeds from 1,000 were used in tuning."""
    from econml.data.dgps import ihdp_surface_B

    y, d, x, truth = ihdp_surface_B(k)
    return pd.DataFrame(x[:, 1:]).add_prefix("x").assign(y=y, d=d), truth  # the first column is constant


ROWS = [*entries("ACIC 2016", acic, 10), *entries("IHDP", ihdp, 20)]
