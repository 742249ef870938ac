"""What `hcw`, `arco` and `fspda` share: one treated unit's path is predicted from the donors'."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.bare_formula import without_controls
from causalhd.design.treatment import is_constant
from causalhd.errors import CausalError, counted, listing, nearest
from causalhd.inference import Estimate
from causalhd.learners.refit import Fit, constant_fit
from causalhd.panel.panel import Panel, read_panel
from causalhd.solvers.sample import Sample

LEAST_PERIODS = 10
_OWN_OPTIONS = ("donors", "inference", "lags", "penalty", "criterion", "max_donors", "published")

# Selects donors, tunes and fits on the periods of a sample, and predicts every period.
Model = Callable[[Sample, Array], Fit]


@dataclass(frozen=True, eq=False)
class Study:
    """The outcomes of the treated unit and its donors. The first `before` periods are untreated."""

    y: Array
    x: Array  # periods x donors
    before: int
    treated: object
    donors: pd.Index
    periods: pd.Index
    notes: list[str]

    @property
    def after(self) -> int:
        return len(self.y) - self.before

    def fit(self, model: Model, left_out: Array | None = None) -> Fit:
        """Train on the untreated periods, less those `left_out`. Coefficients are in the outcome's units."""
        training = np.arange(len(self.y)) < self.before
        if left_out is not None:
            training[left_out] = False
        centre, scale = self.x[: self.before].mean(axis=0), self.x[: self.before].std(axis=0)
        sample, level = Sample((self.x - centre) / scale, training * 1.0), self.y[training].mean()
        if not (np.ptp(self.y[training]) and sample.sd.any()):
            return constant_fit(sample, np.full(len(self.y), level))
        fit = model(sample, self.y - level)
        coef = fit.coef / scale[fit.selected]
        return Fit(fit.selected, level + fit.intercept - centre[fit.selected] @ coef, coef, level + fit.index)

    def gaps(self, model: Model, left_out: Array | None = None) -> Array:
        return self.y - self.fit(model, left_out).index

    def placebo(self, donor: int) -> "Study":
        """That donor as if it were treated, with the truly treated unit left out."""
        x = np.delete(self.x, donor, axis=1)
        return replace(self, y=self.x[:, donor], x=x, treated=self.donors[donor], donors=self.donors.delete(donor))


def read_study(design: Design, unit: pd.Series, time: pd.Series, donors: Collection[Any] | None) -> Study:
    if design.controls.encoder.terms:
        raise CausalError(
            "The donors' outcomes are the only predictors here, so the formula takes no controls.",
            without_controls(design),
        )
    panel = read_panel(design, unit, time)
    ever = np.flatnonzero(panel.first_treated < len(panel.periods))
    if len(ever) > 1:
        raise CausalError(
            f"{len(ever):,} units are treated ({listing(sorted(map(str, panel.units[ever])))}), and this method "
            "is for one. Use method='did', or keep one of them.",
            {"method": "did", **dict.fromkeys(_OWN_OPTIONS)},
        )
    treated, before = int(ever[0]), int(panel.first_treated[ever[0]])
    y, name = panel.y[:, treated].copy(), panel.unit(treated)
    for hole in np.flatnonzero(np.isnan(y)):
        raise CausalError(
            f"The treated {name} has no outcome for {panel.periods.name} {panel.period(hole)}. Fill it in, or "
            "drop that period for every unit."
        )
    if before < LEAST_PERIODS:
        raise CausalError(
            f"{name} has {counted(before, 'period')} before treatment, and predicting it from the donors needs "
            f"{LEAST_PERIODS}. Add earlier periods."
        )
    if is_constant(y[:before]):
        raise CausalError(f"{design.outcome!r} is constant for {name} before treatment, so no donor can track it.")
    pool, notes = _pool(panel, treated, donors), list(panel.notes)
    holes = np.isnan(panel.y[:, pool]).any(axis=0)
    flat = ~holes & is_constant(panel.y[:before, pool])
    for dropped, why in ((holes, "with missing periods"), (flat, "constant before treatment")):
        if dropped.any():
            names = listing(sorted(map(str, panel.units[pool[dropped]])))
            notes.append(f"Dropped {counted(int(dropped.sum()), 'donor')} {why}: {names}.")
    pool = pool[~holes & ~flat]
    if len(pool) == 0:
        raise CausalError(
            f"No donor is left for {name}. {' '.join(notes)} Add untreated units seen in every period.",
            {"donors": None},
        )
    pool = pool[np.lexsort(panel.y[::-1, pool])]  # ties between donors are settled by their data, not their labels
    return Study(y, panel.y[:, pool], before, panel.units[treated], panel.units[pool], panel.periods, notes)


def _pool(panel: Panel, treated: int, donors: Collection[Any] | None) -> Array:
    if donors is None:
        return np.delete(np.arange(len(panel.units)), treated)
    if not pd.api.types.is_list_like(donors) or not all(map(pd.api.types.is_hashable, names := list(donors))):
        raise CausalError(
            f"donors= must be a list of values of {panel.units.name!r}, not {donors!r}.",
            {"donors": [donors]},
            {"donors": None},
        )
    positions = panel.units.get_indexer(pd.Index(names))
    usable = {"donors": panel.units[positions[(positions >= 0) & (positions != treated)]].tolist()}
    if (positions < 0).any():
        unknown = int(np.argmax(positions < 0))
        hint = nearest(names[unknown], map(str, panel.units))
        raise CausalError(
            f"donors= has {names[unknown]!r}, which is no {panel.units.name} in the data.{hint}",
            usable,
            {"donors": None},
        )
    if treated in positions:
        raise CausalError(f"donors= has the treated {panel.unit(treated)}. Leave it out.", usable, {"donors": None})
    return np.unique(positions)


def described(effect: Estimate, study: Study, model: Model, fit: Fit) -> Estimate:
    """The effect with the path, the donors' coefficients and what `placebo` needs."""
    gaps, chosen = study.y - fit.index, study.donors[fit.selected].tolist()
    r_squared = float(1 - np.mean(gaps[: study.before] ** 2) / study.y[: study.before].var())
    facts = {
        "Periods before": f"{study.before:,}",
        "Periods after": f"{study.after:,}",
        "Donors used": f"{len(chosen):,} of {len(study.donors):,}",
        "R-squared before": f"{r_squared:.3f}",
    }
    used = f"Donors used: {listing(chosen, 12)}." if chosen else "No donor helps: the counterfactual is a constant."
    path = np.column_stack([study.y, fit.index, gaps])
    return effect.described(
        [used, *study.notes],
        facts,
        selected=chosen,
        coef=pd.Series([fit.intercept, *fit.coef], index=["Intercept", *chosen], name="coef"),
        r2_pre=r_squared,
        mean_gap=float(gaps[study.before :].mean()),
        path=pd.DataFrame(path, index=study.periods, columns=["actual", "counterfactual", "gap"]),
        study=(study, model),
    )
