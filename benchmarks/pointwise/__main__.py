import numpy as np

import causalhd as chd
from benchmarks import pointwise, tables
from benchmarks.rscript import run_r

SEED = 2027  # for the reported figures; tune on other seeds
ROWS, POINTS = 2000, 500
RACED, TREES = 4, 500  # samples and trees for the comparison with grf
COVERED = 8  # samples for coverage, at default settings
GRF = f"""
    data <- read.csv("data.csv"); X <- as.matrix(data[-(1:2)]); own <- 1:{ROWS}
    forest <- grf::causal_forest(X[own, ], data$y[own], data$d[own], num.trees = {TREES}, num.threads = 1, seed = 1)
    cat(predict(forest, X[-own, ], num.threads = 1)$predictions)
"""


def grf_predictions(data):
    """NaN if grf is not installed."""
    printed = run_r("grf", GRF, data)
    return np.nan if printed is None else np.array(printed.split(), dtype=float)


def measure(surface, arguments):
    errors, intervals = [], []
    for sample in range(COVERED):
        data = surface.draw(ROWS + POINTS, surface.p, SEED + sample)
        formula, data.attrs = data.attrs["formula"], {}
        own, new = data[:ROWS], data[ROWS:]
        truth = surface.effect(new.filter(like="x").to_numpy())
        found = chd.fit(formula, own, "causal_forest", n_jobs=arguments.jobs).get_prediction(new, n_jobs=arguments.jobs)
        low, high = found.conf_int().to_numpy().T
        naive = np.abs(found.predicted_mean - truth) <= 1.96 * found.forest_se
        intervals.append(
            [np.mean((low <= truth) & (truth <= high)), naive.mean(), found.se_mean.mean(), found.forest_se.mean()]
        )
        if surface.with_grf and sample < RACED:
            ours = chd.fit(formula, own, "causal_forest", num_trees=TREES, n_jobs=arguments.jobs).predict(new)
            errors.append(
                [np.sqrt(np.mean((effects - truth) ** 2)) for effects in (ours.to_numpy(), grf_predictions(data))]
            )
    covered, naive, error, naive_error = np.mean(intervals, axis=0)
    ours, theirs = np.mean(errors, axis=0) if errors else (np.nan, np.nan)
    raced = ["" if np.isnan(value) else f"{value:.3f}" for value in (ours, theirs, ours / theirs)]
    return [*raced, f"{100 * covered:.1f}", f"{100 * naive:.1f}", f"{error / naive_error:.2f}"]


HEADER = ["RMSE", "grf's RMSE", "Ratio", "Coverage (%)", "With `forest_se` (%)", "Length ratio"]
tables.main(pointwise, ["Design", "Controls", *HEADER], measure)
