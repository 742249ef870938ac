"""Effects in subgroups, from the score of the whole fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sizes import LEAST_IN_ARM, require_enough
from causalhd.design.table import as_column
from causalhd.design.text import refuse_two_spellings
from causalhd.errors import CausalError, counted, listing
from causalhd.formula.columns import Column, level_name
from causalhd.inference import Estimate
from causalhd.inference.anderson_rubin import WEAK_F
from causalhd.inference.estimate import stacked
from causalhd.learners.focus import focused
from causalhd.results.block import Block
from causalhd.results.circular import is_cut_from
from causalhd.results.effects import Effects, WaldTest
from causalhd.results.fitted import IN_SAMPLE, Fitted
from causalhd.results.ratios import Ratios, have_ratios, ratio_estimate
from causalhd.results.suggestions import refitting
from causalhd.results.unabsorbed import before_absorbing
from causalhd.results.variables import MOST_VALUES, variable
from causalhd.scores.propensity import Arms

_ROUNDING = 1e-7  # of its standard deviation: what absorbing leaves of a treatment that is fixed in a group


class GroupEffects(Effects):
    """The effect in each group. `conf_int(joint=True)` holds for all at once.

    A group that cannot have an estimate is listed with NaN, and `notes` says why.

    Attributes:
        equality: The test that the groups share one effect; NaN unless two have an estimate.
        sizes: The rows in each group.
    """

    equality: WaldTest
    sizes: pd.Series

    def _blocks(self, alpha: float, joint: bool) -> list[Block]:
        return [self.block(alpha, joint), *([] if joint else [self.band(alpha)])]

    def _on_test_scale(self) -> Effects:
        return self


class GroupRatios(GroupEffects, Ratios):
    """The ratio of the arms' means in each group."""

    def _on_test_scale(self) -> Effects:
        ratio = self.estimate.params
        covariance = self._covariance / np.outer(ratio, ratio)
        logs = Estimate(np.log(ratio), labels=self.estimate.labels, covariance=covariance, df=self._df)
        return Effects(logs, self.sampling, self.title)


def _groups(design: Design, by: Any) -> tuple[pd.Categorical, list[str]]:
    """Each row's group, and the groups' labels."""
    if isinstance(by, str):
        name, values = by, variable(design, by)
    elif isinstance(by, pd.Series):
        if not by.index.equals(design.index):
            if not by.index.is_unique or not design.index[design.rows].isin(by.index).all():
                raise CausalError("by= must be a Series on the index of the data that were fitted. Align it.")
            by = by.reindex(design.index)
        name = "group" if by.name is None else str(by.name)
        values = as_column(by, name)[design.rows]
    else:
        raise CausalError(f"by= takes the name of one control or a pandas Series, not a {type(by).__name__}.")
    if np.array_equal(values, design.variables.get(design.outcome, design.y)):
        raise CausalError(
            f"Groups by the outcome {design.outcome!r} have no causal meaning. Group by what came before treatment."
        )
    groups, labels = cut(name, values)
    if len(labels) < 2:
        raise CausalError(f"{name!r} makes only one group. Group by something that varies.")
    return groups, labels


def cut(name: str, values: Column) -> tuple[pd.Categorical, list[str]]:
    groups = pd.Categorical(values).remove_unused_categories()
    refuse_two_spellings(name, groups)
    labels = [f"{name} = {level_name(level)}" for level in groups.categories]
    if not isinstance(values, pd.Categorical) and len(labels) > MOST_VALUES:
        cuts = np.unique(np.nanquantile(values, [0.25, 0.5, 0.75], method="lower"))
        cuts = cuts[cuts < np.nanmax(values)]
        groups = pd.Categorical(np.where(np.isnan(values), np.nan, np.searchsorted(cuts, values)))
        bounds = ["", *(f"{cut:.4g} < " for cut in cuts)], [*(f" <= {cut:.4g}" for cut in cuts), ""]
        labels = [f"{low}{name}{high}" for low, high in zip(*bounds)]
    return groups, labels


