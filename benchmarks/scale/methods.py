"""Every other method whose mathematics is linear in the rows."""

from functools import partial

from benchmarks.scale import Growth
from causalhd.datasets import simulate

FEW = ("regression", "ipw", "aipw", "cbps", "calibration")
MANY = ("debiased_lasso", "farrell", "dml", "sbw", "arb", "hdcbps", "cbps_lasso", "rcal", "sparse_sdr")


def tenfold(method, design, n, p, **options):
    return Growth(f"`{method}`", partial(simulate, design), (n // 10, p), (n, p), {"method": method, **options})


ROWS = [
    *(tenfold(method, "A", 200_000, 50) for method in FEW),
    *(tenfold(method, "A", 100_000, 200) for method in MANY),
    tenfold("lasso_iv", "compliers", 100_000, 200),
    *(tenfold(method, "index", 100_000, 20) for method in ("mave_sdr", "joint_sdr")),
    tenfold("causal_forest", "forest_both", 100_000, 50, num_trees=100),
    tenfold("did", "staggered", 200_000, 20),
    tenfold("rd", "discontinuity", 1_000_000, 50),
]
