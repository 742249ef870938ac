"""Two arms and many controls."""

from benchmarks.coverage import FEATURES, crossed, in_turn, takes

IN_TURN = ("farrell", "arb", "sbw", "hdcbps", "rcal", "cbps_lasso", "sparse_sdr")
# The two slowest skip some features. `dml` meets clusters and weights in the other tables.
SLOW = {
    "dml": {"plain": "att", "rare": "atc", "weak": "ate", "events": "att", "wide": "ate"},
    "causal_forest": {
        "plain": "ate",
        "rare": "att",
        "weak": "overlap",
        "assigned": "ate",
        "weights": "atc",
        "wide": "ate",
    },
}
WITH_PAPERS = ("plain", "rare", "weak", "wide")


def cells(k, feature):
    setting = crossed(feature, 1001 + k, 40)
    yield setting.cell("auto", "ate")
    yield setting.cell("auto", ("att", "atc")[k % 2])
    yield from (setting.cell("lasso_aipw", estimand) for estimand in ("ate", "att", "atc"))
    if "outcome" not in FEATURES[feature][2]:
        yield setting.cell("lasso_aipw", "qte", 400, quantiles=0.5)
    yield from (setting.cell(name, in_turn(j, k)) for j, name in enumerate(IN_TURN) if takes(name, feature))
    yield from (setting.cell(name, own[feature]) for name, own in SLOW.items() if feature in own)
    yield from (setting.cell(name, "ate", published=True) for name in ("lasso_aipw", "farrell"))
    if feature in WITH_PAPERS:
        yield from (setting.cell(name, "ate", 200, published=True) for name in ("arb", "hdcbps", "rcal"))


ROWS = [cell for k, feature in enumerate(FEATURES) for cell in cells(k, feature)]
