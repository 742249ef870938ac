"""Containers, formulas and what users do with a result. These have no peer."""

from functools import cache, partial

import numpy as np
import polars as pl
import pyarrow as pa

import causalhd as chd
from benchmarks.speed import Race
from causalhd.formula.terms import parse

CONTAINERS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "Arrow": pa.table,
    "a dict": lambda frame: {name: column.to_numpy() for name, column in frame.items()},
}


def parsed_afresh(formula, frame):
    parse.cache_clear()
    return chd.fit(formula, frame, "double_selection")


def drawn(result, kind):
    import matplotlib.pyplot as plt

    figure = result.plot(kind).figure
    figure.canvas.draw()
    plt.close(figure)


VERBS = {
    "`summary`": lambda result: result.summary().as_text(),
    "`balance`": lambda result: result.balance(),
    "`group_effects`": lambda result: result.group_effects("x2"),
    "`sensitivity`": lambda result: result.sensitivity(),
    **{f'`plot("{kind}")`': partial(drawn, kind=kind) for kind in ("effects", "balance", "overlap")},
}


def races(n, p):
    size, data = f"{n:,} x {p}", cache(partial(chd.datasets.simulate, "A", n, p))
    held = cache(lambda name: CONTAINERS[name](data()))
    result = cache(lambda: chd.fit("y ~ d | .", data(), "lasso_aipw"))

    def with_factors():
        return data().assign(**{k: (np.abs(data()[k]) * 1e6 % 20).astype(int).astype(str) + "a" for k in ("x1", "x2")})

    for name in CONTAINERS:
        yield Race(f"`lasso_aipw` on {name}", size, data, lambda _, k=name: chd.fit("y ~ d | .", held(k), "lasso_aipw"))
    yield Race(
        "two text factors of 20 levels, crossed", size, with_factors, partial(parsed_afresh, "y ~ d | . + x1:x2")
    )
    yield from (Race(name, size, data, lambda _, verb=verb: verb(result())) for name, verb in VERBS.items())
    three = partial(chd.compare, "y ~ d | .", methods=["lasso_aipw", "arb", "aipw"], n_jobs=1)
    yield Race("`compare`, three methods", size, data, three)


@cache
def forest():
    return chd.fit("y ~ d | .", chd.datasets.simulate("A", 2000, 3), "causal_forest", num_trees=200, n_jobs=1)


def predicting(rows, shown):
    data = partial(chd.datasets.simulate, "A", rows, 3)
    return Race("`predict`, 200 trees", shown, data, lambda new: forest().predict(new, n_jobs=1))


ROWS = [
    *races(700, 12),
    *races(30_000, 60),
    Race(
        "a formula of 5,000 terms",
        "200 x 5,000",
        partial(chd.datasets.simulate, "A", 200, 5000),
        lambda t: parsed_afresh("y ~ d | " + " + ".join(t.columns[2:]), t),
    ),
    predicting(1, "1 row"),
    predicting(1_000_000, "1,000,000 rows"),
]
