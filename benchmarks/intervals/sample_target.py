"""The effect on the sample's own rows, where effects vary twice as much as the noise."""

import numpy as np
from scipy.special import expit

from benchmarks.intervals import Case

FORMULA = "y ~ d | x0 + x1 + x2 + x3 + x4 + x5"
DRAWS = 400


def rows(rng, shared=0.0):
    """400 rows in 40 clusters, which have the share `shared` of the variance of x0 and of the noise."""
    c = np.repeat(np.arange(40), 10)
    x, noise = rng.normal(size=(6, len(c))), rng.normal(size=len(c))
    x[0], noise = (np.sqrt(1 - shared) * own + np.sqrt(shared) * rng.normal(size=40)[c] for own in (x[0], noise))
    d = rng.random(len(c)) < expit(0.5 * x[0] - 0.5 * x[2] - 0.4)
    tau = 1 + 1.5 * x[0] + x[1] + 1.5 * (x[3] > 0)
    y = x[0] + x[2] + d * tau + noise
    return {"c": c, "d": d, "y": y, "tau": tau} | {f"x{j}": own for j, own in enumerate(x)}


def clusters(rng):
    return rows(rng, shared=0.4)


def encouraged(rng):
    """Seven in ten comply with z, whatever their controls, and the rest are never treated."""
    data = rows(rng)
    d = data["d"] & (rng.random(400) < 0.7)
    return data | {"z": data["d"], "d": d, "y": data["y"] - data["tau"] * (data["d"] & ~d)}


def staggered(rng):
    """200 units in 4 periods. Effects differ by cohort and by x."""
    x, start = rng.normal(size=200), rng.choice([2, 3, 9], 200)
    unit, time = np.repeat(np.arange(200), 4), np.tile(np.arange(4), 200)
    d, tau = time >= start[unit], (2 * x + 3 * (start == 2))[unit]
    y = x[unit] * time / 2 + d * tau + rng.normal(size=800)
    return {"unit": unit, "time": time, "x": x[unit], "d": d, "y": y, "tau": tau}


def on_all(data):
    return data["tau"].mean()


def on_the_treated(data):
    return data["tau"][data["d"]].mean()


def by_half(data):
    return np.array([data["tau"][data["half"] == half].mean() for half in (False, True)])


def halves(rng):
    data = rows(rng)
    return data | {"half": data["x3"] > 0}


METHODS = {
    "auto": {},
    "lasso_aipw": {},
    "dml": {"repeats": 2},
    "ipw": {},
    "calibration": {},
    "matching": {},
    "causal_forest": {"num_trees": 100, "refine": False},
}
SAMPLE = {"target": "sample"}

ROWS = [
    *(
        Case(
            f"{estimand.upper()}, {name}, `{method}`",
            draw,
            FORMULA,
            truth,
            SAMPLE | {"method": method, "estimand": estimand} | options | sampling,
            draws=DRAWS,
        )
        for name, draw, sampling in (("400 rows", rows, {}), ("40 clusters", clusters, {"cluster": "c"}))
        for estimand, truth in (("ate", on_all), ("att", on_the_treated))
        for method, options in METHODS.items()
        if not (sampling and method == "matching")
    ),
    Case(
        "LATE, 400 rows, `lasso_aipw`",
        encouraged,
        f"{FORMULA} | z",
        on_all,
        SAMPLE | {"method": "lasso_aipw"},
        draws=DRAWS,
    ),
    Case(
        "two groups, joint band, `lasso_aipw`",
        halves,
        f"{FORMULA} + half",
        by_half,
        SAMPLE | {"method": "lasso_aipw"},
        lambda result: result.group_effects("half").conf_int(joint=True),
        DRAWS,
    ),
    Case(
        "200 units, `did`",
        staggered,
        "y ~ d | x",
        on_the_treated,
        SAMPLE | {"unit": "unit", "time": "time"},
        draws=DRAWS,
    ),
]
