"""Instruments, quantiles, several arms, cross-fitting, matching, clusters and absorbed effects.

`dml` runs one split in place of its default ten, to save time. Repeats only add their spread to the variance.
"""

from functools import partial

import numpy as np
from scipy.special import ndtri

from benchmarks.coverage import Cell
from causalhd.datasets import simulate

UNTIDY = 102  # no default was tuned on it
ONE_SPLIT = {"repeats": 1}


def stretched(seed, quantile):
    """Design G with y(1) = 1 + 1.5 y(0), where y(0) is normal, so each quantile has its own effect."""
    data = simulate("G", 400, 10, seed)
    data["y"] = np.where(data.d, 1 + 1.5 * (data.y - 1), data.y)
    data.attrs["truth"] = 1 + 0.5 * np.sqrt(1 + 5 * 0.15**2) * ndtri(quantile)
    return data


def cell(label, setting, design, arguments=None, **features):
    draw = partial(simulate, design, **features) if isinstance(design, str) else partial(design, **features)
    return Cell(label, setting, draw, {"method": label.split(",")[0], **(arguments or {})})


ROWS = [
    cell("debiased_lasso", "C, continuous", "C", treatment="continuous"),
    cell(
        "debiased_lasso",
        f"untidy {UNTIDY}, continuous, 300 x 100",
        "untidy",
        number=UNTIDY,
        n=300,
        p=100,
        treatment="continuous",
    ),
    cell("lasso_iv", "compliers on C, 500 x 60", "compliers", base="C", p=60),
    cell("lasso_iv", "30 instruments, 500 x 30", "many_instruments", p=30, instruments=30),
    cell("lasso_iv", "4 weak instruments, 500 x 10", "many_instruments", p=10, instruments=4, concentration=10),
    cell("matching, ATE", "A, 400 x 5", "A", p=5),
    cell("matching, ATT", "D, 500 x 5", "D", {"estimand": "att"}, p=5),
    cell("matching, ATT, published", "D, 500 x 5", "D", {"estimand": "att", "published": True}, p=5),
    cell("lasso_aipw, ATT", "C, 500 x 60", "C", {"estimand": "att"}, p=60),
    cell("lasso_aipw, LATE", "compliers on C, 500 x 60", "compliers", base="C", p=60),
    cell("lasso_aipw, clusters", "40 villages, 800 x 20", "villages", p=20),
    cell("dml, ATE", "C, 500 x 40", "C", ONE_SPLIT, p=40),
    cell(
        "lasso_aipw, LQTE at 0.5",
        "one-sided compliers on A, 500 x 20",
        "compliers",
        {"estimand": "lqte", "quantiles": 0.5},
        n=500,
        p=20,
        one_sided=True,
    ),
    cell("farrell", "three arms, ten moderate confounders, 600 x 40", "three_arms", p=40, ones=10),
    cell("lasso_aipw, LATE", "weak instrument, 400 x 10", "compliers", p=10, push=0.5),
    cell("dml, LATE", "compliers on A, 400 x 20", "compliers", ONE_SPLIT, p=20),
    cell("double_selection, absorb", "200 firms, 3 years, 30 controls", "firms", p=30),
    cell(
        "lasso_aipw, LATT",
        "one-sided compliers on A, 400 x 30",
        "compliers",
        {"estimand": "latt"},
        p=30,
        one_sided=True,
    ),
    cell(
        "dml, partially linear",
        f"untidy {UNTIDY}, continuous, 300 x 100",
        "untidy",
        ONE_SPLIT,
        number=UNTIDY,
        n=300,
        p=100,
        treatment="continuous",
    ),
    cell(
        "lasso_aipw, QTE at 0.2",
        "stretched G, 400 x 10",
        stretched,
        {"estimand": "qte", "quantiles": 0.2},
        quantile=0.2,
    ),
    cell("dml, ATT, clusters", "40 villages, 800 x 20", "villages", ONE_SPLIT | {"estimand": "att"}, p=20),
]
