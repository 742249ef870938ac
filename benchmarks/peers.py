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
    "doubleml_lasso": "DoubleML, lassos",
    "doubleml_boosted": "DoubleML, boosted trees",
    "econml": "EconML LinearDRLearner, lassos",
    "grf": "R grf, 500 trees",
}


@cache
def installed(method):
    if method == "grf":
        return run_r("grf", "") is not None
    return importlib.util.find_spec(method.split("_")[0]) is not None


def lassos():
    from sklearn.linear_model import LassoCV, LogisticRegressionCV

    penalties = np.geomspace(0.01, 1, 6)
    logit = LogisticRegressionCV(Cs=penalties, cv=3, l1_ratios=[1], solver="liblinear", scoring="neg_log_loss")
    return LassoCV(alphas=20, eps=0.02, cv=3), logit


def doubleml(design, learners):
    from doubleml import DoubleMLData, DoubleMLIRM

    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        np.random.seed(0)  # noqa: NPY002  (it draws its folds from the global state)
        model = DoubleMLIRM(DoubleMLData.from_arrays(design.x, design.y, design.d), *learners).fit()
    return chd.Estimate(model.coef, covariance=model.se**2)


@chd.register("doubleml_lasso")
def doubleml_lasso(design):
    return doubleml(design, lassos())


@chd.register("doubleml_boosted")
def doubleml_boosted(design):
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    return doubleml(design, (HistGradientBoostingRegressor(), HistGradientBoostingClassifier()))


@chd.register("econml")
def econml(design):
    from econml.dr import LinearDRLearner

    outcome, propensity = lassos()
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        model = LinearDRLearner(model_regression=outcome, model_propensity=propensity, random_state=0)
        found = model.fit(design.y, design.d, W=design.x).intercept__inference(T=1)
    return chd.Estimate(found.point_estimate, covariance=found.stderr**2)


@chd.register("grf")
def grf(design):
    script = """
        data <- as.matrix(read.csv("data.csv"))
        forest <- grf::causal_forest(data[, -(1:2)], data[, 1], data[, 2], num.trees = 500, num.threads = 1, seed = 1)
        cat(suppressWarnings(grf::average_treatment_effect(forest)))
    """
    data = pd.DataFrame(np.column_stack([design.y, design.d, design.x]))
    estimate, error = map(float, run_r("grf", script, data).split())
    return chd.Estimate(estimate, covariance=error**2)
