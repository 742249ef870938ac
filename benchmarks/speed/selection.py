"""The de-biased lasso, several arms, instruments, quantiles, cross-fitting and matching."""

from functools import partial

import numpy as np

import causalhd as chd
from benchmarks.speed import Python, R, Race, named_with

MATRICES = """
x <- as.matrix(data[grep("^x", names(data))]); colnames(x) <- paste0("v", 1:ncol(x))
z <- as.matrix(data[grep("^z", names(data))])
"""
QUARTILES = [0.25, 0.5, 0.75]


def named(data, letter):
    return [name for name in data.columns if name.startswith(letter)]


def race(task, design, n, p, *peers, treatment="d", target=2, features=None, **options):
    def ours(data):
        parts = [treatment, " + ".join(named(data, "x")), " + ".join(named(data, "z"))]
        return chd.fit(f"y ~ {' | '.join(filter(None, parts))}", data, task.split(",")[0], n_jobs=1, **options)

    data = partial(chd.datasets.simulate, design, n, p, **(features or {}))
    shown = {name: value for name, value in options.items() if name != "quantiles"}
    return Race(named_with(task, shown), f"{n:,} x {p:,}", data, ours, peers, target)


def first_effect(fit):
    return fit.coef[0], fit.se[0]


def first_contrast(fit):
    contrasts = fit.causal_contrast(reference_levels=0)
    return contrasts.thetas[0], contrasts.ses[0]


def doubleml(model, answer=first_effect, **settings):
    """`settings` are the model's; "lasso" and "logit" stand for scikit-learn's estimators."""

    def prepare(data):
        import doubleml
        from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression

        learners = {"lasso": LassoCV(), "ols": LinearRegression(), "logit": LogisticRegression()}
        arguments = {k: learners[v] if k.startswith("ml_") else v for k, v in settings.items()}
        roles = doubleml.DoubleMLData(data, "y", "d", named(data, "x"), named(data, "z") or None)

        def fit():
            np.random.seed(0)  # noqa: NPY002  (it draws its folds from the global state, and fails on a few)
            return getattr(doubleml, model)(roles, **arguments).fit()

        return fit

    learners = " and ".join(dict.fromkeys(v for k, v in settings.items() if k.startswith("ml_")))
    return Python("DoubleML", "doubleml", prepare, answer, learners.replace("lasso", "LassoCV"))


def statspai(call, answer, settings=""):
    def prepare(data):
        import statspai

        return lambda: call(statspai, data, named(data, "x"), named(data, "z"))

    return Python("statspai", "statspai", prepare, answer, settings)


def econml_debiased(data):
    from econml.sklearn_extensions.linear_model import DebiasedLasso

    return lambda: DebiasedLasso().fit(data[["d", *named(data, "x")]].to_numpy(), data.y.to_numpy())


CONTINUOUS = {"treatment": "continuous"}
ECONML = Python(
    "EconML", "econml", econml_debiased, lambda fit: (fit.coef_[0], fit.coef_stderr_[0]), "every coefficient"
)
HDI = R(
    "hdi",
    "hdi",
    'lasso.proj(cbind(data$d, x), data$y, betainit = "scaled lasso")',
    MATRICES,
    "c(fit$bhat[1], fit$se[1])",
    "every coefficient, from the scaled lasso",
)
ARMS = doubleml("DoubleMLAPOS", first_contrast, ml_g="ols", ml_m="logit", treatment_levels=[0, 1, 2])
LATE = R("hdm", "hdm", "rlassoLATE(x, data$d, data$y, data$z)", MATRICES, "c(fit$te, fit$se)")
IV = (
    R("hdm", "hdm", "rlassoIV(x, data$d, data$y, z)", MATRICES, "c(fit$coefficients, fit$se)"),
    statspai(lambda sp, data, x, z: sp.rlasso_iv("y", "d", z, x, data), lambda fit: (fit.coef, fit.se)),
)
QTE = doubleml("DoubleMLQTE", ml_g="logit", ml_m="logit", quantiles=QUARTILES)
LQTE = doubleml("DoubleMLQTE", ml_g="logit", ml_m="logit", quantiles=QUARTILES, score="LPQ")
MATCH = R(
    "Matching",
    "Matching",
    'Match(data$y, data$d, x, estimand = "ATT", M = 4, BiasAdjust = TRUE, Var.calc = 4)',
    MATRICES,
    "c(fit$est, fit$se)",
    "4 neighbours, bias correction, unequal variances",
)
NEAREST = statspai(
    lambda sp, data, x, z: sp.match(data, "y", "d", x, distance="euclidean", n_matches=4, bias_correction=True),
    lambda fit: (fit.estimate, fit.se),
    "Euclidean, 4 neighbours, bias correction",
)
PLR = doubleml("DoubleMLPLR", ml_l="lasso", ml_m="lasso")
IRM = doubleml("DoubleMLIRM", ml_g="lasso", ml_m="logit")
ONE_SPLIT = {"repeats": 1}  # DoubleML's default; ours repeats the split under 5,000 rows
LIKE_DOUBLEML = {"learner": "cv_lasso"} | ONE_SPLIT

ROWS = [
    race("debiased_lasso", "A", 200, 20, ECONML, HDI, features=CONTINUOUS),
    race("debiased_lasso", "A", 2000, 100, ECONML, features=CONTINUOUS),
    *(race("farrell", "three_arms", n, p, ARMS, treatment="C(d)") for n, p in ((600, 50), (5000, 500))),
    *(race("lasso_aipw, LATE", "compliers", n, p, LATE) for n, p in ((500, 50), (5000, 500))),
    *(
        race("lasso_aipw, quartiles", "A", n, p, QTE, estimand="qte", quantiles=QUARTILES)
        for n, p in ((500, 20), (5000, 100))
    ),
    *(
        race("lasso_aipw, quartiles", "compliers", n, p, LQTE, estimand="lqte", quantiles=QUARTILES)
        for n, p in ((1000, 20), (5000, 100))
    ),
    *(race("lasso_iv", "many_instruments", n, p, *IV) for n, p in ((500, 50), (5000, 500))),
    *(
        race("dml, partially linear", "A", n, p, PLR, target=target, features=CONTINUOUS, **options)
        for n, p, target in ((500, 50, 2), (5000, 500, 10))
        for options in ({}, LIKE_DOUBLEML)
    ),
    *(
        race("dml, interactive", "A", n, p, IRM, **options)
        for n, p, options in ((500, 50, {}), (500, 50, ONE_SPLIT), (5000, 500, {}))
    ),
    *(race("matching", "A", n, p, MATCH, NEAREST, estimand="att") for n, p in ((500, 5), (5000, 20))),
]
