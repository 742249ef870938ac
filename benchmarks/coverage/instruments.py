"""Instruments: strong and weak, one and many."""

from benchmarks.coverage import FEATURES, crossed, named

SLOW = {
    "plain": [("causal_forest", "late"), ("dml", "coefficient")],
    "clusters": [("dml", "late")],
    "weights": [("dml", "latt")],
}


def cells(k, feature):
    setting = crossed(feature, 1301 + k, 30, instrument=True, constant_effect=True)
    yield from (setting.cell("lasso_aipw", estimand) for estimand in ("late", "latt"))
    yield setting.cell("auto", ("late", "latt")[k % 2])
    if "outcome" not in FEATURES[feature][2]:
        yield setting.cell("lasso_iv")
        yield setting.cell("lasso_iv", published=True)
    if feature in ("plain", "clusters", "weights"):
        yield setting.cell("lasso_aipw", "lqte", 400, quantiles=0.5)
    yield from (setting.cell(*call) for call in SLOW.get(feature, []))


ROWS = [
    *(cell for k, feature in enumerate(FEATURES) for cell in cells(k, feature)),
    named("a weak instrument, 400 x 10", "compliers", p=10, push=0.5).cell("lasso_aipw", "late"),
    named("30 instruments, 500 x 30", "many_instruments", p=30, instruments=30).cell("lasso_iv"),
    named("4 weak instruments, 500 x 10", "many_instruments", p=10, instruments=4, concentration=10).cell("lasso_iv"),
]
