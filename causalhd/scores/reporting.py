"""What methods say about their fits, in the same words."""

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import listing
from causalhd.inference import Estimate


def with_selection(estimate: Estimate, design: Design, selected: Array) -> Estimate:
    """Record the controls that a method selected."""
    names = design.named(selected)
    notes = [f"Selected controls: {listing(names, 12)}." if names else "The lasso selected no control."]
    facts = {"Selected controls": f"{len(names):,}"}
    return estimate.described(notes, facts, selected=names) if design.p else estimate.described(selected=[])
