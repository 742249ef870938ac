from functools import partial

import causalhd as chd
from benchmarks.coverage import Cell

# Periods before and after, donors, and the AR(1) coefficients of the factors and of the noise.
ONE_UNIT = [
    (60, 20, 80, 0, 0),
    (60, 20, 80, 0.6, 0.3),
    (60, 20, 80, 0.8, 0.7),
    (20, 12, 38, 0.6, 0.3),
    (60, 20, 80, 1, 0.3),
    (20, 12, 38, 1, 0.5),
]


def one_unit(method, inference, draws):
    for before, after, donors, factors, noise in ONE_UNIT:
        donors = donors // 4 if method == "hcw" else donors
        features = {"after": after, "factor_persistence": factors, "noise_persistence": noise}
        yield Cell(
            method if inference == "auto" else f"{method}, {inference}",
            f"{before} + {after} periods, {donors} donors, AR {factors:g} and {noise:g}",
            partial(chd.datasets.simulate, "one_unit", before, donors, **features),
            {"method": method, "inference": inference},
            draws,
        )


def did(setting, draws=400, options=None, **features):
    design = partial(chd.datasets.simulate, "staggered", **features)
    return Cell("did", setting, design, {"method": "did", **(options or {})}, draws)


def rd(setting, draws=500, options=None, **features):
    design = partial(chd.datasets.simulate, "discontinuity", **features)
    return Cell("rd", setting, design, {"method": "rd", **(options or {})}, draws)


def few_treated(seed):
    data = chd.datasets.simulate("staggered", 60, 1, seed, confounding=0, treated_share=0.1)
    data.attrs["formula"] = "y ~ d"
    return data


ROWS = [
    *one_unit("fspda", "auto", 600),
    *(cell for inference in ("paper", "holdout", "crossfit") for cell in one_unit("fspda", inference, 200)),
    *one_unit("arco", "auto", 200),
    *one_unit("arco", "paper", 100),
    *one_unit("hcw", "auto", 300),
    did("500 units, 5 controls", 500),
    did("20 controls, parametric", options={"nuisance": "parametric"}, p=20),
    did("5 controls, calibrated", 300, {"nuisance": "calibrated"}),
    did("100 controls, cross-fitted", 150, p=100),
    did("15% of rows lost", 300, holes=0.15),
    did("anticipation, drifting controls", 300, anticipation=1, drift=0.5),
    did("25 clusters", clusters=25),
    Cell("did", "60 units, a tenth treated, no controls", few_treated, {"method": "did"}, 500),
    rd("1,200 rows, 50 controls", 1000),
    rd("200 controls", p=200),
    rd("50 controls, select=False", 200, {"select": False}),
    rd("fuzzy, 50 controls", first_stage=0.7),
    rd("fuzzy, weak first stage", p=1, first_stage=0.1),
    rd("15 clusters", p=1, clusters=15),
    rd("60 clusters", p=1, clusters=60),
    rd("running variable in steps of 0.02", p=1, step=0.02),
]
