from functools import partial

from benchmarks.intervals import Case
from causalhd.datasets.generators.codes import claim_arrays, places


def claims(name, method="lasso_aipw", **features):
    draw, truth = partial(claim_arrays, **features), 0 if features.get("binary") else 1
    size = f"{features.get('n', 5000):,} x {features.get('p', 1000):,}"
    return Case(f"{size}, {name}, `{method}`", draw, "y ~ d | age + codes", truth, {"method": method}, draws=400)


def factor(name, method="lasso_aipw", **features):
    return Case(f"{name}, `{method}`", partial(places, **features), "y ~ d | .", 1, {"method": method}, draws=400)


ROWS = [
    claims("20 codes matter"),
    claims("slopes decay", effects="decaying"),
    claims("every code matters", effects="dense"),
    claims("their number matters", effects="sickness"),
    claims("a tenth treated", treated=0.1),
    claims("0/1 outcome", binary=True),
    claims("20 codes matter", n=3000, p=6000),
    claims("their number matters", n=3000, p=6000, effects="sickness"),
    claims("every code matters", n=3000, p=6000, effects="dense"),
    *(claims("slopes decay", method, effects="decaying") for method in ("auto", "dml", "arb")),
    claims("slopes decay, one effect", "double_selection", effects="decaying", spread=0),
    factor("300 places of 20 rows"),
    factor("300 places of 20 rows", "auto"),
    factor("1,000 places of 6 rows", levels=1000),
    factor("300 places, a tenth treated", treated=0.1),
]
