"""`ols` and `2sls`: unequal variances, clusters, fixed effects, and weak instruments."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.coverage import Setting, named


def panel(formula, firms=100, years=6, push=1.0, seed=0, **arguments):
    """Firms and years share shocks. With an instrument in the formula, the treatments are endogenous."""
    rng = np.random.default_rng(seed)
    firm, year = np.divmod(np.arange(firms * years), years)

    def draw():
        return rng.standard_normal(len(firm)) + sum(
            0.7 * rng.standard_normal(codes.max() + 1)[codes]
            for name, codes in (("firm", firm), ("year", year))
            if name in arguments.get("cluster", "")
        )

    x, z1, z2, z3, v, v2, e = (draw() for _ in range(7))
    level = rng.standard_normal(firms)[firm] * ("absorb" in arguments)
    d, d2 = push * (z1 + 0.5 * z2) + x + level + v, push * (z3 - 0.5 * z2) + v2
    noise = e * (0.5 + 0.5 * np.abs(z1)) + 0.6 * (v + v2) * ("z1" in formula)
    y = d + d2 * ("d2" in formula) + x + level + noise
    data = pd.DataFrame({"y": y, "d": d, "d2": d2, "x": x, "z1": z1, "z2": z2, "z3": z3, "firm": firm, "year": year})
    data["w"] = rng.lognormal(0, 0.7, len(y))
    truth = [1.0, 1.0] if "d2" in formula else 1.0
    data.attrs = {"truth": {"coefficient": truth}, "formula": formula, "options": arguments}
    return data


def setting(label, formula, **features):
    return Setting(label, partial(panel, formula, **features))


PLAIN, ONE, THREE = "y ~ d | x", "y ~ d | x | z1", "y ~ d | x | z1 + z2 + z3"
SHARED = {
    "120 rows": {"firms": 20},
    "weights, 600 rows": {"weights": "w"},
    "15 clusters": {"firms": 15, "years": 20, "cluster": "firm"},
    "40 x 20 clusters": {"firms": 40, "years": 20, "cluster": "firm + year"},
    "200 firms and 3 years absorbed": {"firms": 200, "years": 3, "absorb": "firm + year"},
    "1,500 firms absorbed, 12 years as clusters": {"firms": 1500, "years": 12, "absorb": "firm", "cluster": "year"},
}
SETTINGS = [
    *((setting(label, PLAIN, **features), "ols") for label, features in SHARED.items()),
    *((setting(f"{label}, 3 instruments", THREE, **features), "2sls") for label, features in SHARED.items()),
    (setting("two treatments, 3 instruments", "y ~ d + d2 | x | z1 + z2 + z3"), "2sls"),
    (setting("a weak instrument", ONE, push=0.06), "2sls"),
    (setting("a weak instrument, 3 years absorbed", ONE, push=0.08, firms=200, years=3, absorb="firm + year"), "2sls"),
    (named("4 weak instruments, 500 x 10", "many_instruments", p=10, instruments=4, concentration=10), "2sls"),
]
ROWS = [own.cell(method, **options) for own, method in SETTINGS for options in ({}, {"published": True})]
