import tempfile
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.io import mmwrite

import causalhd as chd
from benchmarks.rscript import run_r
from benchmarks.speed import Python, seconds
from benchmarks.wide import Job
from causalhd.datasets.generators.codes import claim_arrays


def claims(n, p, per_row):
    return claim_arrays(np.random.default_rng(0), n, p, per_row)


def controls(data):
    return sparse.hstack([data["age"][:, None], data["codes"]], format="csc")


def as_frame(data):
    codes = pd.DataFrame.sparse.from_spmatrix(data["codes"].astype(np.int8)).add_prefix("x")
    return data | {"frame": pd.DataFrame({name: data[name] for name in ("y", "d", "age")}).join(codes)}


def fit(data, method="lasso_aipw"):
    return chd.fit("y ~ d | .", data.get("frame", data), method, n_jobs=1)


def glmnet(call, data):
    with tempfile.TemporaryDirectory() as folder:
        mmwrite(f"{folder}/x.mtx", controls(data))
        script = f"""
            suppressMessages(library(glmnet))
            x <- as(Matrix::readMM("{folder}/x.mtx"), "CsparseMatrix")
            data <- read.csv("data.csv")
            cat("\\n", sum(system.time({{ {call} }})[1:2]))
        """
        printed = run_r("glmnet", script, pd.DataFrame({"y": data["y"], "d": data["d"]}))
    return printed and float(printed.split()[-1])


def adelie(data):
    import adelie as ad

    x = ad.matrix.sparse(sparse.csc_matrix(controls(data)))
    models = ad.glm.gaussian(data["y"]), ad.glm.binomial(data["d"] * 1.0)
    return lambda: [ad.grpnet(x, model, progress_bar=False) for model in models]


def celer(data):
    from celer import celer_path

    x = sparse.csc_matrix(controls(data))
    return lambda: celer_path(x, data["y"] - data["y"].mean(), "lasso")


PATHS = {
    "R glmnet, both paths": partial(glmnet, "glmnet(x, data$y); glmnet(x, data$d, family = 'binomial')"),
    "adelie, both paths": Python("", "adelie", adelie).time,
    "celer, the outcome's path": Python("", "celer", celer).time,
}
VALIDATED = {"R cv.glmnet, the propensity": partial(glmnet, "cv.glmnet(x, data$d, family = 'binomial')")}


def simulated(design, n, p, **features):
    data = chd.datasets.simulate(design, n, p, **features)
    data.attrs = {}
    return data


def floor(data):
    x = data.to_numpy(float)

    def copy_and_multiply():
        copy = np.array(x, order="F")
        return copy.T @ copy

    return seconds(copy_and_multiply)


def three_arms():
    data = simulated("corners", 64_000, 11)
    arm = data.d * np.random.default_rng(0).integers(1, 3, len(data))
    return data.assign(d=arm, y=(data.y > data.y.median()) * 1)


def within(limit):
    return lambda ours, beside, peak: ours < limit


SMALL, FLOOR = partial(claims, 20_000, 2000, 39), {"one copy and one Gram matrix": floor}
ROWS = [
    Job("`lasso_aipw`, a matrix", "20,000 x 2,000, 33 a row", SMALL, fit, PATHS, "0.5 s", within(0.5)),
    Job("`lasso_aipw`, a frame", "20,000 x 2,000, 33 a row", lambda: as_frame(SMALL()), fit, {}, "0.5 s", within(0.5)),
    *(
        Job(f"`{method}`", "20,000 x 2,000, 33 a row", SMALL, partial(fit, method=method), {}, "", within(np.inf))
        for method in ("auto", "double_selection", "debiased_lasso", "dml", "arb", "hdcbps", "rcal")
    ),
    Job(
        "`lasso_aipw`",
        "100,000 x 10,000, 50 a row",
        partial(claims, 100_000, 10_000, 57),
        fit,
        VALIDATED,
        "4x, in 1.5 GB",
        lambda ours, beside, peak: 4 * ours < beside and peak < 1.5,
    ),
    Job(
        "`lasso_aipw`",
        "1,000,000 x 50,000, 50 a row",
        partial(claims, 1_000_000, 50_000, 55),
        fit,
        {"ours on a tenth of the rows": lambda data: seconds(partial(fit, claims(100_000, 50_000, 55)))},
        "120 s, 4 GB, and 13 times the tenth",
        lambda ours, beside, peak: ours < min(120, 13 * beside) and peak < 4,
    ),
    Job(
        "`auto`, a control with 2,000 levels",
        "50,000 x 5",
        partial(simulated, "places", 50_000, 5, levels=2000),
        partial(fit, method="auto"),
        {},
        "5 s",
        within(5),
    ),
    *(
        Job(
            f"`{method}`, dense and linear",
            "200,000 x 100",
            partial(simulated, "A", 200_000, 100),
            partial(fit, method=method),
            FLOOR,
            f"{times} times that",
            lambda ours, beside, peak, times=times: ours < times * beside,
        )
        for method, times in (("double_selection", 4), ("auto", 12))
    ),
    Job(
        "`auto`, three arms and a 0/1 outcome",
        "64,000 x 11",
        three_arms,
        lambda data: chd.fit("y ~ C(d) | .", data, n_jobs=1),
        {},
        "3 s",
        within(3),
    ),
]
