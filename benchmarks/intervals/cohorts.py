from functools import partial

import numpy as np
from scipy.special import expit

from benchmarks.intervals import Case

ROWS_DRAWN = 1000
FORMULA = "y ~ d | x + z"
NODES, MASS = np.polynomial.hermite_e.hermegauss(80)  # for means over a standard normal x


def cohort(outcome, strength, rng):
    x, z = rng.normal(size=ROWS_DRAWN), rng.integers(0, 2, ROWS_DRAWN)
    d = rng.random(ROWS_DRAWN) < propensity(x, strength)
    return {"x": x, "z": z, "d": d, "y": outcome(x, z, d, rng)}


def propensity(x, strength):
    return expit(strength * x - 0.5)


def linear(x, z, d, rng):
    return x + z + d * (1 + 2 * x) + rng.normal(size=len(x))


def bent(x, z, d, rng):
    return linear(x, z, d, rng) + np.abs(x)


def log_linear(x, d):
    return np.exp(0.5 * x + d * (0.3 + 0.2 * x))


def counts(x, z, d, rng):
    """Overdispersed."""
    return rng.poisson(log_linear(x, d) * rng.gamma(3, 1 / 3, len(x)))


def costs(x, z, d, rng):
    return 1000 * log_linear(x, d) * rng.gamma(2, 1 / 2, len(x))


def events(x, z, d, rng):
    """The risk ratio is 1.2 where z = 0 and 1.8 where z = 1."""
    return 1 * (rng.random(len(x)) < 0.5 * expit(x) * (1 + d * (0.2 + 0.6 * z)))


def ratio_band(result):
    return result.group_effects("z", ratio="risk").conf_int(joint=True)


OVERLAP = np.average(1 + 2 * NODES, weights=MASS * propensity(NODES, 2) * (1 - propensity(NODES, 2)))
GAIN = np.average(log_linear(NODES, 1) - log_linear(NODES, 0), weights=MASS)

ROWS = [
    *(
        Case(f"overlap, {outcome.__name__} outcome, `{method}`", partial(cohort, outcome, 2), FORMULA, OVERLAP, own)
        for outcome, method in ((bent, "ipw"), (bent, "aipw"), (linear, "lasso_aipw"), (bent, "auto"), (linear, "dml"))
        for own in [{"method": method, "estimand": "overlap"}]
    ),
    *(
        Case(f"{family}, `{method}`", partial(cohort, outcome, 0.7), FORMULA, unit * GAIN, own)
        for family, outcome, unit in (("poisson", counts, 1), ("gamma", costs, 1000))
        for method in ("regression", "lasso_aipw")
        for own in [{"method": method, "family": family}]
    ),
    Case(
        "risk ratios in two groups, joint band, `lasso_aipw`",
        partial(cohort, events, 0.7),
        FORMULA,
        (1.2, 1.8),
        {"method": "lasso_aipw"},
        ratio_band,
    ),
]
