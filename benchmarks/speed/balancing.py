"""The balancing methods. cvxpy and empirical_calibration are timed on the weights alone.

Where a peer gives only weights, its answer is the difference of the weighted means.
"""

from dataclasses import replace
from functools import partial

import numpy as np

import causalhd as chd
from benchmarks.speed import Python, R, Race, named_with

MATRIX = "x <- as.matrix(data[, -(1:2)]); set.seed(1)"
WEIGHTED = "coef(lm(y ~ d, data, weights = w))[2]"


def race(method, n, p, *peers, target=2, **options):
    def ours(data):
        return chd.fit("y ~ d | .", data, method, n_jobs=1, **options)

    return Race(
        named_with(method, options), f"{n:,} x {p:,}", partial(chd.datasets.simulate, "A", n, p), ours, peers, target
    )


def standardised_arms(data):
    x = data.to_numpy()[:, 2:]
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    return [z[data.d == arm] for arm in (0, 1)], z


def weighted_gap(fit):
    data, weights = fit
    means = [np.average(data.y[data.d == arm], weights=weights[arm]) for arm in (0, 1)]
    return [means[1] - means[0]]


def convex_program(method, data):
    """The paper's primal, at the scaling that SCS solves soonest."""
    import cvxpy as cp

    def solve(arm):
        m, p = arm.shape
        v, gap, root = cp.Variable(m, nonneg=True), cp.Variable(p), m**0.5
        cost, constraints = cp.sum_squares(v), [cp.sum(v) / root == root, arm.T @ v / root == gap]
        if method == "sbw":
            constraints += [gap <= 0.02 * root, gap >= -0.02 * root]
        else:
            largest = cp.Variable()
            cost += m * cp.square(largest)
            constraints += [gap <= largest, gap >= -largest, v <= m ** (1 / 3)]
        cp.Problem(cp.Minimize(cost), constraints).solve(solver=cp.SCS, eps=1e-7)
        return v.value

    arms, _ = standardised_arms(data)
    return lambda: (data, [solve(arm) for arm in arms])


def python_cbps(method, data):
    import cbps

    x, d = data.to_numpy()[:, 2:], data.d.to_numpy()

    def fit():
        weights = np.asarray(cbps.CBPS(treatment=d, covariates=x, att=0, method=method).weights)
        return data, [weights[d == arm] for arm in (0, 1)]

    return fit


def entropy_weights(data):
    import empirical_calibration as ec

    arms, z = standardised_arms(data)
    return lambda: (data, [ec.calibrate(arm, z, objective=ec.Objective.ENTROPY)[0] for arm in arms])


def cvxpy(method):
    return Python("cvxpy", "cvxpy", partial(convex_program, method), weighted_gap, "SCS to 1e-7, weights only")


def cbps_peers(moments):
    return (
        Python("Python cbps", "cbps", partial(python_cbps, moments), weighted_gap, f"method={moments}"),
        R(
            "R CBPS",
            "CBPS",
            f'CBPS(data$d ~ x, ATT = 0, method = "{moments}")',
            MATRIX,
            f"w <- fit$weights; {WEIGHTED}",
            f"method={moments}",
        ),
    )


BALANCE_HD = R(
    "balanceHD",
    "balanceHD",
    'residualBalance.ate(x, data$y, data$d, estimate.se = TRUE, optimizer = "quadprog")',
    MATRIX,
    "fit",
    "optimizer=quadprog",
)
HD_CBPS = R("R CBPS", "CBPS", "hdCBPS(data$d ~ x, y = data$y)", MATRIX, "c(fit$ATE, fit$s)")
RCAL = R(
    "RCAL",
    "RCAL",
    "ate.regu.cv(c(5, 5), c(11, 11), y = data$y, tr = data$d, x = scale(x))",
    MATRIX,
    "c(fit$est$diff.est[2], sqrt(fit$est$diff.var[2]))",
    "5 folds, 11 penalties",
)
IPS = R(
    "R IPS",
    "IPS",
    "IPS_exp(data$d, cbind(1, x))",
    MATRIX,
    f"e <- c(fit$fitted.values); w <- 1 / ifelse(data$d == 1, e, 1 - e); {WEIGHTED}",
)
ENTROPY = Python(
    "empirical_calibration", "empirical_calibration", entropy_weights, weighted_gap, "entropy, weights only"
)

ROWS = [
    race("cbps", 500, 10, *cbps_peers("exact")),
    race("cbps", 5000, 50, cbps_peers("exact")[0], target=20),
    race("cbps", 5000, 50, cbps_peers("over")[0], moments="over"),
    race("ips", 1000, 20, IPS, target=10),
    race("ips", 5000, 20),
    Race(
        "ips, the ATT on `nsw_cps`",
        "16,177 x 8",
        partial(chd.datasets.load, "nsw_cps"),
        lambda data: chd.fit("re78 ~ treat | .", data, "ips", estimand="att", n_jobs=1),
    ),
    race("calibration", 1000, 200, ENTROPY),
    race("calibration", 5000, 500, ENTROPY),
    race("sbw", 1000, 200, cvxpy("sbw")),
    race("sbw", 5000, 500, cvxpy("sbw"), target=10),
    race("arb", 1000, 200, BALANCE_HD, cvxpy("arb")),
    replace(race("arb", 5000, 500, BALANCE_HD, target=20), task="arb, against R"),
    race("arb", 5000, 500, cvxpy("arb"), target=10),
    race("hdcbps", 1000, 200, HD_CBPS, target=50),
    race("hdcbps", 5000, 500),
    race("cbps_lasso", 1000, 200),
    race("cbps_lasso", 5000, 500),
    race("rcal", 1000, 200, RCAL, target=50),
    race("rcal", 5000, 500),
]
