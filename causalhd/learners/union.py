"""One set of controls for every nuisance of a doubly robust estimate."""

from collections.abc import Callable, Sequence

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.design import is_binary
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.refit import Fit
from causalhd.learners.samples import arm_sample, whole_sample
from causalhd.solvers.sample import Sample


def capped_union(select: Callable[[PlugIn], Sequence[Fit]], rule: PlugIn, kept: Array, smallest_arm: int) -> Array:
    """The union of some fits' columns, under heavier penalties while it is large for the smallest arm."""
    while True:
        union = np.unique(np.concatenate([np.flatnonzero(kept), *(fit.selected for fit in select(rule))]))
        if len(union) - kept.sum() <= max(5, smallest_arm // 10) or rule.c > 1.2:
            return union
        rule = rule.heavier()


def response_lassos(
    sample: Sample, arms: Sequence[Sample], y: Array, taken: Array | None, rule: PlugIn, kept: Array
) -> list[Fit]:
    """Plug-in lassos of y in each arm and on all rows, and of the treatment `taken` in an instrument's arms.

    The fit on all rows matters most: it has twice the data and sees a confounder through both its paths.
    """
    fits = [(part, y) for part in (*arms, sample)] + [(part, taken) for part in arms if taken is not None]
    return [plug_in_lasso(part, values, rule, logistic=is_binary(values), kept=kept) for part, values in fits]


def assignment_lasso(design: Design, rule: PlugIn, arm: int = 1) -> Fit:
    """The plug-in logistic lasso for being in one arm of the assignment."""
    member = (design.assignment.arm == arm).astype(float)
    return design.shared(
        ("assignment lasso", rule, arm),
        lambda: plug_in_lasso(whole_sample(design), member, rule, logistic=True, kept=design.kept),
    )


def union_of_controls(design: Design, rule: PlugIn) -> Array:
    """The controls that predict the outcome, a binary assignment, or take-up under an instrument."""
    arms = [arm_sample(design, arm) for arm in (0, 1)]
    taken = design.d if design.instrument else None

    def select(rule: PlugIn) -> list[Fit]:
        fits = response_lassos(whole_sample(design), arms, design.y, taken, rule, design.kept)
        return fits if design.propensity is not None else [*fits, assignment_lasso(design, rule)]

    smallest = min(arm.n for arm in arms)
    return design.shared(("union", rule), lambda: capped_union(select, rule, design.kept, smallest))
