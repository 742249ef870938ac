"""What methods say about their fits, in the same words."""

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import listing
from causalhd.inference import Estimate
from causalhd.learners.completion import Choice


def with_selection(estimate: Estimate, design: Design, choice: Choice) -> Estimate:
    """Record the controls that a method selected."""
    if design.p == 0:
        return estimate.described(selected=[], columns=[], lasso_columns=[])
    controls = design.controls
    # A derived column is reported as the control that it comes from.
    chosen = np.isin(controls.positions, controls.positions[choice.selected]) & ~controls.derived
    names = design.named(np.flatnonzero(chosen))
    notes = [f"Selected controls: {listing(names, 12)}." if names else "The lasso selected no control."]
    if len(choice.columns) == design.p and (others := np.count_nonzero(~chosen & ~controls.derived)):
        notes[0] += f" Rows are plentiful, so the other {others:,} {'is' if others == 1 else 'are'} adjusted for too."
    held = design.named(choice.columns)
    if ranks := [name for name in design.named(choice.columns[controls.derived[choice.columns]]) if "rank(" in name]:
        notes.append(f"Skewed controls also enter by their ranks: {listing(ranks)}.")
    facts = {"Selected controls": f"{len(names):,}"}
    return estimate.described(notes, facts, selected=names, columns=held, lasso_columns=design.named(choice.selected))


def propensity_table(design: Design, probability: Array) -> pd.Series | pd.DataFrame:
    """On the caller's index: the chance of the second of two arms, or a column for each of several."""
    if probability.ndim == 1:
        return design.on_index(probability)
    columns = {level: design.on_index(own).to_numpy() for level, own in zip(design.assignment.levels, probability.T)}
    return pd.DataFrame(columns, index=design.index)


def target_notes(design: Design, target: int | None) -> list[str]:
    """Of several arms, say which one counts as the treated."""
    part = design.assignment
    if target is None or part.kind != "categorical":
        return []
    return [f"The treated are the rows with {part.name} = {part.levels[target]}, and every contrast is among them."]
