"""Containers, formulas and what users do with a result. These have no peer."""

from functools import cache, partial

import numpy as np
import polars as pl
import pyarrow as pa

import causalhd as chd
from benchmarks.speed import Race
from causalhd.formula.terms import parse

SIZE = "20,000 x 50"
data = cache(partial(chd.datasets.simulate, "A", 20_000, 50))
CONTAINERS = {
    "pandas": cache(data),
    "polars": cache(lambda: pl.from_pandas(data())),
    "Arrow": cache(lambda: pa.table(data())),
    "a dict": cache(lambda: {name: column.to_numpy() for name, column in data().items()}),
}
result = cache(lambda: chd.fit("y ~ d | .", data(), "lasso_aipw"))
forest = cache(lambda: chd.fit("y ~ d | x1 + x2 + x3", data().iloc[:2000], "causal_forest", num_trees=200, n_jobs=1))


def parsed_afresh(formula, frame):
    parse.cache_clear()
    return chd.fit(formula, frame, "double_selection")


def with_factors():
    return data().assign(
        **{name: (np.abs(data()[name]) * 1e6 % 40).astype(int).astype(str) + "a" for name in ("x1", "x2")}
    )


def drawn(kind):
    import matplotlib.pyplot as plt

    figure = result().plot(kind).figure
    figure.canvas.draw()
    plt.close(figure)


ROWS = [
    *(
        Race(f"`lasso_aipw` on {name}", SIZE, data, lambda _, get=get: chd.fit("y ~ d | .", get(), "lasso_aipw"))
        for name, get in CONTAINERS.items()
    ),
    Race(
        "a formula of 5,000 terms",
        "200 x 5,000",
        partial(chd.datasets.simulate, "A", 200, 5000),
        lambda t: parsed_afresh("y ~ d | " + " + ".join(t.columns[2:]), t),
    ),
    Race("two text factors of 40 levels", SIZE, with_factors, partial(parsed_afresh, "y ~ d | .")),
    Race("`summary`", SIZE, data, lambda _: result().summary().as_text()),
    Race("`balance`", SIZE, data, lambda _: result().balance()),
    Race("`group_effects`", SIZE, data, lambda _: result().group_effects("x2")),
    Race("`sensitivity`", SIZE, data, lambda _: result().sensitivity()),
    Race('`plot("balance")`', SIZE, data, lambda _: drawn("balance")),
    Race(
        "`compare`, three methods",
        SIZE,
        data,
        lambda t: chd.compare("y ~ d | .", t, ["lasso_aipw", "arb", "aipw"], n_jobs=1),
    ),
    Race("`predict`, 200 trees", "1 row", data, lambda t: forest().predict(t.iloc[:1], n_jobs=1)),
    Race(
        "`predict`, 200 trees",
        "1,000,000 rows",
        partial(chd.datasets.simulate, "A", 1_000_000, 3),
        lambda t: forest().predict(t, n_jobs=1),
    ),
]
