"""The de-biased lasso, several arms, instruments, quantiles, cross-fitting and matching."""

from functools import partial

import numpy as np

import causalhd as chd
from benchmarks.speed import Python, R, Race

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
    return Race(task, f"{n:,} x {p:,}", data, ours, peers, target)


def doubleml(model, **settings):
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
    return Python(f"DoubleML ({learners.replace('lasso', 'LassoCV')})", "doubleml", prepare)


def statspai(call):
    def prepare(data):
        import statspai

        return lambda: call(statspai, data, named(data, "x"), named(data, "z"))

    return Python("statspai", "statspai", prepare)


def econml_debiased(data):
    from econml.sklearn_extensions.linear_model import DebiasedLasso

    return lambda: DebiasedLasso().fit(data[["d", *named(data, "x")]].to_numpy(), data.y.to_numpy())


CONTINUOUS = {"treatment": "continuous"}
ECONML = Python("EconML (every coefficient)", "econml", econml_debiased)
HDI = R("hdi (every coefficient)", "hdi", 'lasso.proj(cbind(data$d, x), data$y, betainit = "scaled lasso")', MATRICES)
ARMS = doubleml("DoubleMLAPOS", ml_g="ols", ml_m="logit", treatment_levels=[0, 1, 2])
LATE = R("hdm", "hdm", "rlassoLATE(x, data$d, data$y, data$z)", MATRICES)
IV = (
    R("hdm", "hdm", "rlassoIV(x, data$d, data$y, z)", MATRICES),
    statspai(lambda sp, data, x, z: sp.rlasso_iv("y", "d", z, x, data)),
)
QTE = doubleml("DoubleMLQTE", ml_g="logit", ml_m="logit", quantiles=QUARTILES)
LQTE = doubleml("DoubleMLQTE", ml_g="logit", ml_m="logit", quantiles=QUARTILES, score="LPQ")
MATCH = R(
    "Matching",
    "Matching",
    'Match(data$y, data$d, x, estimand = "ATT", M = 4, BiasAdjust = TRUE, Var.calc = 4)',
    MATRICES,
)
NEAREST = statspai(
    lambda sp, data, x, z: sp.match(data, "y", "d", x, distance="euclidean", n_matches=4, bias_correction=True)
)
PLR = doubleml("DoubleMLPLR", ml_l="lasso", ml_m="lasso")
IRM = doubleml("DoubleMLIRM", ml_g="lasso", ml_m="logit")

ROWS = [
    race("debiased_lasso", "A", 200, 20, ECONML, HDI, features=CONTINUOUS),
    race("debiased_lasso", "A", 2000, 100, ECONML, features=CONTINUOUS),
    *(race("farrell", "three_arms", n, p, ARMS, treatment="C(d)") for n, p in ((600, 50), (5000, 500))),
    *(race("lasso_aipw, LATE", "compliers", n, p, LATE) for n, p in ((500, 50), (5000, 500))),
    *(
        race("lasso_aipw, QTE", "A", n, p, QTE, estimand="qte", quantiles=QUARTILES)
        for n, p in ((500, 20), (5000, 100))
    ),
    *(
        race("lasso_aipw, LQTE", "compliers", n, p, LQTE, estimand="lqte", quantiles=QUARTILES)
        for n, p in ((1000, 20), (5000, 100))
    ),
    *(race("lasso_iv", "many_instruments", n, p, *IV) for n, p in ((500, 50), (5000, 500))),
    *(
        race(
            "dml, partially linear, cv_lasso",
            "A",
            n,
            p,
            PLR,
            target=target,
            features=CONTINUOUS,
            learner="cv_lasso",
            repeats=1,
        )
        for n, p, target in ((500, 50, 2), (5000, 500, 10))
    ),
    *(race("dml, interactive", "A", n, p, IRM, repeats=1) for n, p in ((500, 50), (5000, 500))),
    *(race("matching, ATT", "A", n, p, MATCH, NEAREST, estimand="att") for n, p in ((500, 5), (5000, 20))),
]
