"""One constant effect: of a continuous treatment, or of a binary one where the feature needs arms."""

from benchmarks.coverage import crossed, named

LASSOS = ("double_selection", "partialling_out", "debiased_lasso", "auto")


def cells(setting, *slow):
    yield from (setting.cell(name, "coefficient") for name in LASSOS)
    yield from (setting.cell(*call) for call in slow)
    yield from (setting.cell(name, "coefficient", published=True) for name in LASSOS[:3])


def continuous(feature, number):
    return crossed(feature, number, 40, treatment="continuous")


DML = "dml", "coefficient"
ROWS = [
    *cells(continuous("plain", 1201), DML, ("causal_forest", "ate")),
    *cells(crossed("rare", 1202, 40, constant_effect=True)),
    *cells(crossed("weak", 1203, 40, constant_effect=True)),
    *cells(continuous("clusters", 1204), DML),
    *cells(continuous("weights", 1205), DML),
    *cells(continuous("wide", 1206)),
    *cells(named("200 firms and 3 years absorbed, 600 x 30", "firms", p=30)),
]
