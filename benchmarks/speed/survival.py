"""Censored outcomes and imputation. The peers of the doubly robust rows give one of our two effects."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import causalhd as chd
from benchmarks.speed import R, Race, named_with

FORMULA = "Surv(time, event) ~ d | ."
TERMS = 'terms <- grep("^x", names(data), value = TRUE); X <- as.matrix(data[terms])'


def cohort(n, p):
    """Four controls move the event, and two of them censoring. Over a third of the rows are censored by the horizon."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(p, n))
    d = 1 * (rng.random(n) < expit(0.6 * x[0]))
    time = rng.exponential(size=n) / (0.35 * np.exp([0.6, 0.5, 0.3, -0.3] @ x[:4] - 0.4 * d))
    end = rng.exponential(size=n) / (0.3 * np.exp(0.4 * x[0] + 0.5 * x[1] + 0.3 * d))
    columns = {"time": np.minimum(time, end), "event": 1 * (time <= end), "d": d}
    return pd.DataFrame(columns | {f"x{j + 1}": column for j, column in enumerate(x)})


def incomplete(n, p):
    """Three controls each lack an eighth of their values."""
    data = cohort(n, p).drop(columns="event").rename(columns={"time": "y"})
    gaps = np.random.default_rng(1).random((3, n)) < 1 / 8
    return data.assign(**{f"x{j + 1}": data[f"x{j + 1}"].mask(own) for j, own in enumerate(gaps)})


def censored(method, n, p, *peers, compared="risk", **options):
    return Race(
        named_with(f"censored, `{method}`", options),
        f"{n:,} x {p}",
        partial(cohort, n, p),
        lambda data: chd.fit(FORMULA, data, method, horizon=2, n_jobs=1, **options),
        peers,
        answer=lambda result, data: [result.params[compared], result.bse[compared]],
        measure=compared,
    )


DOUBLY_ROBUST = R(
    "R riskRegression",
    "riskRegression",
    """ate(event = coxph(reformulate(c("d", terms), "Surv(time, event)"), data, x = TRUE),
        censor = coxph(reformulate(c("d", terms), "Surv(time, event == 0)"), data, x = TRUE),
        treatment = glm(reformulate(terms, "d"), binomial, data), data = data, times = 2, verbose = FALSE)""",
    f"library(survival); {TERMS}; data$d <- factor(data$d)",
    "c(fit$diffRisk$estimate[1], fit$diffRisk$se[1])",
)
FOREST = R(
    "R grf",
    "grf",
    """average_treatment_effect(suppressWarnings(causal_survival_forest(
        X, data$time, data$d, data$event, horizon = 2, num.trees = 500, num.threads = 1)))""",
    TERMS,
    "fit",
    "num.trees = 500",
)
WEIGHTED_CURVES = R(
    "R survival",
    "survival",
    """e <- glm.fit(cbind(1, X), data$d, family = binomial())$fitted.values
        summary(survfit(Surv(time, event) ~ d, data, weights = 1 / ifelse(d == 1, e, 1 - e)), times = 2, rmean = 2)""",
    TERMS,
    "c(-diff(fit$surv), sqrt(sum(fit$std.err^2)))",
)
MICE = R(
    "R mice",
    "mice",
    "pool(with(mice(data, m = 20, printFlag = FALSE), lm(as.formula(model))))",
    TERMS
    + """
    model <- paste("y ~ d +", paste(terms, collapse = "+"))""",
    "unlist(summary(fit)[2, c('estimate', 'std.error')])",
    "m = 20",
)

ROWS = [
    censored("aipw", 1000, 10, DOUBLY_ROBUST),
    censored("aipw", 5000, 20, DOUBLY_ROBUST),
    censored("auto", 1000, 10, DOUBLY_ROBUST),
    censored("causal_forest", 2000, 10, FOREST, compared="rmst", num_trees=500),
    censored("ipw", 1000, 10, WEIGHTED_CURVES),
    censored("ipw", 100_000, 20, WEIGHTED_CURVES),
    censored("lasso_aipw", 1_000_000, 50),
    censored("auto", 1_000_000, 50),
    *(
        Race(
            "20 imputations, `ols`",
            f"{n:,} x {p}",
            partial(incomplete, n, p),
            lambda data: chd.fit("y ~ d | .", data, "ols", missing="impute", n_jobs=1),
            (MICE,),
            answer=lambda result, data: [result.params.iloc[0], result.bse.iloc[0]],
        )
        for n, p in ((1000, 10), (20_000, 20))
    ),
]
