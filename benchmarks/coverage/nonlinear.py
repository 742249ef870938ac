"""Confounding that no linear model removes. `lasso_aipw` is there for its RMSE."""

from benchmarks.coverage import named

SMALL = dict.fromkeys(["friedman", "earnings", "index", "even", "forest_both"], 200)
LARGE = dict.fromkeys(["bumps", "steps", "binary", "rules", "tanh", "waves", "link", "gap", "tails", "many"], 100)
FEATURES = ("continuous", "arms", "instrument", "clusters", "weights", "rare")


def cells(design, draws):
    setting = named(design, design)
    yield setting.cell("auto", draws=draws)
    yield setting.cell("lasso_aipw", draws=draws)


FEW, MIXED = named("index, 1,000 x 10", "index", p=10), named("index, dummies and skew", "index", p=50, columns="mixed")
ROWS = [
    *(cell for design, draws in (SMALL | LARGE).items() for cell in cells(design, draws)),
    *(named(f"corners, {feature}", "corners", feature=feature).cell("auto", draws=200) for feature in FEATURES),
    FEW.cell("mave_sdr"),
    FEW.cell("joint_sdr"),
    MIXED.cell("sparse_sdr"),
    named("even, 400 x 100", "even", n=400).cell("sparse_sdr", "att"),
    named("forest_both, 600 x 10", "forest_both", n=600, p=10).cell("causal_forest"),
]
