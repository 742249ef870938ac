"""Doubly robust difference in differences, for two periods or staggered adoption."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.bare_formula import without_controls
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError, require_between, require_count
from causalhd.estimators.did.aggregation import GroupTime
from causalhd.estimators.did.carriers import Carriers
from causalhd.estimators.did.changes import Changes, CrossFitted, Estimator, by_size, calibrated, parametric, unadjusted
from causalhd.estimators.did.cohorts import CellPlan, Contrast, plan_cells, treated_in
from causalhd.estimators.did.nuisances import choose_models, learners_for
from causalhd.estimators.did.unit_folds import unit_partitions
from causalhd.inference import Estimate
from causalhd.inference.corrections import NoInterval
from causalhd.limits import require_memory
from causalhd.overlap.regions import RegionSearch, lacking
from causalhd.panel.panel import Panel, read_panel
from causalhd.parallel import parallel_map
from causalhd.registry import register
from causalhd.scores.checks import NoCounterparts
from causalhd.scores.propensity import Arms

CLIP = 0.01


@register(
    "did",
    title="Difference in differences",
    estimands=("att",),
    supports=("cluster", "keep"),
    unconfounded=False,
    per_row=("unit", "time", "folds"),
    use_when="A panel in which several units start treatment, at once or in turn, and trends would have been parallel.",
    citation="Callaway and Sant'Anna (2021); Sant'Anna and Zhao (2020); Chang (2020)",
)
def did(
    design: Design,
    *,
    seed: int,
    unit: pd.Series,
    time: pd.Series,
    comparison: Literal["not_yet", "never"] = "not_yet",
    base: Literal["universal", "varying"] = "universal",
    anticipation: int = 0,
    nuisance: Literal["auto", "parametric", "calibrated", "crossfit"] = "auto",
    learner: Any = None,
    outcome_learner: Any = None,
    propensity_learner: Any = None,
    outcome_penalty: float | None = None,
    propensity_penalty: float | None = None,
    folds: int | pd.Series | None = None,
    repeats: int | None = None,
    clip: float | None = None,
    small_sample: bool = True,
) -> Estimate:
    """Estimate each cohort's effect in each period from changes in the outcome, and average over treated cells.

    Args:
        unit: The column of units.
        time: The column of periods.
        comparison: Compare with all units "not_yet" treated, or only with those "never" treated.
        base: Measure the periods before treatment from the last untreated one ("universal"), or each from
            the one before it ("varying").
        anticipation: How many periods before its start the treatment may already act.
        nuisance: "parametric" is a logit and least squares, "calibrated" balances the controls exactly, and
            "crossfit" uses learners. "auto" cross-fits when controls are many, or an option below is set,
            and gives a cohort that is too small for either the regression alone.
        learner: "lasso" (the default), "cv_lasso", "forest", "splines" or a scikit-learn estimator.
        outcome_learner: The same, for the change in the outcome alone.
        propensity_learner: The same, for the propensity alone.
        outcome_penalty: Fit the outcome by the lasso at this penalty, on glmnet's scale, with no refit.
        propensity_penalty: The same for the propensity.
        folds: How many folds of units (5 by default), or a column that gives each unit's.
        repeats: Splits into folds to average over; by default from 10 on tiny panels down to 1 on large ones.
        clip: Cross-fitted propensities are capped at 1 - clip; 0.01 by default.
        small_sample: Where few units or clusters carry an effect, correct its error (CR2) and use Student's t.
    """
    require_count("anticipation", anticipation, 0)
    panel = read_panel(design, unit, time)
    fixed_controls = not any(len(panel.varies_within_units(column)) for column in design.x.T)
    plan = plan_cells(panel, anticipation, comparison == "never", base == "varying", fixed_controls)
    clusters = None if design.clusters is None else panel.per_unit(design, design.clusters, "cluster")
    _require_two_of_each(design, plan, clusters)

    tuning = dict(learner=learner, outcome_learner=outcome_learner, propensity_learner=propensity_learner, clip=clip)
    tuning |= dict(outcome_penalty=outcome_penalty, propensity_penalty=propensity_penalty, folds=folds, repeats=repeats)
    models = choose_models(design, panel, plan, nuisance, [name for name, value in tuning.items() if value is not None])
    estimator: Estimator = {"none": unadjusted, "calibrated": calibrated, "by size": by_size}.get(models, parametric)
    if models == "crossfit":
        if clip is not None:
            require_between("clip", clip, 0, 0.5)
        estimator = CrossFitted(
            *learners_for(design, tuning),
            unit_partitions(design, panel, plan, clusters, folds, repeats, seed),
            clusters,
            clip or CLIP,
            seed,
        )
    _refuse_regions(design, panel, plan, clusters)
    cohort, period, effects, weights, notes = _cell_effects(design, panel, plan, estimator)
    sampling = Sampling.of(int(plan.used.sum()), None if clusters is None else clusters[plan.used], small_sample=False)
    regressed = design.x[panel.first_rows[plan.used], : 0 if models == "crossfit" else None]
    cells = GroupTime(
        cohort,
        period,
        effects,
        plan.cohort[plan.used],
        sampling,
        sampling.df,
        panel.periods,
        anticipation,
        base == "universal",
        panel.latest_seen,
        Carriers(weights, cohort[:, None] == plan.cohort[plan.used], regressed) if small_sample else None,
    )
    headline = cells.headline().with_errors()
    if np.isnan(headline.covariance).any():  # type: ignore[arg-type]
        raise _no_interval(design, "Much of the effect rests on one treated or comparison")
    df = float(np.ravel(headline.df)[0])
    facts = {
        "Std. errors": f"by {design.sources.get('cluster', panel.units.name)}"
        + (f", {round(df, 1):,g} df" if df < np.inf else ""),
        "Units": f"{len(sampling.weights):,}",
        "Treated units": f"{len(treated_in(plan.contrasts)):,}",
        "Cohorts": f"{len(np.unique(cohort[period >= cohort])):,}",
        "Periods": f"{len(panel.periods):,}",
        "Compared with": f"{comparison.replace('_', ' ')} treated",
    }
    if design.p:
        facts["Models"] = models
    if df < 2:
        notes.append("One or two units or clusters carry most of the effect, so its interval is very wide.")
    if models == "by size":
        notes.append("Where a cohort or its comparison is too small for a propensity, least squares alone adjusts.")
    if not fixed_controls:
        notes.append("Controls that change over time are taken from the earlier period of each comparison.")
    return headline.described(
        [*plan.notes, *panel.notes, *notes], facts, nuisance=models, n_units=len(sampling.weights), cells=cells
    )


def _require_two_of_each(design: Design, plan: CellPlan, clusters: Array | None) -> None:
    """The error is estimated from the scatter within each group."""

    def independent(units: Array) -> int:
        return len(units) if clusters is None else int(np.count_nonzero(np.bincount(clusters[units])))

    compared = [
        count
        for contrast in plan.contrasts
        for count in [independent(contrast.units[~contrast.treated])]
        for cell in contrast.cells
        if cell.period >= cell.cohort
    ]
    treated = independent(treated_in(plan.contrasts))
    if min(treated, np.median(compared)) < 2:
        raise _no_interval(design, f"There is only one {'treated' if treated < 2 else 'comparison'}")


def _no_interval(design: Design, cause: str) -> NoInterval:
    what = "unit" if design.clusters is None else f"cluster of {design.sources['cluster']!r}"
    return NoInterval(
        f"{cause} {what}, whose own noise cannot be estimated, so no interval exists. Add units, or use a method for "
        "one treated unit, such as fspda. The plain sandwich leaves that noise out, and is too short.",
        {"comparison": None},
        {"method": "fspda", "cluster": None, **without_controls(design)},
        {"cluster": None},
        {"small_sample": False},
    )


def _refuse_regions(design: Design, panel: Panel, plan: CellPlan, clusters: Array | None) -> None:
    """Treated units need comparison units with like controls."""
    for contrast in plan.contrasts if design.p else ():
        cell, units, treated = contrast.cells[0], contrast.units, contrast.treated
        x = design.x.T.take(panel.rows[min(cell.period, cell.base), units], axis=1).T
        search = RegionSearch(
            design, x, ~treated, treated / treated.sum(), None if clusters is None else clusters[units]
        )
        if (region := search.find()) is not None:
            rows = panel.rows[:, units[region.inside]]
            raise NoCounterparts(
                f"{lacking(region, search, f'a comparison for cohort {panel.period(cell.cohort)}', 'unit')} "
                "Leave those units out, or that control.",
                region=region.name,
                rows=design.rows[rows[rows >= 0]],
            )


def _cell_effects(
    design: Design, panel: Panel, plan: CellPlan, estimator: Estimator
) -> tuple[Array, Array, Estimate, Array, list[str]]:
    """Each cell's cohort and period, their effects, the weight of each used unit in each, and notes."""
    cells = sorted((cell.cohort, cell.period) for contrast in plan.contrasts for cell in contrast.cells)
    slot, position, n = {cell: k for k, cell in enumerate(cells)}, np.cumsum(plan.used) - 1, int(plan.used.sum())
    require_memory(24 * n * len(cells), f"{len(cells):,} effects of cohorts in periods", "Use fewer, longer periods.")
    params, (influence, weights), notes = np.empty(len(cells)), np.zeros((2, len(cells), n)), []
    # Small fits are mostly Python, which threads cannot share.
    work = n * max(design.p, 1)
    seconds = 1e-7 * work * len(cells) if work > 100_000 else 0
    shared = design, panel, estimator, len(cells) == 1
    answers = parallel_map(_contrast_effects, plan.contrasts, *shared, seconds=seconds, label="Cells")
    for contrast, (effects, remarks) in zip(plan.contrasts, answers):
        notes += remarks
        units = position[contrast.units]
        for cell, effect in zip(contrast.cells, effects):
            assert effect.influence is not None and effect.weights is not None
            weights[slot[cell.cohort, cell.period], units] = np.where(contrast.treated, 1, -1) * effect.weights
            params[slot[cell.cohort, cell.period]] = effect.params[0]
            influence[slot[cell.cohort, cell.period], units] = effect.influence[:, 0] * (n / len(units))
    cohort, period = np.array(cells).T
    if not np.abs(influence).max() > 1e-9 * np.nanstd(np.diff(panel.y, axis=0)) + 1e-13 * np.abs(design.y).max():
        raise CausalError(
            f"Nothing in the changes of {design.outcome!r} is left unexplained, so no error can be estimated. "
            "Remove controls that the outcome is computed from."
        )
    return cohort, period, Estimate(params, influence.T, riesz=effect.riesz), weights, list(dict.fromkeys(notes))[:6]


def _contrast_effects(
    contrast: Contrast, design: Design, panel: Panel, estimator: Estimator, sensitivity: bool
) -> tuple[list[Estimate], list[str]]:
    units, first = contrast.units, contrast.cells[0]
    rows = panel.rows[min(first.period, first.base), units]
    changes = Changes(
        f"cohort {panel.period(first.cohort)}",
        units,
        Arms(contrast.treated.astype(np.intp), np.ones(len(units)), target=1),
        design.x.T.take(rows, axis=1).T,
        design.names,
        np.array([panel.y[cell.period, units] - panel.y[cell.base, units] for cell in contrast.cells]),
        sensitivity,
        without_controls(design),
    )
    return estimator(changes), changes.notes