def refuse_own_predictions(result: Fitted, values: Column) -> None:
    """Refuse values on the design's rows that were made from the result's predictions or scores."""
    if result.estimate.predict is None:
        return
    held_out = result.estimate.predict(None).reshape(result.nobs, -1) / result.bse.to_numpy()
    if is_cut_from(result._own_predictions(), cut("", values)[0].codes, focused(result.design).x, held_out):
        raise CausalError(
            "These values follow this fit's own predictions. Out-of-bag or not, those depend on the outcomes that "
            "would judge them, so differences would be found where there are none. Instead, "
            "rank_average_effect() ranks each row by a model that has seen none of the rows that it judges."
            + honest_ranking(result)
        )


def honest_ranking(result: Fitted) -> str:
    """The call that says whether those predicted to gain most do, as the end of a refusal."""
    if result._ranks_honestly:
        return " Try: result.rank_average_effect()"
    forests = ({"method": "causal_forest", "estimand": to, "tau_hat": None} for to in ("ate", "late"))
    return refitting(result, ".rank_average_effect()", *forests)


def require_score(result: Fitted, verb: str, *changes: Mapping[str, Any]) -> None:
    """`changes` to the fit are suggested; by default `auto`, for the same estimand."""
    estimate = result.estimate
    if estimate.slope is None or estimate.influence is None or len(estimate.influence) != result.nobs:
        changes = changes or ({"method": "auto", "estimand": result.estimand},)
        raise CausalError(
            f"This {result.method} fit has no score to split into groups or rows. Use a doubly robust method such as "
            "'auto', 'lasso_aipw', 'dml' or 'causal_forest', or fit each group alone."
            + refitting(result, verb, *changes)
        )


def group_effects(result: Fitted, by: Any) -> GroupEffects:
    require_score(result, f".group_effects({by!r})" if isinstance(by, str) else "")
    groups, labels = _groups(result.design, by)
    return _as_asked(effects_in(result, groups, labels), result, by, groups)


def effects_in(result: Fitted, groups: pd.Categorical, labels: list[str]) -> GroupEffects:
    split = _split(result, result.estimate, groups, labels)
    return _table(GroupEffects, result, split, "Effect", list(result.params.index))


def group_ratios(result: Fitted, by: Any, kind: str, overall: Effects) -> GroupEffects:
    """The arms' means are split as an effect is, and compared within each group as they are `overall`."""
    require_score(result, f".group_effects({by!r}, ratio={kind!r})" if isinstance(by, str) else "")
    assert result.estimate.arm_means is not None
    split = _split(result, replace(result.estimate.arm_means, slope=result.estimate.slope), *_groups(result.design, by))
    contrasts = list(overall.params.index)
    for k, (label, means) in enumerate(zip(split.labels, split.estimates)):
        if np.isfinite(means.params).all() and not have_ratios(means.params, kind):
            split.reasons.append(
                f"No estimate for {label}. The arms' means ({listing(means.params.round(4))}) have no {kind} ratio."
            )
            means = replace(means, params=means.params * np.nan)
        assert means.slope is not None
        split.estimates[k] = replace(ratio_estimate(means, kind, contrasts), slope=means.slope[:, 1:])
    table = _table(GroupRatios, result, split, overall.title, contrasts)
    table.notes.append("Tests and intervals are formed on the log scale, and each group's test is against 1.")
    return _as_asked(table, result, by, split.groups)


def _as_asked(table: GroupEffects, result: Fitted, by: Any, groups: pd.Categorical) -> GroupEffects:
    """A user's own groups may follow the fit's predictions, or have gaps."""
    if not isinstance(by, str):
        refuse_own_predictions(result, groups)
    if ungrouped := int((groups.codes < 0).sum()):
        table.notes.append(f"Left out for a missing group: {counted(ungrouped, 'row')}.")
    return table


@dataclass(frozen=True)
class _Split:
    """An estimate for each group. It is NaN where one of the `reasons` says why."""

    groups: pd.Categorical
    labels: list[str]
    estimates: list[Estimate]
    reasons: list[str]

    @property
    def estimated(self) -> list[int]:
        return [k for k, estimate in enumerate(self.estimates) if np.isfinite(estimate.params).all()]


