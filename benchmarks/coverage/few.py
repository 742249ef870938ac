"""Two arms and few controls."""

from benchmarks.coverage import FEATURES, crossed, in_turn, takes

METHODS = ("regression", "ipw", "aipw", "matching", "cbps", "ips", "calibration", "mave_sdr", "joint_sdr")


def cells(k, feature):
    setting = crossed(feature, 1101 + k, 8)
    yield from (setting.cell(name, in_turn(j, k)) for j, name in enumerate(METHODS) if takes(name, feature))
    yield from (setting.cell(name, "ate", published=True) for name in ("ipw", "cbps"))


ROWS = [cell for k, feature in enumerate(FEATURES) if feature != "wide" for cell in cells(k, feature)]
