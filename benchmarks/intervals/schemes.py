from functools import partial

import numpy as np
from scipy.special import expit

from benchmarks.intervals import Case


def firms_and_years(firms, years, shared, rng):
    """The treatment and the noise both have a part for the firm and one for the year, of size `shared`."""
    firm, year = np.divmod(np.arange(firms * years), years)

    def noise():
        return shared * (rng.normal(size=firms)[firm] + rng.normal(size=years)[year]) + rng.normal(size=len(firm))

    x = rng.normal(size=len(firm))
    d = x / 2 + noise() > 0
    return {"firm": firm, "year": year, "x": x, "d": d, "y": d + x + noise()}


def survey(strata, clusters, rng):
    """The effect differs between strata and between clusters, and has mean 1 under the weights."""
    psu = np.repeat(np.arange(strata * clusters), 25)
    stratum, x = psu // clusters, rng.normal(size=len(psu))
    weights, own = np.linspace(1, 4, strata), np.linspace(-2, 2, strata)
    effect = 1 + (own - np.average(own, weights=weights))[stratum] + rng.normal(0, 0.5, psu[-1] + 1)[psu]
    d = rng.random(len(psu)) < expit(x / 2)
    y = d * effect + x + rng.normal(size=len(psu))
    return {"s": stratum, "psu": psu, "w": weights[stratum], "x": x, "d": d, "y": y}


def four_arms(rng):
    c = np.repeat(np.arange(32), rng.integers(10, 50, 32))
    x = rng.normal(size=len(c))
    return {"c": c, "arm": c % 4, "x": x, "y": x + rng.normal(size=32)[c] + rng.normal(size=len(c))}


def band(result):
    return result.conf_int(joint=True)


TWO_WAY, STRATIFIED = {"cluster": "firm + year"}, {"strata": "s", "cluster": "psu", "weights": "w"}

ROWS = [
    *(
        Case(f"{f} firms x {t} years, {name}", partial(firms_and_years, f, t, shared), "y ~ d | x", 1, TWO_WAY)
        for f, t, name, shared in (
            (40, 30, "shocks to both", 0.7),
            (100, 10, "shocks to both", 0.7),
            (40, 30, "no shocks", 0),
        )
    ),
    *(
        Case(f"{s} strata of {k} clusters, `{method}`", partial(survey, s, k), "y ~ d | x", 1, own)
        for s, k, method in ((15, 2, "auto"), (6, 8, "auto"), (15, 2, "ipw"), (15, 2, "calibration"))
        for own in [STRATIFIED | {"method": method}]
    ),
    Case("four arms in 32 clusters, joint band", four_arms, "y ~ C(arm) | x", 0, {"cluster": "c"}, band),
]