def _split(result: Fitted, estimate: Estimate, groups: pd.Categorical, labels: list[str]) -> _Split:
    design, as_given = result.design, before_absorbing(result)
    assert estimate.slope is not None and estimate.influence is not None
    split = _Split(groups, labels, [], [])
    slope = np.broadcast_to(estimate.slope.reshape(design.n, -1), estimate.influence.shape)
    slope = slope / slope.mean(axis=0)
    score = estimate.influence - slope * estimate.influence.mean(axis=0)
    for code, label in enumerate(split.labels):
        rows = split.groups.codes == code
        own = slope * rows[:, None]
        try:
            require_enough(as_given, rows, f" where {label}")
            _require_variation(as_given, design, rows, label)
            if design.instrument:
                _require_first_stage(result, own[:, 0], rows, label)
        except CausalError as error:
            split.reasons.append(f"No estimate for {label}. {error}")
            own = np.full_like(own, np.nan)
        gap = rows @ score / own.sum(axis=0)
        influence = (score * rows[:, None] - gap * own) / own.mean(axis=0)
        split.estimates.append(
            Estimate(
                estimate.params + gap,
                influence,
                slope=own,
                inflation=estimate.inflation,
                shift=estimate.shift,
                between=None if estimate.between is None else _between(result, estimate, rows) / own.mean(axis=0),
            )
        )
    return split


def _between(result: Fitted, estimate: Estimate, rows: Array) -> Array:
    """The part of a group's score that the sample's error leaves out, about the group's own mean."""
    assert estimate.between is not None
    counts, between = result._weights * rows, estimate.between * rows[:, None]
    if result.design.assignment.levels:
        arms = Arms.of(result.design, result.estimand)
        if arms.target is not None:
            counts = counts * (arms.arm == arms.target)
    return between - np.outer(counts / (counts.sum() or 1), between.sum(axis=0))


def _table(kind: type[GroupEffects], result: Fitted, split: _Split, what: str, effects: list[str]) -> GroupEffects:
    design, labels, estimated, codes = result.design, split.labels, split.estimated, split.groups.codes
    if not estimated:
        raise CausalError(f"No group can have an estimate. {' '.join(split.reasons[:2])}")
    df = None
    if design.clusters is not None:
        fewest_clusters = min(len(np.unique(design.clusters[codes == k])) for k in estimated)
        df = min(result.df_resid, fewest_clusters - 1)
    joined = replace(
        stacked(split.estimates),
        labels=labels if len(effects) == 1 else [f"{effect}, {label}" for label in labels for effect in effects],
        df=df,
    )
    table = kind(joined, result.sampling, f"{what} of {design.treatment.name} by group", split.reasons, result.seed)
    if joined.between is not None:
        table.notes.append(IN_SAMPLE)
    table.sizes = pd.Series(np.bincount(codes[codes >= 0], minlength=len(labels)), index=labels, name="rows")
    return with_equality_test(table)


def with_equality_test(table: GroupEffects) -> GroupEffects:
    by_group = table.estimate.params.reshape(len(table.sizes), -1)
    estimated = np.isfinite(by_group).all(axis=1)
    table.equality = WaldTest(np.nan, 0, np.nan)
    if estimated.sum() > 1:
        steps = np.kron(np.diff(np.eye(len(by_group))[estimated], axis=0), np.eye(by_group.shape[1]))
        table.equality = table._on_test_scale().wald_test(steps)
        which = "groups" if estimated.all() else "groups with an estimate"
        table.notes.insert(0, f"Test that the {which} share one effect: {table.equality}.")
    return table


def _require_variation(as_given: Design, design: Design, rows: Array, label: str) -> None:
    """A slope needs rows off the group's commonest dose, as a difference needs rows in each arm."""
    for name, given, within in zip(design.treatment.labels, as_given.treatment.columns.T, design.treatment.columns.T):
        varying = rows.sum() - np.unique(given[rows], return_counts=True)[1].max()
        if design.absorbed.rank:
            varying = min(varying, np.count_nonzero(np.abs(within[rows]) > _ROUNDING * within.std()))
        if varying < LEAST_IN_ARM:
            inside = " within the absorbed groups" if design.absorbed.rank else ""
            raise CausalError(
                f"{name} varies{inside} in {counted(varying, 'row')} where {label}, and an interval needs "
                f"{LEAST_IN_ARM}. Merge groups."
            )


def _require_first_stage(result: Fitted, slope: Array, rows: Array, label: str) -> None:
    noise = result.sampling.totals((slope - rows * slope[rows].mean())[:, None])
    if slope.sum() ** 2 < WEAK_F * (noise**2).sum():
        raise CausalError(f"The instrument is weak where {label}. Merge groups, or fit that group alone.")
