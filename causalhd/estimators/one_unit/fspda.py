"""The forward-selected panel data approach."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.one_unit.intervals import Inference, mean_gap, newey_west
from causalhd.estimators.one_unit.study import LEAST_PERIODS, read_study
from causalhd.inference import Estimate
from causalhd.learners.refit import Fit, least_squares
from causalhd.registry import register
from causalhd.solvers.sample import Sample


@register(
    "fspda",
    title="Forward-selected panel data approach",
    estimands=("att",),
    supports=(),
    unconfounded=False,
    per_row=("unit", "time"),
    lone_unit_history=LEAST_PERIODS,
    published={"inference": "paper"},
    use_when="One treated unit, a long history before treatment, and any number of untreated donors.",
    citation="Shi and Huang (2023)",
)
def fspda(
    design: Design,
    *,
    unit: pd.Series,
    time: pd.Series,
    donors: Collection[Any] | None = None,
    inference: Inference = "auto",
    lags: int | None = None,
) -> Estimate:
    """Add donors one at a time while a modified BIC falls, and predict the treated unit by least squares.

    Args:
        unit: The column of units.
        time: The column of periods.
        donors: The units to choose from; by default all the others.
        inference: "holdout" measures the error on periods left out of the fit, "crossfit" also holds on
            persistent series, "auto" chooses between them, and "paper" is the published interval.
        lags: Of the published interval; by default the fourth root of the number of treated periods.
    """
    study = read_study(design, unit, time, donors)
    return mean_gap(study, forward_selection, inference, newey_west(lags, inference, study))


def forward_selection(sample: Sample, y: Array) -> Fit:
    """The donors are listed in order of entry."""
    n, chosen = sample.n, list[int]()
    residual, candidates = sample.centred(y)[sample.rows], sample.x[sample.rows] - sample.mean
    cost = np.log(np.log(max(sample.p, np.e))) * np.log(n) / n
    least = np.where(sample.sd > 0, 1e-10 * n * sample.sd**2, np.inf)
    rss = total = residual @ residual
    criterion = np.log(rss / (n - 1))
    while len(chosen) < n // 2 and rss > 1e-13 * total:
        squares = np.einsum("tj,tj->j", candidates, candidates)
        gains = (residual @ candidates) ** 2 / np.where(squares > least, squares, np.inf)
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-12)))
        rss = max(rss - gains[best], 1e-14 * total)
        previous, criterion = criterion, np.log(rss / n) + (len(chosen) + 1) * cost
        if criterion >= previous or gains[best] == 0:
            break
        chosen.append(best)
        direction = candidates[:, best] / np.sqrt(squares[best])
        residual = residual - direction * (direction @ residual)
        candidates -= np.outer(direction, direction @ candidates)
    return least_squares(sample, y, np.array(chosen, dtype=np.intp))
