"""A small, clean problem for each method and each kind of formula that it declares."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
import pytest

import causalhd as chd
from causalhd.registry import REGISTRY

CONTROLS = "x1 + x2 + x3 + x4 + g"


def cross_section(kind, instrument, n=400):
    rng = np.random.default_rng(11)
    x = rng.standard_normal((n, 4))
    x[:, 3] = np.exp(0.5 * x[:, 3])
    data = pd.DataFrame(x, columns=["x1", "x2", "x3", "x4"]).assign(g=rng.choice(["a", "b", "c"], n))
    index = 0.5 * x[:, 0] - 0.3 * x[:, 1] + 0.3 * (data.g == "b").to_numpy()
    if instrument:
        data["z"] = (index + rng.logistic(size=n) > 0).astype(int)
        index = index + 4 * data.z.to_numpy() - 2
    latent = index + rng.logistic(size=n)
    d = {"binary": (latent > 0) * 1, "categorical": np.digitize(latent, [-0.7, 0.8])}.get(kind, latent)
    y = d + x[:, 0] + 0.5 * x[:, 1] + 0.3 * x[:, 2] + 0.5 * (data.g == "c") + rng.standard_normal(n)
    data = data.assign(y=y, d=d)
    if kind == "several":
        data["d2"] = 0.5 * x[:, 2] + rng.standard_normal(n)
    treatment = {"categorical": "C(d)", "several": "d + d2"}.get(kind, "d")
    return data, f"y ~ {treatment} | {CONTROLS}" + " | z" * instrument, {}


def discontinuity():
    data, formula, _ = cross_section("binary", False, 800)
    running = np.random.default_rng(12).uniform(-1, 1, len(data))
    d = (running >= 0) * 1
    return data.assign(y=data.y - data.d + d + running, d=d, r=running), formula, {"running": "r"}


def staggered():
    units, formula, _ = cross_section("categorical", False, 300)
    data = units.assign(unit=np.arange(len(units))).merge(pd.DataFrame({"time": [1, 2, 3, 4]}), how="cross")
    d = (data.time >= data.d.map({0: 99, 1: 4, 2: 3})) * 1
    y = data.y + d + 0.3 * data.time * data.x1 + np.random.default_rng(13).standard_normal(len(data))
    return data.assign(y=y, d=d), formula.replace("C(d)", "d"), {"unit": "unit", "time": "time"}


def one_treated_unit():
    rng = np.random.default_rng(14)
    y = rng.standard_normal((40, 2)) @ rng.uniform(0.5, 1.5, (2, 9)) + 0.5 * rng.standard_normal((40, 9))
    data = pd.DataFrame({"unit": np.tile(np.arange(9), 40), "time": np.repeat(np.arange(40), 9)})
    d = ((data.unit == 0) & (data.time >= 30)) * 1
    return data.assign(y=y.ravel() + d, d=d), "y ~ d", {"unit": "unit", "time": "time"}


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    instrument: bool = False
    extra: tuple = field(default=())

    @property
    def method(self):
        return REGISTRY[self.name]

    @property
    def is_random(self):
        return "seed" in self.method.parameters and not self.fit(seed=1).params.equals(self.baseline().params)

    @cache  # noqa: B019
    def _problem(self):
        if self.method.unconfounded:
            return cross_section(self.kind, self.instrument)
        if "running" in self.method.per_row:
            return discontinuity()
        return one_treated_unit() if "donors" in self.method.options else staggered()

    @property
    def data(self):
        return self._problem()[0].copy()

    @property
    def formula(self):
        return self._problem()[1]

    @property
    def has_controls(self):
        return "|" in self.formula

    def fit(self, data=None, formula=None, **options):
        quick = {"num_trees": 200} if "num_trees" in self.method.options else {}
        options = quick | self._problem()[2] | dict(self.extra) | options
        return chd.fit(formula or self.formula, self.data if data is None else data, self.name, **options)

    @cache  # noqa: B019
    def baseline(self):
        return self.fit()

    def __str__(self):
        return "-".join([self.name, self.kind, *["instrument"] * self.instrument, *(v for _, v in self.extra)])


def _cases():
    for name in chd.methods().index:
        method = REGISTRY[name]
        kinds = method.treatments if method.unconfounded else method.treatments[:1]
        if method.instrument != "required":
            yield from (Case(name, kind) for kind in kinds)
            if "att" in method.estimands[1:]:
                yield Case(name, "binary", extra=(("estimand", "att"),))
            if "overlap" in method.estimands and "average slope" not in method.supports:
                yield Case(name, "binary", extra=(("estimand", "overlap"),))
        if method.instrument != "never":
            yield Case(name, kinds[0], instrument=True)


CASES = list(_cases())
FIRST_CASES = list({case.name: case for case in reversed(CASES)}.values())[::-1]


def every(where=lambda case: True, among=CASES):
    return pytest.mark.parametrize("case", [case for case in among if where(case)], ids=str)


def assert_same(result, expected, factor=1.0, within=1e-4):
    """Estimates and errors agree to `within` standard errors."""
    unit = abs(factor) * expected.bse.to_numpy()
    assert np.abs((result.params.to_numpy() - factor * expected.params.to_numpy()) / unit).max() <= within
    assert np.abs(result.bse.to_numpy() / unit - 1).max() <= within


def up_to_seed(case):
    """The tolerance where a method's random draws may legitimately change."""
    return 0.75 if case.is_random else 1e-4


def once(where=lambda case: True):
    return every(where, among=FIRST_CASES)


def adjusts(case):
    return case.method.unconfounded


def two_arms(case):
    return adjusts(case) and case.kind == "binary" and not case.instrument


def adding(case, term):
    return case.formula.replace(CONTROLS, f"{CONTROLS} + {term}")


def first(data, count, value):
    return np.where(np.arange(len(data)) < count, value, data)
