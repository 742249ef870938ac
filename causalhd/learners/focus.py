"""Which of thousands of codes a flexible model reads. The others can still enter a lasso."""

from collections.abc import Iterable

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.samples import whole_sample
from causalhd.solvers.sample import Sample

_COMMONEST = 20  # codes; only a common one has the rows to show an interaction when it has no effect alone
_STRONGEST = 100  # of those that a lasso selects; more would cost time, and their interactions are too faint to see


def in_focus(sample: Sample, responses: Iterable[Array]) -> Array:
    """The positions of every control that is no code, the commonest codes, and those that predict a response."""
    rows = sample.code_rows
    chosen = rows == 0
    if not chosen.all():
        chosen |= rows > np.sort(rows)[-_COMMONEST:][0]
        for fit in (plug_in_lasso(sample, values, PlugIn()) for values in responses):
            chosen[fit.selected[np.argsort(-np.abs(fit.coef), kind="stable")[:_STRONGEST]]] = True
    return np.flatnonzero(chosen)


def focus_of(design: Design) -> Array:
    """For the outcome and the assignment, with any kept codes."""
    responses = [design.y, *design.assignment.columns.T]
    chosen = design.shared("focus", lambda: in_focus(whole_sample(design), responses))
    return np.union1d(chosen, np.flatnonzero(design.kept))


def focused(design: Design) -> Design:
    """The design with those controls alone, as an array."""
    return design.narrowed(focus_of(design))
