"""The forest's average effects. Forests are small here to keep the run short; more trees only lower the noise."""

from functools import partial

import causalhd as chd
from benchmarks.coverage import Cell

NAMES = {
    "confounding": "forest_confounding",
    "heterogeneity": "forest_heterogeneity",
    "both": "forest_both",
    "linear": "A",
}


def cell(what, setting, design, n, p, treatment=None, **arguments):
    draw = partial(chd.datasets.simulate, design, n, p, **({"treatment": treatment} if treatment else {}))
    arguments = {"method": "causal_forest", "num_trees": 100} | arguments
    return Cell(f"`causal_forest`, {what}, 100 trees", f"{setting}, {n:,} x {p}", draw, arguments, draws=200)


ROWS = [
    *(cell("ATE", name, design, 2000, p) for name, design in NAMES.items() for p in (20, 200)),
    cell("ATT", "both", "forest_both", 1000, 20, estimand="att"),
    cell("LATE", "instrument", "forest_instrument", 1000, 20),
    cell("average slope", "linear", "A", 400, 100, "continuous"),
    cell("ATE", "linear", "B", 200, 300),
]
