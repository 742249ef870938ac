"""The dimension-reduction methods, on index designs and on linear ones."""

from functools import partial

from benchmarks.coverage import Cell
from causalhd.datasets import simulate

FEATURES = {"": {}, "dummies and skew": {"columns": "mixed"}, "60 clusters": {"groups": 60}}


def cell(method, estimand, design, n, p, draws, feature="", **options):
    label = ", ".join([f"{method} {estimand}", *(f"{name}={value}" for name, value in options.items())])
    setting = ", ".join(filter(None, [design, f"{n:,} x {p}", feature]))
    draw = partial(simulate, design, n, p, **FEATURES[feature])
    return Cell(label, setting, draw, {"method": method, "estimand": estimand, **options}, draws)


ROWS = [
    cell("sparse_sdr", "ate", "index", 1000, 100, 300),
    cell("sparse_sdr", "ate", "even", 1000, 100, 300),
    cell("sparse_sdr", "ate", "A", 1000, 100, 300),
    cell("sparse_sdr", "att", "index", 1000, 100, 300),
    cell("sparse_sdr", "ate", "index", 800, 50, 300, "60 clusters"),
    cell("sparse_sdr", "ate", "index", 800, 50, 300, "dummies and skew"),
    cell("sparse_sdr", "ate", "index", 400, 450, 300),
    cell("mave_sdr", "ate", "index", 1000, 10, 300),
    cell("joint_sdr", "ate", "index", 1000, 10, 300),
    cell("mave_sdr", "ate", "A", 500, 30, 300),
    cell("joint_sdr", "ate", "A", 500, 30, 300),
    cell("lasso_aipw", "ate", "index", 1000, 100, 100),
    cell("lasso_aipw", "ate", "even", 1000, 100, 100),
    cell("mave_sdr", "att", "index", 600, 10, 300, "dummies and skew"),
    cell("joint_sdr", "att", "index", 600, 10, 300, "60 clusters"),
    cell("sparse_sdr", "ate", "C", 500, 200, 300),
    cell("sparse_sdr", "att", "even", 400, 100, 300),
]
