"""Methods judged on the user's own rows, with a redrawn treatment that has no effect."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.call import Call
from causalhd.design import Design
from causalhd.design.absorb import is_nested
from causalhd.design.build import build_design
from causalhd.design.columns import standardise
from causalhd.design.request import select
from causalhd.design.table import Table
from causalhd.errors import CausalError, listing, require_between
from causalhd.formula.terms import variables_of
from causalhd.learners.focus import focused
from causalhd.learners.folds import draw_folds
from causalhd.learners.lasso import cv_lasso
from causalhd.parallel import generator, workers
from causalhd.solvers.sample import Sample
from causalhd.studies.judging import Draw, judge, labelled_calls
from causalhd.studies.labels import Methods

_MOST_EXTREME = 2.5  # standard deviations of the index, so that every row could be in any arm


def placebo_study(
    formula: str,
    data: Any,
    methods: Methods = "auto",
    *,
    replications: int = 200,
    confounding: float = 0.8,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    **shared: Any,
) -> pd.DataFrame:
    """How methods do on your own rows when the true effect is 0.

    The outcome, controls, weights and clusters stay as they are. The treatment's values are dealt out again, by
    whole clusters if the real treatment is constant within them, with odds that depend on the controls which
    predict the outcome and the real treatment. A method that adjusts well finds nothing.

    Args:
        formula: As in `fit`. An instrument is dealt out together with the treatment.
        data: As in `fit`.
        methods: Names, or a dict from labels to arguments of `fit`.
        replications: Times to redraw. Every method sees the same draws.
        confounding: The standard deviation of the log odds of treatment; 0 is an experiment.
        seed: Of the draws.
        n_jobs: Workers.
        progress: As in `fit`.
        **shared: Arguments of `fit` for every method, such as `cluster=` and `weights=`.

    Returns:
        The table of `monte_carlo`, and `relative_rmse`: the RMSE over that of a randomised experiment of the same
        size, analysed with no controls.
    """
    require_between("confounding", confounding, 0, or_low=True)
    calls = labelled_calls(methods, shared)
    parsed = [Call.of(formula, **arguments) for arguments in calls.values()]
    if unsuited := [call.method.name for call in parsed if not call.method.unconfounded]:
        raise CausalError(
            f"A placebo is assigned from the controls, which is not what {listing(unsuited)} assumes. "
            "Use methods that adjust for controls, such as ['auto', 'lasso_aipw']."
        )
    if any(call.request.propensity is not None for call in parsed):
        raise CausalError("A placebo has a propensity of its own. Leave propensity= out.")
    with workers(n_jobs, progress):
        placebo = _Placebo.of(parsed[0], Table(data), confounding)
        table = judge(placebo.draw, calls, replications, seed)
    return table.assign(relative_rmse=table.rmse / placebo.experiment_rmse)


@dataclass(frozen=True)
class _Placebo:
    """Units, which are rows or clusters, take one another's treatment in the order of log odds plus logistic noise.

    The arms keep their sizes and a dose its distribution, however the formula codes them.
    """

    formula: str
    columns: dict[str, Any]
    redrawn: list[str]
    rows: Array  # the positions in the data of the rows that are used
    unit: Array  # of each of those
    log_odds: Array  # of each unit
    donors: Array  # a row of each unit, in rising order of the real assignment
    experiment_rmse: float

    @classmethod
    def of(cls, call: Call, table: Table, confounding: float) -> "_Placebo":
        design, roles = build_design(call.request, table), select(call.request, table).roles
        call.method.estimand_for(design, call.estimand)
        redrawn = variables_of([*roles.treatments, *roles.instruments])
        if others := set(redrawn) & set(variables_of([roles.outcome, *roles.controls])):
            raise CausalError(
                f"The treatment is computed from {listing(sorted(others))}, which a placebo must keep as it is. "
                "Compute the treatment as a column of its own first."
            )
        # Absorbing would hide whether the real treatment is constant within clusters.
        real = np.column_stack([pd.factorize(table.raw(name), sort=True)[0][design.rows] for name in redrawn])
        clusters = design.clusters
        unit = clusters if clusters is not None and is_nested(clusters, real) else np.arange(design.n)
        first_row = np.unique(unit, return_index=True)[1]
        part = design.assignment
        dose = real[:, -1] if design.absorbed.rank else part.columns[:, 0]
        assigned = part.arm if part.levels else dose
        index = _standardised(np.bincount(unit, _confounding_index(design, assigned * 1.0)) / np.bincount(unit))
        return cls(
            call.request.formula,
            table.contents(),
            redrawn,
            design.rows,
            unit,
            confounding * index.clip(-_MOST_EXTREME, _MOST_EXTREME),
            design.rows[first_row[np.argsort(assigned[first_row], kind="stable")]],
            _experiment_rmse(design, unit),
        )

    def draw(self, seed: int) -> Draw:
        ranks = np.argsort(self.log_odds + generator(seed).logistic(size=len(self.log_odds))).argsort()
        source = np.arange(len(self.columns[self.redrawn[0]]))
        source[self.rows] = self.donors[ranks][self.unit]
        dealt = {name: self.columns[name].take(source).reset_index(drop=True) for name in self.redrawn}
        return Draw(self.formula, self.columns | dealt, 0.0, {})


def _confounding_index(design: Design, assigned: Array) -> Array:
    """Lassos of the outcome and of the real assignment, in equal parts, on ranks so that no wild value decides it."""
    if design.p == 0:
        return np.zeros(design.n)
    ranks = np.array(pd.DataFrame(np.round(focused(design).x, 9)).rank(), order="F")
    standardise(ranks, np.ones(design.n))
    sample = Sample(ranks)
    folds = draw_folds(sample, 5, generator(0))
    outcome, real = (
        _standardised(cv_lasso(sample, pd.Series(values).rank().to_numpy(), folds)[0].fitted)
        for values in (design.y, assigned)
    )
    return outcome + real * (1 if outcome @ real >= 0 else -1)  # they must not cancel


def _standardised(values: Array) -> Array:
    varies = np.ptp(values) > 1e-9 * np.abs(values).max()
    return (values - values.mean()) / values.std() if varies else np.zeros(len(values))


def _experiment_rmse(design: Design, unit: Array) -> float:
    """Of the first contrast of means, or the slope, when units are assigned at random."""
    part, shares = design.treatment, design.weights / design.n
    totals = np.bincount(unit, shares * (design.y - shares @ design.y))
    precision = (len(part.arm) / np.bincount(part.arm)[:2]).sum() if part.levels else 1 / design.d.var()
    return float(np.sqrt(precision * totals @ totals))
