"""Other packages' estimates of the ATE as methods of `fit`, so that `monte_carlo` gives them the same samples."""

import importlib.util
import warnings
from functools import cache

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import causalhd as chd
from benchmarks.rscript import run_r

TITLES = {
    "doubleml": "DoubleML IRM, the lassos and 3 folds of its 401(k) example, log loss",
    "econml": "EconML LinearDRLearner, its `linear` models",
    "grf": "R grf, defaults",
}


@cache
def installed(method):
    if method == "grf":
        return run_r("grf", "") is not None
    return importlib.util.find_spec(method) is not None


def as_given(design):
    """The caller's y, d and x. A design has its own order of rows and columns, and its own units."""
    x = np.column_stack([design.in_own_units(j) for j in np.argsort(design.controls.positions)])
    rows = np.argsort(design.rows)
    return design.y[rows], design.d[rows], x[rows]


@chd.register("doubleml")
def doubleml(design):
    """As in the documentation's "Impact of 401(k) on Financial Wealth", with the inner folds shuffled."""
    from doubleml import DoubleMLData, DoubleMLIRM
    from sklearn.linear_model import LassoCV, LogisticRegressionCV
    from sklearn.model_selection import KFold, StratifiedKFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    y, d, x = as_given(design)
    lasso = LassoCV(cv=KFold(5, shuffle=True), max_iter=20_000)
    logit = LogisticRegressionCV(
        Cs=np.geomspace(1e-4, 1, 10),
        cv=StratifiedKFold(5, shuffle=True),
        l1_ratios=[1],
        solver="liblinear",
        scoring="neg_log_loss",  # accuracy, which the example leaves in force, does not judge probabilities
        max_iter=1000,
    )
    learners = (make_pipeline(StandardScaler(), learner) for learner in (lasso, logit))
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        np.random.seed(0)  # noqa: NPY002  (it draws its folds from the global state)
        model = DoubleMLIRM(DoubleMLData.from_arrays(x, y, d), *learners, n_folds=3).fit()
    return chd.Estimate(model.coef, covariance=model.se**2)


@chd.register("econml")
def econml(design):
    """Its default chooses between these models and forests, and the designs are linear. It shuffles its folds."""
    from econml.dr import LinearDRLearner

    y, d, x = as_given(design)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        model = LinearDRLearner(model_regression="linear", model_propensity="linear", random_state=0)
        found = model.fit(y, d, W=x).intercept__inference(T=1)
    return chd.Estimate(found.point_estimate, covariance=found.stderr**2)


@chd.register("grf")
def grf(design):
    script = """
        data <- as.matrix(read.csv("data.csv"))
        forest <- grf::causal_forest(data[, -(1:2)], data[, 1], data[, 2], num.threads = 1, seed = 1)
        cat(suppressWarnings(grf::average_treatment_effect(forest)))
    """
    estimate, error = map(float, run_r("grf", script, pd.DataFrame(np.column_stack(as_given(design)))).split())
    return chd.Estimate(estimate, covariance=error**2)
