"""One treated unit, staggered adoption and cutoffs."""

from benchmarks.coverage import Setting, named, sample

# Periods before and after, donors, and the AR(1) coefficients of the factors and of the noise.
ONE_UNIT = [
    (60, 20, 80, 0, 0),
    (60, 20, 80, 0.6, 0.3),
    (60, 20, 80, 0.8, 0.7),
    (20, 12, 38, 0.6, 0.3),
    (60, 20, 80, 1, 0.3),
    (20, 12, 38, 1, 0.5),
]


def one_unit(before, after, donors, factors, noise):
    for method, count in (("fspda", donors), ("arco", donors), ("hcw", donors // 4)):
        label = f"{before} + {after} periods, {count} donors, AR {factors:g} and {noise:g}"
        features = {"after": after, "factor_persistence": factors, "noise_persistence": noise}
        setting = named(label, "one_unit", n=before, p=count, **features)
        yield setting.cell(method)
        if method == "fspda":
            yield setting.cell(method, published=True)


def few_treated(seed):
    data = sample("staggered", n=60, p=1, seed=seed, confounding=0, treated_share=0.1)
    data.attrs["formula"] = "y ~ d"
    return data


CUTOFF = named("1,200 rows, 50 controls", "discontinuity")
ROWS = [
    *(cell for sizes in ONE_UNIT for cell in one_unit(*sizes)),
    named("500 units, 5 controls", "staggered").cell("did"),
    named("300 units, 30 controls", "staggered", n=300, p=30).cell("did", draws=400),
    named("15% of rows lost", "staggered", holes=0.15).cell("did"),
    named("anticipation, drifting controls", "staggered", anticipation=1, drift=0.5).cell("did"),
    named("25 clusters", "staggered", clusters=25).cell("did"),
    Setting("60 units, a tenth treated", few_treated).cell("did"),
    *(
        named("8 + 4 periods, 25 donors", "one_unit", n=8, p=25, after=4).cell(method, draws=400)
        for method in ("synth", "synthdid")
    ),
    CUTOFF.cell("rd"),
    CUTOFF.cell("rd", select=False),
    named("200 controls", "discontinuity", p=200).cell("rd"),
    named("200 rows", "discontinuity", n=200, p=3).cell("rd"),
    named("fuzzy", "discontinuity", first_stage=0.7).cell("rd"),
    named("fuzzy, weak first stage", "discontinuity", p=1, first_stage=0.1).cell("rd"),
    named("15 clusters", "discontinuity", p=1, clusters=15).cell("rd"),
    named("60 clusters", "discontinuity", p=1, clusters=60).cell("rd"),
    named("running variable in steps of 0.02", "discontinuity", p=1, step=0.02).cell("rd"),
]
