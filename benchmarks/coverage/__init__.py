"""Coverage of 95% intervals on simulated samples with a known effect."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import causalhd as chd
from benchmarks import peers

SLOWEST = ("dml", "causal_forest", "hdcbps", "rcal", "cbps_lasso", "sparse_sdr", "mave_sdr", "joint_sdr")


@dataclass(frozen=True)
class Setting:
    """A design as it is shown, and as `monte_carlo` takes it."""

    label: str
    draw: Callable

    def cell(self, method, estimand=None, draws=None, **options):
        """A method at its defaults, but for `options`."""
        shown = [f"{name}={value}" for name, value in options.items() if name not in ("treated", "quantiles")]
        label = ", ".join([peers.TITLES.get(method, method), *filter(None, [estimand]), *shown])
        draws = draws or (200 if method in SLOWEST else 400)
        return Cell(self, label, {"method": method, "estimand": estimand, **options}, draws)


@dataclass(frozen=True)
class Cell:
    setting: Setting
    method: str  # as shown
    arguments: dict = field(default_factory=dict)
    draws: int = 400

    @property
    def key(self):
        return self.setting.label, self.method


def sample(design, **features):
    """Defined here, so that a worker that draws a sample has also registered the peers."""
    return chd.datasets.simulate(design, **features)


def named(label, design, **features):
    return Setting(label, partial(sample, design, **features))


# Label, rows and features. Every untidy design also draws its blocks, dummies, skew, signs, tails and variances.
FEATURES = {
    "plain": ("untidy", 400, {}),
    "rare": ("rare treatment", 800, {"share": 0.07}),
    "weak": ("weak overlap", 600, {"confounding": 2.0}),
    "events": ("rare binary outcome", 600, {"outcome": "rare"}),
    "clusters": ("20 clusters", 400, {"clusters": 20}),
    "assigned": (
        "50 clusters treated alike, binary outcome",
        600,
        {"clusters": 50, "together": 0.8, "outcome": "binary"},
    ),
    "weights": ("sampling weights", 400, {"weights": True}),
    "wide": ("p above n", 200, {}),
}


def crossed(feature, number, p, **more):
    """Numbers above 1,000 are kept for these tables. Defaults were tuned on others."""
    label, n, features = FEATURES[feature]
    p = 300 if feature == "wide" else p
    return named(f"{label} ({number}), {n} x {p}", "untidy", number=number, n=n, p=p, **features, **more)


def takes(method, feature):
    needs = {"clusters": "cluster", "assigned": "cluster", "weights": "weights"}.get(feature)
    return needs is None or needs in chd.methods().supports[method]


def in_turn(*positions):
    """Estimands rotate over methods and designs, so that each method meets each of them and every feature."""
    return ("ate", "att", "atc")[sum(positions) % 3]
