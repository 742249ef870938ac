"""Effects in subgroups, from the score of the whole fit."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sizes import require_enough
from causalhd.design.table import as_column
from causalhd.design.text import refuse_two_spellings
from causalhd.errors import CausalError, counted, listing, nearest
from causalhd.formula.factors import Column, level_name
from causalhd.formula.terms import variables_of
from causalhd.inference import Estimate
from causalhd.inference.anderson_rubin import WEAK_F
from causalhd.results.effects import Effects, WaldTest
from causalhd.results.report import Block

if TYPE_CHECKING:
    from causalhd.results.results import Results

MOST_VALUES = 12  # a number with more values is cut into quartiles


class GroupEffects(Effects):
    """The effect in each group. `conf_int(joint=True)` holds for all at once.

    Attributes:
        equality: The test that the groups share one effect.
        sizes: The rows in each group.
    """

    equality: WaldTest
    sizes: pd.Series

    def _blocks(self, alpha: float, joint: bool) -> list[Block]:
        return [self.block(alpha, joint), *[self.band(alpha)] * (not joint)]


def variable(design: Design, name: str) -> Column:
    """A control variable of the formula, in its own units."""
    known = variables_of(design.controls.encoder.terms)
    if name not in known:
        hint = nearest(name, known) or f" Those are {listing(known) or 'none'}."
        raise CausalError(f"{name!r} is not a control of the formula.{hint} For another column, pass data[{name!r}].")
    if name in design.variables:
        return design.variables[name]
    j = design.names.index(name)
    centre, scale = design.controls.centre[j], design.controls.scale[j]
    values = np.round(centre + scale * design.x[:, j], 11 - int(np.log10(abs(centre) + scale))) + 0.0
    return values if design.missing is None else np.where(design.missing[:, j], np.nan, values)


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
    if name == design.outcome and np.array_equal(values, design.y):
        raise CausalError(
            f"Groups by the outcome {name!r} have no causal meaning. Group by what came before treatment."
        )
    groups = pd.Categorical(values).remove_unused_categories()
    refuse_two_spellings(name, groups)
    labels = [f"{name} = {level_name(level)}" for level in groups.categories]
    if not isinstance(values, pd.Categorical) and len(labels) > MOST_VALUES:
        cuts = np.unique(np.nanquantile(values, [0.25, 0.5, 0.75], method="lower"))
        cuts = cuts[cuts < np.nanmax(values)]
        groups = pd.Categorical(np.where(np.isnan(values), np.nan, np.searchsorted(cuts, values)))
        bounds = ["", *(f"{cut:.4g} < " for cut in cuts)], [*(f" <= {cut:.4g}" for cut in cuts), ""]
        labels = [f"{low}{name}{high}" for low, high in zip(*bounds)]
    if len(labels) < 2:
        raise CausalError(f"{name!r} makes only one group. Group by something that varies.")
    return groups, labels


def group_effects(result: "Results", by: Any) -> GroupEffects:
    design, estimate = result.design, result.estimate
    if estimate.slope is None or estimate.influence is None or len(estimate.influence) != design.n:
        raise CausalError(
            f"This {result.method} fit has no score to split into groups. Use a doubly robust method such as "
            "'auto', 'lasso_aipw', 'dml' or 'causal_forest', or fit each group alone."
        )
    groups, labels = _groups(design, by)
    slope = np.broadcast_to(estimate.slope.reshape(design.n, -1), estimate.influence.shape)
    slope = slope / slope.mean(axis=0)
    score = estimate.influence - slope * estimate.influence.mean(axis=0)
    members = [groups.codes == code for code in range(len(labels))]
    gaps, influences, slopes = [], [], []
    for rows, label in zip(members, labels):
        require_enough(design, rows, f" where {label}")
        own = slope * rows[:, None]
        if design.instrument:
            _require_first_stage(result, own[:, 0], rows, label)
        gaps.append(rows @ score / own.sum(axis=0))
        influences.append((score * rows[:, None] - gaps[-1] * own) / own.mean(axis=0))
        slopes.append(own)

    effects, count = list(result.params.index), len(labels)
    joined = Estimate(
        np.concatenate(gaps) + np.tile(estimate.params, count),
        np.hstack(influences),
        labels if len(effects) == 1 else [f"{effect}, {label}" for label in labels for effect in effects],
        df=None if design.clusters is None else min(len(np.unique(design.clusters[rows])) for rows in members) - 1,
        slope=np.hstack(slopes),
        shift=None if estimate.shift is None else np.tile(estimate.shift, count),
    )
    table = GroupEffects(joined, result.sampling, f"Effect of {design.treatment.name} by group", seed=result.seed)
    table.equality = table.wald_test(np.kron(np.diff(np.eye(count), axis=0), np.eye(len(effects))))
    table.sizes = pd.Series([int(rows.sum()) for rows in members], index=labels, name="rows")
    table.notes.append(f"Test that the groups share one effect: {table.equality}.")
    if ungrouped := int((groups.codes < 0).sum()):
        table.notes.append(f"Left out for a missing group: {counted(ungrouped, 'row')}.")
    return table


def _require_first_stage(result: "Results", slope: Array, rows: Array, label: str) -> None:
    noise = result.sampling.totals((slope - rows * slope[rows].mean())[:, None])
    if slope.sum() ** 2 < WEAK_F * (noise**2).sum():
        raise CausalError(f"The instrument is weak where {label}. Merge groups, or fit that group alone.")
