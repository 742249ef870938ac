"""The panel data approach of Hsiao, Ching and Wan, with the exact best subset of donors."""

import math
from collections.abc import Collection
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, require_count
from causalhd.estimators.one_unit.intervals import Inference, mean_gap, newey_west
from causalhd.estimators.one_unit.study import read_study
from causalhd.estimators.one_unit.subsets import best_subset
from causalhd.inference import Estimate
from causalhd.learners.refit import Fit, least_squares
from causalhd.registry import register
from causalhd.solvers.sample import Sample

Criterion = Literal["aicc", "aic", "bic"]
FREE_SEARCH = 30  # donors up to which subsets of every size are searched
MOST_SUBSETS = 5_000_000  # of one size, which bounds the time of a search that prunes nothing
MOST_DONORS = 3_000  # the search holds their covariances
SPARE_PERIODS = 4  # AICc divides by the periods less the donors less 3, which must be positive


@register(
    "hcw",
    title="Panel data approach, best subset",
    estimands=("att",),
    supports=(),
    unconfounded=False,
    per_row=("unit", "time"),
    published={"inference": "paper"},
    use_when="One treated unit, a long history before treatment, and up to about 30 untreated donors.",
    citation="Hsiao, Ching and Wan (2012)",
)
def hcw(
    design: Design,
    *,
    unit: pd.Series,
    time: pd.Series,
    donors: Collection[Any] | None = None,
    criterion: Criterion = "aicc",
    max_donors: int | None = None,
    inference: Inference = "auto",
    lags: int | None = None,
) -> Estimate:
    """Predict the treated unit by least squares on the subset of donors with the least information criterion.

    Args:
        unit: The column of units.
        time: The column of periods.
        donors: The units to choose from; by default all the others.
        criterion: "aicc", "aic" or "bic".
        max_donors: The largest subset; never more than the periods fitted less 4.
        inference: "holdout" measures the error on periods left out of the fit, "crossfit" also holds on
            persistent series, "auto" chooses between them, and "paper" is the published interval.
        lags: Of the published interval; by default the fourth root of the number of treated periods.
    """
    if max_donors is not None:
        require_count("max_donors", max_donors)
    study = read_study(design, unit, time, donors)
    count, room = len(study.donors), study.before - SPARE_PERIODS
    if count > min(FREE_SEARCH, room):
        sizes = range(1, min(count, room) + 1 if count <= MOST_DONORS else 0)
        feasible = [k for k in sizes if math.comb(count, min(k, count // 2)) <= MOST_SUBSETS]
        if max_donors is None or min(max_donors, count, room) not in feasible:
            raise CausalError(
                f"Searching every subset of {count:,} donors on {study.before:,} periods would overfit or take too "
                "long. Use method='fspda', or name fewer with donors="
                + (f", or set max_donors= to at most {feasible[-1]}." if feasible else "."),
                *({"max_donors": most} for most in feasible[-1:]),
                {"method": "fspda", "criterion": None, "max_donors": None},
            )
    model = partial(least_criterion, criterion=criterion, most=max_donors or count)
    return mean_gap(study, model, inference, newey_west(lags, inference, study))


def least_criterion(sample: Sample, y: Array, criterion: Criterion, most: int) -> Fit:
    n, varying = sample.n, np.flatnonzero(sample.sd > 0)
    m = np.arange(min(most, len(varying), n - SPARE_PERIODS) + 1) + 2.0  # with the intercept and the variance
    costs = {"aic": 2 * m, "aicc": 2 * m + 2 * m * (m + 1) / (n - m - 1), "bic": m * np.log(n)}[criterion]
    columns = np.column_stack([sample.x[:, varying], y])[sample.rows]
    return least_squares(sample, y, varying[best_subset(np.corrcoef(columns.T), np.exp(costs / n))])
