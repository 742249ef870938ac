"""Levels that an arm lacks in the whole frame. The sample shows large holes, but may hold one row of a small one."""

import numpy as np

from causalhd.errors import CausalError, counted
from causalhd.partitions.choice import Choice
from causalhd.partitions.passes import Sums
from causalhd.scores.checks import CHANCE, arm_name
from causalhd.scores.propensity import Arms


def absent_levels(choice: Choice, sums: Sums) -> list[str]:
    """A note on the first; or a refusal, if the effect needs one that is absent beyond chance."""
    design, regressors = choice.design, choice.regressors
    columns = np.flatnonzero(design.controls.levels & ~design.controls.derived)
    if not design.treatment.levels or len(columns) == 0:
        return []
    rows, ends = sums["rows"], np.array([design.x[:, columns].max(axis=0), design.x[:, columns].min(axis=0)])
    high = sums["columns"][:, regressors.first_control + columns] - np.outer(rows, ends[1] / (ends[0] - ends[1]))
    counts = np.hstack([high, rows[:, None] - high]).round()  # arms x levels; each column has two
    absent = counts == 0
    if not absent.any():
        return []

    def described(arm: int, level: int) -> str:
        j = columns[level % len(columns)]
        value = design.controls.in_own_units(j, ends.ravel()[level])
        name, factor = design.names[j], design.controls.terms[j]
        if design.controls.of_factors[j]:
            condition = f"{factor} {'=' if value else '!='} {name[len(factor) + 1 : -1]}"
        else:
            condition = f"{name} = {value:g}"
        return f"{condition} ({counted(int(counts[:, level].sum()), 'row')}) never occurs in {arm_name(design, arm)}"

    units = counts.sum(axis=0) / choice.rows_per_unit
    certain = absent & (len(columns) * (1 - rows / rows.sum())[:, None] ** units < CHANCE)

    def holes(estimand: str) -> list[tuple[int, int]]:
        target = Arms.of(design, estimand).target
        return np.argwhere(certain if target is None else certain & (counts[target] > 0)).tolist()

    if choice.estimand not in ("coefficient", "overlap") and (found := holes(choice.estimand)):
        raise CausalError(
            f"The level {described(*found[0])}, so the data say nothing of the effect there. Leave those rows out, or "
            "ask for an effect that does not need them.",
            *({"estimand": name} for name in ("att", "atc") if not holes(name)),
            {"estimand": "overlap"},
        )
    first, *others = np.argwhere(absent).tolist()
    more = f", and likewise {counted(len(others), 'other level')}" if others else ""
    return [f"Overlap: {described(*first)}{more}."]
