from functools import partial

import numpy as np
import pandas as pd

import causalhd as chd
from benchmarks.speed import Python, R, Race

MILLION = 1_000_000


def with_outcome(factors, rng):
    n = len(factors["f1"])
    x1, x2, z = rng.standard_normal((3, n))
    effects = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in factors.values())
    d = x1 + z + effects + rng.standard_normal(n)
    return pd.DataFrame(factors).assign(y=d + x2 + effects + rng.standard_normal(n), d=d, x1=x1, x2=x2, z=z)


def crossed(n, *levels):
    rng = np.random.default_rng(0)
    return with_outcome({f"f{k}": rng.integers(size, size=n) for k, size in enumerate(levels, 1)}, rng)


def workers_and_firms(reach):
    """100,000 workers over 10 years. One in twenty moves each year, to a firm at most `reach` places away."""
    rng, workers, years, firms = np.random.default_rng(0), 100_000, 10, 10_000
    moves = rng.integers(-reach, reach + 1, (workers, years)) * (rng.random((workers, years)) < 0.05)
    firm = (rng.integers(firms, size=(workers, 1)) + moves.cumsum(axis=1)) % firms
    worker, year = np.divmod(np.arange(workers * years), years)
    return with_outcome({"f1": worker, "f2": firm.ravel(), "f3": year}, rng)


def race(size, data, absorb="f1 + f2", cluster=None, method="ols", **options):
    ours = "y ~ d | x1 + x2 | z" if method == "2sls" else "y ~ d | x1 + x2"
    theirs = f"y ~ x1 + x2 | {absorb} | d ~ z" if method == "2sls" else f"y ~ d + x1 + x2 | {absorb}"

    def pyfixest(data):
        from pyfixest import feols

        return lambda: feols(theirs, data, vcov={"CRV1": cluster} if cluster else "hetero")

    errors = f"~{cluster}" if cluster else "'hetero'"
    return Race(
        ", ".join([method, *(["clustered"] if cluster else []), *options]),
        size,
        data,
        lambda data: chd.fit(ours, data, method, absorb=absorb, cluster=cluster, n_jobs=1, **options),
        (
            R(
                "R fixest",
                "fixest",
                f"feols({theirs}, data, vcov = {errors}, nthreads = 1, notes = FALSE)",
                answer="c(coef(fit)[1], se(fit)[1])",
            ),
            Python("pyfixest", "pyfixest", pyfixest, lambda fit: (fit.coef()["d"], fit.se()["d"])),
        ),
    )


THREE = "f1 + f2 + f3"
ROWS = [
    race("2,000 rows; 200 and 10 levels", partial(crossed, 2_000, 200, 10)),
    race("1,000,000 rows; 50,000 and 100", partial(crossed, MILLION, 50_000, 100)),
    race("1,000,000 rows; 100,000 and 3,000", partial(crossed, MILLION, 100_000, 3_000)),
    race("1,000,000 rows; 100,000 and 20,000", partial(crossed, MILLION, 100_000, 20_000)),
    race("1,000,000 rows; 100,000, 3,000 and 100", partial(crossed, MILLION, 100_000, 3_000, 100), THREE),
    race("1,000,000 rows; workers, firms and years", partial(workers_and_firms, 5_000), THREE),
    race("1,000,000 rows; the same, with local moves", partial(workers_and_firms, 50), THREE),
    race("1,000,000 rows; 100,000 and 3,000", partial(crossed, MILLION, 100_000, 3_000), cluster="f1"),
    race("1,000,000 rows; 100,000 and 3,000", partial(crossed, MILLION, 100_000, 3_000), cluster="f1", published=True),
    race("1,000,000 rows; 100,000 and 3,000", partial(crossed, MILLION, 100_000, 3_000), method="2sls"),
]
