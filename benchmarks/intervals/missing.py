"""Values that are missing at random. The effect is 1 + x1, and x1 and the factor g confound it."""

from functools import partial

import numpy as np
from scipy.special import expit

from benchmarks.intervals import Case
from benchmarks.intervals.survival import HORIZON, Cohort

ROWS_DRAWN, FORMULA = 600, "y ~ d | x1 + x2 + C(g)"


def study(rng, randomised=False, shared=0.0):
    x1, x2, noise = rng.normal(size=(3, ROWS_DRAWN))
    g, cluster = np.digitize(x2 + rng.normal(size=ROWS_DRAWN), [-0.6, 0.6]) * 1.0, np.arange(ROWS_DRAWN) // 15
    noise += shared * rng.normal(size=ROWS_DRAWN)[cluster]
    d = rng.random(ROWS_DRAWN) < (0.5 if randomised else expit(0.6 * x1 + 0.5 * (g == 1) - 0.2))
    return {"y": d * (1 + x1) + x1 + 0.5 * x2 + (g == 1) + noise, "d": d, "x1": x1, "x2": x2, "g": g, "id": cluster}


def hidden(data, name, log_odds, rng):
    return data | {name: np.where(rng.random(len(log_odds)) < expit(log_odds), np.nan, data[name])}


def controls_given_the_outcome(rng, **design):
    data = study(rng, **design)
    return hidden(hidden(data, "x1", 0.5 * data["y"] - 1.7, rng), "g", -0.3 * data["y"] - 1.8, rng)


def outcomes_given_the_controls(rng):
    data = study(rng)
    return hidden(data, "y", 0.8 * data["x1"] + 0.5 * data["d"] - 1.2, rng)


def experiment(rng):
    """A control is missing not at random, which an indicator does not mind."""
    data = study(rng, randomised=True)
    return hidden(data, "x1", data["x1"] - 1, rng)


def controls_given_the_event(rng):
    data = Cohort(ROWS_DRAWN)(rng)
    return hidden(data, "x1", 1.2 * data["status"] - 1.5, rng)


def using(missing, method="aipw", **arguments):
    return {"method": method, "missing": missing, **arguments}


ROWS = [
    Case("controls given the outcome, dropped", controls_given_the_outcome, FORMULA, 1, using("drop"), draws=400),
    Case("controls given the outcome, imputed", controls_given_the_outcome, FORMULA, 1, using("impute"), draws=400),
    Case(
        "controls given the outcome, imputed, 40 clusters",
        partial(controls_given_the_outcome, shared=0.7),
        FORMULA,
        1,
        using("impute", cluster="id"),
        draws=400,
    ),
    Case(
        "a control given the event, imputed, censored outcome, rmst",
        controls_given_the_event,
        "Surv(time, status) ~ d | x1 + x2",
        Cohort().truth["rmst"],
        using("impute", horizon=HORIZON),
        lambda result: result.conf_int().loc[["rmst"]],
        400,
    ),
    Case("outcomes given the controls, dropped", outcomes_given_the_controls, FORMULA, 1, using("drop"), draws=400),
    Case("outcomes given the controls, kept, `auto`", outcomes_given_the_controls, FORMULA, 1, using("impute", "auto")),
    Case("an experiment, indicators", experiment, FORMULA, 1, using("indicator")),
]
