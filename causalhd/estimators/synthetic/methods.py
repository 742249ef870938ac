"""Synthetic control, and synthetic difference in differences."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from causalhd.design import Design
from causalhd.errors import require_count
from causalhd.estimators.synthetic.resampling import Inference, choose, jackknife_variance, placebo_variance
from causalhd.estimators.synthetic.study import Study, mean_effect, read_study
from causalhd.inference import Estimate
from causalhd.registry import register

DRAWS = 200  # refits, which give the error to about 5%
_NOTABLE = 0.2  # of the variance, which lengthens an interval by a tenth
_SHARED: dict[str, Any] = {"estimands": ("att",), "supports": (), "unconfounded": False, "per_row": ("unit", "time")}
_ASSUMED = {
    "placebo": "The error is the spread of placebo effects among the donors, so it takes the treated to be as noisy.",
    "jackknife": "The error comes from fitting again without each unit.",
}


@register(
    "synth",
    title="Synthetic control",
    use_when="One or a few treated units whose earlier outcomes a weighted mean of untreated ones can match.",
    citation="Abadie, Diamond and Hainmueller (2010)",
    **_SHARED,
)
def synth(
    design: Design,
    *,
    seed: int,
    unit: pd.Series,
    time: pd.Series,
    donors: Collection[Any] | None = None,
    inference: Inference = "auto",
    draws: int = DRAWS,
) -> Estimate:
    """Compare the treated units with the weighted mean of donors that is closest to them before treatment.

    Args:
        unit: The column of units.
        time: The column of periods.
        donors: The units to choose from; by default all that are never treated.
        inference: "placebo" or "jackknife"; "auto" takes the jackknife from 5 treated units on.
        draws: The most placebo assignments, or sets of units for the jackknife to leave out in each group.
    """
    return _estimate(*read_study(design, unit, time, donors, differenced=False), inference, draws, seed)


@register(
    "synthdid",
    title="Synthetic difference in differences",
    use_when="One or several treated units, a few earlier periods or more, and trends that need not be parallel.",
    citation="Arkhangelsky, Athey, Hirshberg, Imbens and Wager (2021)",
    lone_unit_history=0,
    **_SHARED,
)
def synthdid(
    design: Design,
    *,
    seed: int,
    unit: pd.Series,
    time: pd.Series,
    donors: Collection[Any] | None = None,
    inference: Inference = "auto",
    draws: int = DRAWS,
) -> Estimate:
    """Weight the donors to run parallel to the treated, and earlier periods to resemble later ones; then difference.

    Args:
        unit: The column of units.
        time: The column of periods.
        donors: The units to choose from; by default all that are never treated.
        inference: "placebo" or "jackknife"; "auto" takes the jackknife from 5 treated units on.
        draws: The most placebo assignments, or sets of units for the jackknife to leave out in each group.
    """
    return _estimate(*read_study(design, unit, time, donors, differenced=True), inference, draws, seed)


def _estimate(study: Study, notes: list[str], inference: Inference, draws: int, seed: int) -> Estimate:
    require_count("draws", draws, 2)
    inference = choose(study, inference)
    variance, df = (placebo_variance if inference == "placebo" else jackknife_variance)(study, draws, seed)
    fits = study.fits()
    if not study.differenced:  # a level that the donors could not reach is still in the gap afterwards
        unmatched = np.average([fit.gaps[: fit.start].mean() for fit in fits], weights=[fit.cells for fit in fits])
        if unmatched**2 > _NOTABLE * variance:
            notes = [
                f"The donors miss the level before treatment by {unmatched:.3g}, which the error counts. "
                "synthdid allows for such a gap.",
                *notes,
            ]
        variance += unmatched**2
    return Estimate(np.array(mean_effect(fits)), covariance=np.array(variance), df=df).described(
        [_ASSUMED[inference], *notes],
        {"Std. errors": f"{inference}, {round(df, 1):,g} df"},
        inference=inference,
        study=(study, fits),
    )
