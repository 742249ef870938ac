"""What `hcw`, `arco` and `fspda` share: one treated unit's path is predicted from the donors'."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.treatment import is_constant
from causalhd.errors import CausalError, counted, listing
from causalhd.inference import Estimate
from causalhd.learners.refit import Fit, constant_fit
from causalhd.panel.donors import complete_donors, dropped_donors, refuse_controls
from causalhd.panel.panel import read_panel
from causalhd.solvers.sample import Sample

LEAST_PERIODS = 10  # before treatment: two for each block that the interval holds out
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
    refuse_controls(design)
    panel = read_panel(design, unit, time)
    ever = np.flatnonzero(panel.first_treated < len(panel.periods))
    if len(ever) > 1:
        raise CausalError(
            f"{len(ever):,} units are treated ({listing(panel.names(ever))}), and this method "
            "is for one. Use method='did', or keep one of them.",
            {"method": "did", **dict.fromkeys(_OWN_OPTIONS)},
        )
    treated, before = int(ever[0]), int(panel.first_treated[ever[0]])
    y, name = panel.y[:, treated].copy(), panel.unit(treated)
    if np.isnan(y).any():
        hole = int(np.isnan(y).argmax())
        raise CausalError(
            f"The treated {name} has no outcome for {panel.periods.name} {panel.period(hole)}. Fill it in, or "
            "drop that period for every unit."
        )
    if before < LEAST_PERIODS:
        raise CausalError(
            f"{name} has {counted(before, 'period')} before treatment, and predicting it from the donors needs "
            f"{LEAST_PERIODS}. Add earlier periods, or use a synthetic control.",
            {"method": "synthdid", **dict.fromkeys(_OWN_OPTIONS[1:])},
        )
    if is_constant(y[:before]):
        raise CausalError(f"{design.outcome!r} is constant for {name} before treatment, so no donor can track it.")
    pool, notes = complete_donors(panel, ever, donors)
    flat = is_constant(panel.y[:before, pool])
    notes, pool = [*panel.notes, *notes, *dropped_donors(panel, pool[flat], "constant before treatment")], pool[~flat]
    if len(pool) == 0:
        raise CausalError(
            f"No donor is left for {name}. {' '.join(notes)} Add untreated units seen in every period.",
            {"donors": None},
        )
    return Study(y, panel.y[:, pool], before, panel.units[treated], panel.units[pool], panel.periods, notes)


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
