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
    fitted = 'predict(fit, x, s = "lambda.min", type = "response")'
    residual = f"sqrt(mean((data${response} - {fitted})^2))"
    glmnet = R("glmnet", "glmnet", call, MATRIX, residual, "our 5 folds and 50 penalties")

    def answer(result, data):
        return [np.sqrt(np.mean((data[response] - result[0].fitted) ** 2))]

    task = f"cross-validated lasso, {family}, the solver alone"
    return Race(task, "5,000 x 500", data, ours, (glmnet,), 5, answer, "RMS residual")


def least_squares(data):
    import statsmodels.formula.api as smf

    return lambda: smf.ols(f"y ~ d + {controls(data)}", data).fit()


def treatment_effect(name, data):
    import statsmodels.api as sm
    from statsmodels.treatment.treatment_effects import TreatmentEffect

    x, y, d = sm.add_constant(data.to_numpy()[:, 2:]), data.y.to_numpy(), data.d.to_numpy()
    return lambda: getattr(TreatmentEffect(sm.OLS(y, x), d, results_select=sm.Logit(d, x).fit(disp=0)), name)(disp=0)


def hdm(call, estimate):
    return R("hdm", "hdm", call, MATRIX, f"c(fit${estimate}, fit$se)")


OLS = Python("statsmodels ols", "statsmodels", least_squares, lambda fit: (fit.params["d"], fit.bse["d"]))
ROWS = [
    race("double_selection", 500, 10, OLS, target=0.5),
    race("double_selection", 5000, 500, hdm("rlassoEffect(x, data$y, data$d)", "alpha"), target=10),
    race("partialling_out", 5000, 500, hdm('rlassoEffect(x, data$y, data$d, "partialling out")', "alpha")),
    race("lasso_aipw", 5000, 500, hdm("rlassoATE(x, data$d, data$y)", "te"), target=5),
    cross_validated("y", "gaussian"),
    cross_validated("d", "binomial"),
    *(
        race(
            method,
            n,
            10,
            Python(
                "statsmodels", "statsmodels", partial(treatment_effect, name), lambda fit: (fit.effect[0], fit.sd[0])
            ),
        )
        for method, name in (("regression", "ra"), ("ipw", "ipw"), ("aipw", "aipw"))
        for n in (500, 20_000)
    ),
]
