"""Forests against grf at equal trees. Both sides include centering and out-of-bag predictions."""

from functools import partial

import causalhd as chd
from benchmarks.speed import R, Race

MATRIX = 'X <- as.matrix(data[grep("^x", names(data))])'


def grf(call):
    return (R("R grf", "grf", call, MATRIX),)


def causal(n, p, trees):
    return Race(
        f"`causal_forest`, {trees:,} trees",
        f"{n:,} x {p}",
        partial(chd.datasets.simulate, "forest_both", n, p),
        lambda data: chd.fit("y ~ d | .", data, "causal_forest", num_trees=trees, n_jobs=1),
        grf(f"causal_forest(X, data$y, data$d, num.trees = {trees}, num.threads = 1)"),
        target=10,
    )


def generalized(name):
    return Race(
        f"`{name}`, 500 trees",
        "2,000 x 20",
        partial(chd.datasets.simulate, "forest_both"),
        lambda data: getattr(chd, name)("y ~ . - d", data, num_trees=500, n_jobs=1).predict(),
        grf(f"predict({name}(X, data$y, num.trees = 500, num.threads = 1), num.threads = 1)"),
    )


ROWS = [
    causal(2000, 20, 2000),
    causal(10_000, 100, 300),
    Race(
        "`causal_forest` with an instrument, 500 trees",
        "2,000 x 20",
        partial(chd.datasets.simulate, "forest_instrument"),
        lambda data: chd.fit("y ~ d | . | z", data, "causal_forest", num_trees=500, n_jobs=1).predict(n_jobs=1),
        grf("instrumental_forest(X, data$y, data$d, data$z, num.trees = 500, num.threads = 1)"),
    ),
    generalized("regression_forest"),
    generalized("quantile_forest"),
]
