"""The default method beside DoubleML with boosted trees."""

from functools import partial

import causalhd as chd
from benchmarks.speed import Python, Race


def boosted(data):
    from doubleml import DoubleMLData, DoubleMLIRM
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    prepared = DoubleMLData(data, "y", "d")
    return lambda: DoubleMLIRM(prepared, HistGradientBoostingRegressor(), HistGradientBoostingClassifier()).fit()


def ours(data):
    return chd.fit("y ~ d | .", data, n_jobs=1)


PEERS = (Python("DoubleML", "doubleml", boosted, lambda fit: (fit.coef, fit.se), "histogram boosting"),)
ROWS = [
    Race(f"auto, {design}", f"{n:,} x {p}", partial(chd.datasets.simulate, design, n, p), ours, PEERS, target)
    for design, n, p, target in (
        ("A", 5000, 80, 5),
        ("steps", 5000, 80, 5),
        ("tanh", 5000, 80, 5),
        ("friedman", 500, 10, 2),
    )
]
