"""The controls as a lasso needs them: wild values reined in, skew and collinearity undone, codes summed up."""

import numpy as np

from causalhd.design import Design
from causalhd.design.columns import duplicates
from causalhd.errors import counted, listing
from causalhd.learners.collinearity import own_parts
from causalhd.learners.samples import whole_sample
from causalhd.learners.skew import useful_ranks
from causalhd.learners.summaries import with_count, with_summaries
from causalhd.learners.wild_values import Tail, followers, long_tailed, wild_tails


def prepared(design: Design) -> Design:
    """The design itself if its controls need nothing. Any new columns come after the formula's."""
    if design.as_given:
        return design
    ready = design.shared("prepared", lambda: with_summaries(tamed_design(design)))
    ready.shared("prepared", lambda: ready)
    return ready


def tamed_design(design: Design) -> Design:
    """`prepared`, but for the summaries of codes. No row's controls then hold anything of its own outcome."""
    return with_count(_with_own_parts(_with_ranks(winsorised_design(design), design)))


def winsorised_design(design: Design) -> Design:
    """Each wild control is winsorised, and gets an indicator of the rows beyond."""
    tails = wild_tails(design)
    if not tails:
        return design
    remove = design.absorbed.remove
    sides = [(tail.column, f"[{name}]", remove(rows * 1.0)) for tail in tails for name, rows in tail.sides(design)]
    changed = {tail.column: tail.winsorised for tail in tails} | followers(design, tails)
    tamed = design.with_columns(sides, {j: remove(values) for j, values in changed.items()})
    varying = np.flatnonzero(tamed.controls.scale > 0)
    repeated = np.isin(np.arange(tamed.p), list(duplicates(tamed.x, tamed.weights, varying)))
    idle = (repeated | (tamed.controls.scale == 0)) & (np.arange(tamed.p) >= design.p)
    return tamed.without(idle) if idle.any() else tamed


def _with_ranks(tamed: Design, design: Design) -> Design:
    skewed = {j: design.standardised(j) for j, has_curve in long_tailed(design).items() if not has_curve}
    skewed |= {tail.column: tail.winsorised for tail in wild_tails(design) if tail.column in skewed}
    ranks = useful_ranks(tamed, skewed)
    if not ranks:
        return tamed
    return tamed.with_columns([(j, f"rank({design.names[j]})", rank) for j, rank in ranks.items()], kept=False)


def _with_own_parts(design: Design) -> Design:
    controls = design.controls
    among = np.flatnonzero(~controls.of_factors & ~controls.codes & ~controls.derived & (controls.scale > 0))
    parts = own_parts(whole_sample(design), among)
    if not parts:
        return design
    return design.with_columns([(j, f"what {design.names[j]} adds", part) for j, part in parts.items()], kept=False)


def preparation_notes(design: Design, *, was_prepared: bool) -> list[str]:
    added = prepared(design).notes[len(design.notes) :] if was_prepared and design.controls.code_rows.any() else ()
    return [*_wild_notes(design, winsorised=was_prepared), *added]


def _wild_notes(design: Design, *, winsorised: bool) -> list[str]:
    """Name the wild values, whether they were winsorised or fitted as they stand."""
    tails = sorted(wild_tails(design), key=lambda tail: -tail.share)
    if not tails:
        return []
    found = f"Some values lie far from the rest: {listing(_described(design, tail) for tail in tails)}."
    if winsorised:
        return [f"{found} Each such control is winsorised there, with an indicator of the rows beyond."]
    return [f"{found} They are fitted as they stand, and sway that control's slope. Recode any that mean 'missing'."]


def _described(design: Design, tail: Tail) -> str:
    return " and ".join(f"{name} in {counted(int(rows.sum()), 'row')}" for name, rows in tail.sides(design))
