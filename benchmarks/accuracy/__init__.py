"""The effect on the treated, and each row's effect, beside BART, grf and DoubleML on public benchmarks."""

import io
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory
from threadpoolctl import threadpool_limits

import causalhd as chd
from benchmarks.rscript import run_r

# Peers take minutes, so their answers are kept until their code or the data change.
kept = Memory(Path(tempfile.gettempdir()) / "causalhd-accuracy", verbose=0).cache


class Answer(NamedTuple):
    """Each is an estimate and the limits of its 95% interval."""

    att: np.ndarray
    rows: np.ndarray | None
    seconds: float  # of CPU, for both


def ours(data, **options):
    start = time.process_time()
    result = chd.fit("y ~ d | .", data, estimand="att", n_jobs=1, **options)
    rows = result.get_prediction(**({"n_jobs": 1} if result.method == "causal_forest" else {}))
    rows = np.column_stack([rows.predicted_mean, rows.conf_int()])
    return Answer(np.append(result.params, result.conf_int()), rows, time.process_time() - start)


def numeric(data):
    """The outcome, the treatment, and the controls with an indicator for each level of a factor."""
    return pd.get_dummies(data[["y", "d", *data.columns.drop(["y", "d"])]], dtype=float)


@kept
def in_r(data, package, script):
    """The script reads x, y and d, and leaves `att` and `rows`."""
    start = """
        data <- as.matrix(read.csv("data.csv")); y <- data[, 1]; d <- data[, 2]; x <- data[, -(1:2)]
        set.seed(1); start <- proc.time()[[1]]
    """
    end = "write.table(rbind(proc.time()[[1]] - start, att, rows), row.names = FALSE, col.names = FALSE)"
    printed = run_r(package, "\n".join([start, script, end]), numeric(data))
    if printed is None:
        raise SystemExit(f"This needs Rscript with {package}. Choose other rows with --only.")
    table = np.loadtxt(io.StringIO(printed))
    return Answer(table[1], table[2:], table[0, 0])


# dbarts' defaults: four chains of 500 + 500 draws, with 75 trees. The propensity, from a probit BART, is a control.
BART = """
    fit <- function(...) dbarts::bart2(..., n.threads = 1, verbose = FALSE, combineChains = TRUE)
    x <- cbind(x, propensity = colMeans(pnorm(fit(x, d)$yhat.train)))
    outcome <- fit(cbind(x, d = d), y, test = cbind(x, d = 1 - d))
    effects <- sweep(outcome$yhat.train - outcome$yhat.test, 2, 2 * d - 1, "*")
    summarised <- function(draws) c(mean(draws), quantile(draws, c(0.025, 0.975)))
    att <- summarised(rowMeans(effects[, d == 1])); rows <- t(apply(effects, 2, summarised))
"""
GRF = """
    forest <- grf::causal_forest(x, y, d, num.threads = 1)
    interval <- function(estimate, error) cbind(estimate, estimate - 1.96 * error, estimate + 1.96 * error)
    average <- suppressWarnings(grf::average_treatment_effect(forest, target.sample = "treated"))
    own <- predict(forest, estimate.variance = TRUE, num.threads = 1)
    att <- interval(average[[1]], average[[2]]); rows <- interval(own$predictions, sqrt(own$variance.estimates))
"""


@kept
def doubleml(data):
    from doubleml import DoubleMLData, DoubleMLIRM
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    # scikit-learn stops early only above 10,000 rows unless told to, and an overfitted propensity would be unfair.
    learners = (own(early_stopping=True) for own in (HistGradientBoostingRegressor, HistGradientBoostingClassifier))
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        np.random.seed(0)  # noqa: NPY002  (it draws its folds from the global state)
        model = DoubleMLIRM(DoubleMLData(numeric(data), "y", "d"), *learners, score="ATTE").fit()
    return Answer(np.append(model.coef, model.confint()), None, time.process_time() - start)


ENTRANTS = {
    '`auto`, `target="sample"`': partial(ours, target="sample"),
    "`auto`": ours,
    '`causal_forest`, `target="sample"`': partial(ours, method="causal_forest", target="sample"),
    "BART with the propensity (dbarts)": partial(in_r, package="dbarts", script=BART),
    "grf": partial(in_r, package="grf", script=GRF),
    "DoubleML, boosted trees": doubleml,
}


@dataclass(frozen=True)
class Entry:
    """`draw(k)` gives a sample, and each row's true conditional effect."""

    benchmark: str
    method: str
    draw: Callable
    draws: int

    @property
    def key(self):
        return self.benchmark, self.method


def entries(benchmark, draw, draws):
    return [Entry(benchmark, method, draw, draws) for method in ENTRANTS]
