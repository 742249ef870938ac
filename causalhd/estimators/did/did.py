"""Doubly robust difference in differences, for two periods or staggered adoption, on panels or cross-sections."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.bare_formula import without_controls
from causalhd.errors import CausalError, require_between, require_count
from causalhd.estimators.did.aggregation import GroupTime
from causalhd.estimators.did.carriers import Carriers
from causalhd.estimators.did.cell_effects import cell_effects
from causalhd.estimators.did.changes import CrossFitted, Estimator, by_size, calibrated, parametric, unadjusted
from causalhd.estimators.did.cohorts import plan_cells, small_cohorts, treated_in
from causalhd.estimators.did.comparisons import Layout, of_cross_sections, of_panel
from causalhd.estimators.did.nuisances import choose_models, learners_for
from causalhd.estimators.did.unit_folds import row_partitions, unit_partitions
from causalhd.inference import Estimate
from causalhd.inference.corrections import NoInterval
from causalhd.overlap.regions import RegionSearch, lacking
from causalhd.panel.panel import Panel, read_panel
from causalhd.registry import Target, register
from causalhd.scores.checks import NoCounterparts

CLIP = 0.01  # so that no comparison unit stands for more than 99 treated ones


@register(
    "did",
    title="Difference in differences",
    estimands=("att",),
    supports=("cluster", "weights", "keep", "own overlap check"),
    unconfounded=False,
    per_row=("unit", "time", "group", "folds"),
    implied_by=("unit", "time"),
    use_when="A panel in which several units start treatment, at once or in turn, and trends would have been parallel.",
    citation="Callaway and Sant'Anna (2021); Sant'Anna and Zhao (2020); Chang (2020)",
)
def did(
    design: Design,
    *,
    seed: int,
    time: pd.Series,
    unit: pd.Series | None = None,
    group: pd.Series | None = None,
    pool_groups: bool = False,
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
    target: Target = "population",
) -> Estimate:
    """Estimate each cohort's effect in each period from changes in the outcome, and average over treated cells.

    Args:
        unit: The column of units.
        time: The column of periods.
        group: In place of unit=, for repeated cross-sections: the column of groups that are treated as a whole.
        pool_groups: Pool the rows of each cohort, with errors by row, as is always done if each cohort is one group.
            Otherwise each group keeps one weight in all periods, and errors are by group.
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
        target: The effect in the "population", or on the treated units of this "sample", whose controls and cohorts
            then count as given.
    """
    require_count("anticipation", anticipation, 0)
    if (unit is None) == (group is None):
        raise CausalError(
            "did needs unit= for a panel, or group= for repeated cross-sections, and not both.", {"group": None}
        )
    if pool_groups and group is None:
        raise CausalError("pool_groups= is for repeated cross-sections. Leave it out.", {"pool_groups": None})
    if target == "sample" and group is not None:
        raise CausalError(
            "target='sample' needs a panel: repeated cross-sections see each row before or after, and never both.",
            {"target": None},
        )
    panel = read_panel(design, unit if group is None else group, time, grouped=group is not None)
    fixed_controls = group is not None or not any(len(panel.varies_within_units(column)) for column in design.x.T)
    plan = plan_cells(panel, anticipation, comparison == "never", base == "varying", fixed_controls)
    if group is None:
        clusters = None if design.clusters is None else panel.per_unit(design, design.clusters, "cluster")
        layout = of_panel(design, panel, plan, clusters)
    else:
        clusters, layout = design.clusters, of_cross_sections(design, panel, plan, pool_groups)
    _require_two_of_each(design, layout)

    tuning = dict(learner=learner, outcome_learner=outcome_learner, propensity_learner=propensity_learner, clip=clip)
    tuning |= dict(outcome_penalty=outcome_penalty, propensity_penalty=propensity_penalty, folds=folds, repeats=repeats)
    models = choose_models(
        design, layout.comparisons, nuisance, [name for name, value in tuning.items() if value is not None]
    )
    estimator: Estimator = {"none": unadjusted, "calibrated": calibrated, "by size": by_size}.get(models, parametric)
    if models == "crossfit":
        if clip is not None:
            require_between("clip", clip, 0, 0.5)
        estimator = CrossFitted(
            *learners_for(design, tuning),
            unit_partitions(design, panel, plan, clusters, folds, repeats, seed)
            if group is None
            else row_partitions(design, panel, plan, folds, repeats, seed),
            clusters,
            clip or CLIP,
            seed,
        )
    _refuse_regions(design, panel, layout, clusters)
    cohort, period, effects, weights, notes = cell_effects(design, layout, estimator)
    sampling, is_regressed = layout.sampling, group is None and models != "crossfit"
    regressed = design.x[panel.first_rows[plan.used]] if is_regressed else np.empty((len(layout.cohort), 0))
    cells = GroupTime(
        cohort,
        period,
        effects,
        layout.cohort,
        sampling,
        sampling.df,
        panel.periods,
        anticipation,
        base == "universal",
        panel.latest_seen,
        Carriers(weights, cohort[:, None] == layout.cohort, layout.wave, regressed) if small_sample else None,
    )
    headline = cells.headline().with_errors()
    if np.isnan(headline.covariance).any():  # type: ignore[arg-type]
        raise _no_interval(design, "Much of the effect rests on one treated or comparison")
    df = float(np.ravel(headline.df)[0])
    by = design.sources.get("cluster", "row" if layout.wave.any() else panel.units.name)
    noun = "unit" if group is None else "group"
    facts = {
        "Std. errors": f"by {by}" + (f", {round(df, 1):,g} df" if df < np.inf else ""),
        f"{noun.title()}s": f"{plan.used.sum():,}",
        f"Treated {noun}s": f"{len(treated_in(plan.contrasts)):,}",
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
    notes = [*plan.notes, *small_cohorts(panel, layout.cohort), *panel.notes, *layout.notes, *notes]
    return headline.described(notes, facts, nuisance=models, n_units=int(plan.used.sum()), cells=cells)


def _require_two_of_each(design: Design, layout: Layout) -> None:
    """The error is estimated from the scatter within each group."""
    clusters = layout.sampling.clusters

    def independent(units: Array) -> int:
        return int(np.count_nonzero(np.bincount(units if clusters is None else clusters[units])))

    treated_units, compared = [], []
    for own in layout.comparisons:
        treated_cells = sum(cell.period >= cell.cohort and sign > 0 for cell, _, sign in own.terms)
        if treated_cells:
            treated_units.append(own.units[own.treated])
            compared += [independent(own.units[~own.treated])] * treated_cells  # so that the median is over cells
    treated = independent(np.concatenate(treated_units))
    if min(treated, np.median(compared)) < 2:
        raise _no_interval(design, f"There is only one {'treated' if treated < 2 else 'comparison'}")


def _no_interval(design: Design, cause: str) -> NoInterval:
    if "group" in design.per_row:
        what, remedy = "group", "Add groups. Errors by row leave that noise out, and hold only if there is none"
    else:
        what, remedy = "unit", "Add units, or use a method for one treated unit, such as fspda"
    if design.clusters is not None:
        what = f"cluster of {design.sources['cluster']!r}"
    bare = {"cluster": None, "weights": None, **without_controls(design)}
    return NoInterval(
        f"{cause} {what}, whose own noise cannot be estimated, so no interval exists. {remedy}.",
        {"comparison": None},
        {"method": "fspda", **bare},
        {"cluster": None},
        {"method": "synthdid", **bare},
        {"pool_groups": True},
    )


def _refuse_regions(design: Design, panel: Panel, layout: Layout, clusters: Array | None) -> None:
    """Treated units need comparison units with like controls."""
    for own in layout.comparisons if design.p else ():
        x, target = own.controls(design), own.weights * own.treated
        search = RegionSearch(
            design, x, ~own.treated, target / target.sum(), None if clusters is None else clusters[own.members]
        )
        if (region := search.find()) is not None:
            rows, noun = own.rows[region.inside], "row"
            if "unit" in design.per_row:
                rows, noun = np.flatnonzero(np.isin(panel.unit_of, panel.unit_of[rows])), "unit"
            raise NoCounterparts(
                f"{lacking(region, search, f'a comparison for {own.name}', noun)} "
                f"Leave those {noun}s out, or that control.",
                region=region.name,
                rows=design.rows[rows],
            )
