"""Forests against grf at equal trees. Both sides include centering and out-of-bag predictions."""

from functools import partial

import numpy as np

import causalhd as chd
from benchmarks.speed import R, Race

MATRIX = 'X <- as.matrix(data[grep("^x", names(data))])'
DEFAULT_TREES = 2000  # ours and grf's


def grf(call, trees, answer="average_treatment_effect(fit)"):
    return (R("R grf", "grf", call, MATRIX, answer, "" if trees == DEFAULT_TREES else f"num.trees={trees}"),)


def causal(n, p, trees):
    return Race(
        "`causal_forest`" if trees == DEFAULT_TREES else f"`causal_forest`, num_trees={trees}",
        f"{n:,} x {p}",
        partial(chd.datasets.simulate, "forest_both", n, p),
        lambda data: chd.fit("y ~ d | .", data, "causal_forest", num_trees=trees, n_jobs=1),
        grf(f"causal_forest(X, data$y, data$d, num.trees = {trees}, num.threads = 1)", trees),
        target=10,
    )


def instrumented(data):
    result = chd.fit("y ~ d | . | z", data, "causal_forest", num_trees=500, n_jobs=1)
    result.predict(n_jobs=1)
    return result


def root_mean_square(predicted, data):
    return [np.sqrt(np.mean((data.y - predicted) ** 2))]


def check_loss(predicted, data):
    gaps = data.y.to_numpy()[:, None] - predicted.to_numpy()
    return [np.mean(gaps * (np.array([0.1, 0.5, 0.9]) - (gaps < 0)))]


def generalized(name, measure, loss, loss_in_r):
    call = f"predict({name}(X, data$y, num.trees = 500, num.threads = 1), num.threads = 1)"
    return Race(
        f"`{name}`, num_trees=500",
        "2,000 x 20",
        partial(chd.datasets.simulate, "forest_both"),
        lambda data: getattr(chd, name)("y ~ . - d", data, num_trees=500, n_jobs=1).predict(),
        grf(call, 500, f"gaps <- data$y - fit$predictions; {loss_in_r}"),
        answer=loss,
        measure=f"out-of-bag {measure}",
    )


ROWS = [
    causal(2000, 20, 2000),
    causal(10_000, 100, 300),
    Race(
        "`causal_forest` with an instrument, num_trees=500",
        "2,000 x 20",
        partial(chd.datasets.simulate, "forest_instrument"),
        instrumented,
        grf("instrumental_forest(X, data$y, data$d, data$z, num.trees = 500, num.threads = 1)", 500),
    ),
    generalized("regression_forest", "RMSE", root_mean_square, "sqrt(mean(gaps^2))"),
    generalized("quantile_forest", "check loss", check_loss, "mean(t(gaps) * (c(0.1, 0.5, 0.9) - (t(gaps) < 0)))"),
]
