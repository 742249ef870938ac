"""Dimension reduction. No peer estimates the effect, so each is timed on the step of ours that it offers."""

from functools import partial

import causalhd as chd
from benchmarks.speed import R, Race

MATRIX = 'X <- as.matrix(data[grep("^x", names(data))]); y <- data$y; d <- data$d'
EACH_ARM = "for (arm in 0:1) mave.dim(mave.compute(X[d == arm, ], y[d == arm], method = '{}', max.dim = 3))"
MEAN = R("R MAVE, each arm's mean subspace", "MAVE", EACH_ARM.format("MEANMAVE"), MATRIX, settings="max.dim=3")
CENTRAL = R("R MAVE, each arm's central subspace", "MAVE", EACH_ARM.format("CSMAVE"), MATRIX, settings="max.dim=3")
SELECTION = R(
    "R rrpack, the three selections",
    "rrpack",
    "for (part in parts) srrr(part$R, part$X, nrank = 3)",
    f"""{MATRIX}
    part <- function(rows, w) list(X = scale(X[rows, ]), R = scale(cbind(w[rows], scale(w[rows])[, 1] * X[rows, 1:6])))
    parts <- list(part(d == 0, y), part(d == 1, y), part(d >= 0, d))""",
    settings="nrank=3",
)


def race(method, n, p, *peers, target=2):
    return Race(
        f"`{method}`",
        f"{n:,} x {p}",
        partial(chd.datasets.simulate, "index", n, p),
        lambda data: chd.fit("y ~ d | .", data, method, n_jobs=1),
        peers,
        target,
    )


ROWS = [
    race("mave_sdr", 300, 10, MEAN),
    race("mave_sdr", 1000, 20, MEAN, target=5),
    race("joint_sdr", 300, 10, CENTRAL),
    race("joint_sdr", 1000, 20, CENTRAL),
    race("sparse_sdr", 1000, 100, SELECTION),
    race("sparse_sdr", 10_000, 100),
    race("sparse_sdr", 100_000, 100),
]
