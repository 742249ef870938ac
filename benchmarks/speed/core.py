"""The lasso engine and the first six estimators."""

from functools import partial

import numpy as np

import causalhd as chd
from benchmarks.speed import Python, R, Race
from causalhd.learners.lasso import cv_lasso
from causalhd.solvers.sample import Sample

MATRIX = 'x <- as.matrix(data[, -(1:2)]); colnames(x) <- paste0("v", 1:ncol(x)); folds <- 1 + (1:nrow(x) - 1) %% 5'


def controls(data):
    return " + ".join(data.columns[2:])


def race(method, n, p, *peers, target=2):
    def ours(data):
        return chd.fit(f"y ~ d | {controls(data)}", data, method, n_jobs=1)

    return Race(method, f"{n:,} x {p:,}", partial(chd.datasets.simulate, "A", n, p), ours, peers, target)


def cross_validated(response, family):
    def ours(data):
        sample, folds = Sample(data.to_numpy()[:, 2:]), np.arange(len(data)) % 5
        return cv_lasso(sample, data[response].to_numpy(float), folds, logistic=family == "binomial")

    call = f'cv.glmnet(x, data${response}, family = "{family}", foldid = folds, nlambda = 50, lambda.min.ratio = 0.01)'
    data = partial(chd.datasets.simulate, "A", 5000, 500)
    return Race(
        f"cross-validated lasso, {family}", "5,000 x 500", data, ours, (R("glmnet", "glmnet", call, MATRIX),), 5
    )


def least_squares(data):
    import statsmodels.formula.api as smf

    return lambda: smf.ols(f"y ~ d + {controls(data)}", data).fit()


def treatment_effect(name, data):
    import statsmodels.api as sm
    from statsmodels.treatment.treatment_effects import TreatmentEffect

    x, y, d = sm.add_constant(data.to_numpy()[:, 2:]), data.y.to_numpy(), data.d.to_numpy()
    return lambda: getattr(TreatmentEffect(sm.OLS(y, x), d, results_select=sm.Logit(d, x).fit(disp=0)), name)(disp=0)


ROWS = [
    race("double_selection", 500, 10, Python("statsmodels ols", "statsmodels", least_squares), target=0.5),
    race("double_selection", 5000, 500, R("hdm", "hdm", "rlassoEffect(x, data$y, data$d)", MATRIX), target=10),
    race("partialling_out", 5000, 500, R("hdm", "hdm", 'rlassoEffect(x, data$y, data$d, "partialling out")', MATRIX)),
    race("lasso_aipw", 5000, 500, R("hdm", "hdm", "rlassoATE(x, data$d, data$y)", MATRIX), target=5),
    cross_validated("y", "gaussian"),
    cross_validated("d", "binomial"),
    *(
        race(method, n, 10, Python("statsmodels", "statsmodels", partial(treatment_effect, name)))
        for method, name in (("regression", "ra"), ("ipw", "ipw"), ("aipw", "aipw"))
        for n in (500, 20_000)
    ),
]
