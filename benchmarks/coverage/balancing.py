"""The balancing methods, with few controls and with many. "strong" is design A with twice its confounding."""

from functools import partial

import numpy as np

from benchmarks.coverage import Cell
from causalhd.datasets import simulate

FEW = {"A, 600 x 8": partial(simulate, "A", 600, 8), "strong, 500 x 10": partial(simulate, "strong", 500, 10)}
FOR_MANY = ("arb", "hdcbps", "cbps_lasso", "sbw", "rcal")
UNTIDY = (100, 101)  # no default was tuned on these


def cell(method, estimand, setting, design, draws, **options):
    label = ", ".join([f"{method} {estimand}", *(f"{name}={value}" for name, value in options.items())])
    return Cell(label, setting, design, {"method": method, "estimand": estimand, **options}, draws)


def curved_outcome(seed):
    data = simulate("A", seed=seed)
    data["y"] += np.exp(data.x1) / 2
    return data


def curved_propensity(seed):
    """The ATE is still 1."""
    data = simulate("A", seed=seed)
    noise = np.random.default_rng(seed).logistic(size=len(data))
    d = (0.5 * data.x1 + 0.6 * data.x2.abs() - 0.5 + 0.4 * data.x1 * data.x3 + noise > 0) * 1
    data["y"] += (d - data.d) * (1 + data.x2 / 2)
    data["d"] = d
    return data


ROWS = [
    *(
        cell(method, estimand, setting, design, 600, **options)
        for method, estimands, options in (
            ("cbps", ("ate", "att"), {}),
            ("calibration", ("ate", "att"), {}),
            ("calibration", ("ate", "att"), {"distance": "empirical_likelihood"}),
            ("cbps", ("ate",), {"moments": "over"}),
            ("ips", ("ate",), {}),
            ("sbw", ("ate",), {"tolerance": 0.02}),
            ("sbw", ("ate",), {"tolerance": 0.1}),
        )
        for estimand in estimands
        for setting, design in FEW.items()
    ),
    *(
        cell(method, estimand, "strong, 500 x 10", FEW["strong, 500 x 10"], 300, **options, published=True)
        for method, estimand, options in (("cbps", "att", {}), ("ips", "ate", {}), ("sbw", "ate", {"tolerance": 0.1}))
    ),
    *(
        cell(method, estimand, name, name, 400, top_up=False)
        for method in FOR_MANY
        for estimand in ("ate", "att")
        for name in ("A", "strong")
    ),
    cell("rcal", "att", "strong", "strong", 1000),
    cell("rcal", "att", "strong", "strong", 300, published=True),
    *(cell(method, "ate", "C", "C", 400) for method in FOR_MANY),
    *(cell(method, "ate", "F", "F", 300) for method in ("arb", "hdcbps")),
    *(
        cell(method, estimand, f"untidy {number}", partial(simulate, "untidy", number=number), 300)
        for number, estimand in zip(UNTIDY, ("ate", "att"))
        for method in FOR_MANY
    ),
    cell("rcal", "ate", "A, curved outcome", curved_outcome, 400),
    cell("rcal", "ate", "A, curved propensity", curved_propensity, 400),
]
