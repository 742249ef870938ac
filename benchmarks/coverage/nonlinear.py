"""Confounding that no linear model removes. `lasso_aipw` and DoubleML are there for their RMSE."""

from benchmarks import peers
from benchmarks.coverage import named

SMALL = ("friedman", "earnings", "index", "even", "forest_both", "bumps")
LARGE = ("steps", "binary", "rules", "tanh", "waves", "link", "gap", "tails", "many")
FEATURES = ("continuous", "arms", "instrument", "clusters", "weights", "rare")


def cells(design, **size):
    setting = named(design + (", {n:,} x {p}".format(**size) if size else ""), design, **size)
    yield setting.cell("auto", draws=400)
    yield setting.cell("lasso_aipw", draws=30)
    if peers.installed("doubleml_boosted"):
        yield setting.cell("doubleml_boosted", draws=5)


FEW, MIXED = named("index, 1,000 x 10", "index", p=10), named("index, dummies and skew", "index", p=50, columns="mixed")
ROWS = [
    *(cell for design in SMALL for cell in cells(design)),
    *(cell for design in LARGE for cell in cells(design, n=2000, p=30)),
    *(named(f"corners, {feature}", "corners", feature=feature).cell("auto", draws=400) for feature in FEATURES),
    FEW.cell("mave_sdr"),
    FEW.cell("joint_sdr"),
    MIXED.cell("sparse_sdr"),
    named("even, 400 x 100", "even", n=400).cell("sparse_sdr", "att"),
    named("forest_both, 600 x 10", "forest_both", n=600, p=10).cell("causal_forest"),
]
