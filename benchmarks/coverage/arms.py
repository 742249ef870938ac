"""Three arms, judged on the first contrast."""

from benchmarks.coverage import crossed


def cells(k, feature):
    setting = crossed(feature, 1401 + k, 20, treatment="arms")
    target = {"estimand": "att", "treated": 1} if k % 2 else {"estimand": "ate"}
    yield from (setting.cell(name, **target) for name in ("farrell", "auto", "regression"))
    if feature == "plain":
        yield from (setting.cell(name, "ate") for name in ("dml", "causal_forest"))


ROWS = [
    cell for k, feature in enumerate(["plain", "assigned", "clusters", "weights", "weak"]) for cell in cells(k, feature)
]
