"""One set of controls for every nuisance of a doubly robust estimate."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.columns import standardise
from causalhd.design.design import is_binary
from causalhd.learners.completion import Choice
from causalhd.learners.group_lasso import GroupFit
from causalhd.learners.plug_in import ALWAYS_ALLOWED, PlugIn, plug_in_lasso
from causalhd.learners.refit import Fit
from causalhd.learners.samples import arm_sample, whole_sample
from causalhd.matrices import passes
from causalhd.solvers.sample import Sample

_ROWS_PER_CONTROL = 10  # of the smallest arm, which has a regression of its own on the union
_HEAVIEST = 1.2  # a rule's c; this is past the published 1.1, so what is still selected is no noise


def capped_union(
    select: Callable[[PlugIn], Iterable[Fit | GroupFit]], rule: PlugIn, kept: Array, smallest_arm: int
) -> Array:
    """The union of some fits' columns, under heavier penalties while it is large for the smallest arm."""
    chosen = kept.copy()
    most = np.count_nonzero(kept) + max(ALWAYS_ALLOWED, smallest_arm // _ROWS_PER_CONTROL)
    for fit in select(rule):
        chosen[fit.selected] = True
        if np.count_nonzero(chosen) > most and rule.c <= _HEAVIEST:  # the remaining fits need not be made
            return capped_union(select, rule.heavier(), kept, smallest_arm)
    return chosen.nonzero()[0]


def response_lassos(
    sample: Sample, arms: Sequence[Sample], y: Array, taken: Array | None, rule: PlugIn, kept: Array
) -> Iterator[Fit]:
    """Plug-in lassos of y on all rows and in each arm, and of the treatment `taken` in an instrument's arms.

    The fit on all rows matters most: it has twice the data and sees a confounder through both its paths.
    """
    yield from (plug_in_lasso(part, y, rule, logistic=is_binary(y), kept=kept) for part in (sample, *arms))
    # Take-up is selected for linearly, as in double selection, at a fraction of a logit's cost.
    yield from (plug_in_lasso(part, taken, rule, kept=kept) for part in arms if taken is not None)


def outcome_lasso(design: Design) -> Fit:
    """The plug-in lasso of the outcome on all rows, at the default penalty."""
    return design.shared(
        "outcome lasso", lambda: plug_in_lasso(whole_sample(design), design.y, PlugIn(), kept=design.kept)
    )


def arms_with_a_propensity(count: int) -> Sequence[int]:
    """Of two arms, the second's chance gives the first's. Of more, each has a model of its own."""
    return [1] if count == 2 else range(count)


def assignment_lasso(design: Design, rule: PlugIn, arm: int = 1) -> Fit:
    """The plug-in logistic lasso for being in one arm of the assignment."""
    member = (design.assignment.arm == arm).astype(float)
    return design.shared(
        ("assignment lasso", rule, arm),
        lambda: plug_in_lasso(whole_sample(design), member, rule, logistic=True, kept=design.kept),
    )


def union_of_controls(design: Design, rule: PlugIn, *, complete: bool = True) -> Choice:
    """The controls that predict the outcome, the assignment, or take-up under an instrument."""
    count = len(design.assignment.levels)
    arms = [arm_sample(design, arm) for arm in range(count)]
    modelled = arms_with_a_propensity(count) if design.propensity is None else []
    taken = design.d if design.instrument else None

    def select(rule: PlugIn) -> Iterator[Fit]:
        yield from response_lassos(whole_sample(design), arms, design.events, taken, rule, design.kept)
        yield from (assignment_lasso(design, rule, arm) for arm in modelled)

    smallest = min(arm.n for arm in arms)
    chosen = design.shared(("union", rule), lambda: capped_union(select, rule, design.kept, smallest))
    return design.shared(("choice", rule, complete), lambda: Choice.of(design, chosen, complete=complete, by_arm=True))


def linear_rule(
    design: Design, c: float, gamma: float | None = None, post: bool = True, max_rounds: int = 15
) -> PlugIn:
    """The plug-in rule for a partially linear model."""
    rule = PlugIn(c, gamma, post, max_rounds)
    return replace(rule, c=rule.c * absorbed_inflation(design))


def absorbed_inflation(design: Design) -> float:
    """Absorbing shrinks residuals, so a penalty or an error that is read off them is too small by this factor."""
    return float(np.sqrt(design.n / (design.n - design.absorbed.unnested_rank)))


def linear_union(
    sample: Sample, responses: Sequence[Array], rule: PlugIn, kept: Array, excluded: Array | None = None
) -> Array:
    """The controls that predict any of the responses."""
    fits = [plug_in_lasso(sample, values, rule, kept=kept, excluded=excluded) for values in responses]
    return np.unique(np.concatenate([fit.selected for fit in fits]))


def sample_with(design: Design, columns: Array) -> Sample:
    """The controls followed by some more columns, standardised like them."""
    added = np.array(columns, dtype=float, order="F")
    standardise(added, design.weights)
    x = passes.assembled(design.x, np.arange(design.p + added.shape[1]), added)
    code_rows = np.pad(design.controls.code_rows, (0, added.shape[1]))
    return Sample(x, design.weights, design.clusters, code_rows=code_rows)
