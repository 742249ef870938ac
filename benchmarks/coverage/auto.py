"""The default method, beside the doubly robust lasso and DoubleML with boosted trees on the same samples."""

import importlib.util
import warnings
from functools import partial

from threadpoolctl import threadpool_limits

import causalhd as chd
from benchmarks.coverage import Cell

LINEAR = {name: 500 for name in "ABCDEFG"}
SMALL = {"friedman": 500, "earnings": 500, "index": 300, "even": 300, "forest_both": 300, "bumps": 200}
LARGE = dict.fromkeys(["steps", "binary", "rules", "tanh"], 150) | dict.fromkeys(
    ["waves", "link", "gap", "tails", "many"], 100
)
FEATURES = ["continuous", "arms", "instrument", "clusters", "weights", "rare"]


@chd.register("doubleml_boosted")
def doubleml_boosted(design):
    from doubleml import DoubleMLData, DoubleMLIRM
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    data = DoubleMLData.from_arrays(design.x, design.y, design.d)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        model = DoubleMLIRM(data, HistGradientBoostingRegressor(), HistGradientBoostingClassifier()).fit()
    return chd.Estimate(model.coef, covariance=model.se**2)


def sample(name, **features):
    """Defined here, so that a worker that draws a sample has also registered the peer."""
    return chd.datasets.simulate(name, **features)


def cells(name, draws):
    design = partial(sample, name)
    yield Cell("auto", name, design, {"method": "auto"}, draws)
    yield Cell("lasso_aipw", name, design, {"method": "lasso_aipw"}, draws if name in LINEAR else 30)
    if importlib.util.find_spec("doubleml"):
        few = 12 if name in ("link", "tanh") else 3 if name in LARGE else 6  # more where it comes close
        yield Cell("DoubleML, boosted", name, design, {"method": "doubleml_boosted"}, few)


ROWS = [
    *(cell for name, draws in (LINEAR | SMALL | LARGE).items() for cell in cells(name, draws)),
    *(
        Cell("auto", f"corners, {kind}", partial(sample, "corners", feature=kind), {"method": "auto"}, 400)
        for kind in FEATURES
    ),
    *(
        Cell(f"auto, {estimand}", name, design, {"method": "auto", "estimand": estimand}, 400)
        for estimand, name, design in (
            ("att", "corners, rare", partial(sample, "corners", feature="rare")),
            ("att", "earnings", partial(sample, "earnings")),
            ("atc", "friedman", partial(sample, "friedman")),
        )
    ),
]
