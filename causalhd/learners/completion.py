"""From the controls that lassos chose to those that a model holds.

Leaving a confounder out costs a bias; keeping an idle control costs one row's worth of information. So a factor
that matters enters whole, and where rows are plentiful every control stays.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sizes import rows_per_unit
from causalhd.errors import CausalError
from causalhd.learners.levels import LevelMeans, predicts
from causalhd.learners.refit import projection_on
from causalhd.learners.samples import whole_sample
from causalhd.solvers.projection import Projection

PLENTIFUL = 20  # rows for each control, at which keeping them all adds 5% to the variance
_MOST_CODES = 1000  # in one model, whose time grows with their cube; more are summed up instead


@dataclass(frozen=True)
class Choice:
    """Positions among the design's controls."""

    selected: Array  # by the lassos, with the rest of each factor or spline
    columns: Array  # those that the model holds

    @classmethod
    def of(cls, design: Design, selected: Array, *, complete: bool = True, by_arm: bool = False) -> "Choice":
        """With `by_arm` each arm has a model of its own. Without `complete`, the lassos' choice stands."""
        if not complete or design.as_given:
            return cls(selected, selected)
        selected = _with_whole_terms(design, selected, by_arm)
        takes_all = is_plentiful(design, design.p, by_arm=by_arm) and design.controls.codes.sum() <= _MOST_CODES
        return cls(selected, np.arange(design.p) if takes_all else selected)

    @classmethod
    def joined(cls, choices: Sequence["Choice"]) -> "Choice":
        selected, columns = zip(*((choice.selected, choice.columns) for choice in choices))
        return cls(np.unique(np.concatenate(selected)), np.unique(np.concatenate(columns)))


def is_plentiful(design: Design, controls: int, *, by_arm: bool) -> bool:
    """Whether so many controls are cheap to keep. The smallest arm is taken for half of the rows."""
    rows = independent_rows(design, design.assignment.columns[:, 0], by_arm)
    return PLENTIFUL * controls <= (2 * rows if by_arm else rows)


def _with_whole_terms(design: Design, selected: Array, by_arm: bool) -> Array:
    """`selected`, and the rest of each factor or spline that matters, as far as there is room."""
    groups, chosen = design.controls.groups, np.isin(np.arange(design.p), selected)
    sizes, taken = np.bincount(groups), np.bincount(groups, chosen)
    partial = np.flatnonzero((sizes > 1) & (taken < sizes) & (sizes < 0.9 * design.n))
    if len(partial) == 0:
        return selected
    sample, assigned = whole_sample(design), design.assignment.columns
    model = projection_on(sample, selected)
    residuals = [model.residual(values) for values in (design.y, *assigned.T)]
    for group in partial[np.lexsort((sizes[partial], taken[partial] == 0))]:
        members = groups == group
        columns, is_factor = np.flatnonzero(members), design.controls.of_factors[members].all()
        is_large = is_factor and len(columns) > _MOST_CODES and design.controls.codes[members].any()
        term = LevelMeans(design, columns) if is_large else projection_on(sample, columns)
        if taken[group] or _predicts(term, residuals):
            rows = independent_rows(design, term.residual(assigned[:, 0]), by_arm)
            # A least-squares fit may use half of its rows. The logits and regressions of each arm need more to spare.
            if not is_large and (chosen | members).sum() + assigned.shape[1] < rows / (5 if by_arm else 2):
                chosen |= members
            elif is_large or (is_factor and not by_arm and len(columns) > design.n / 4):
                _refuse_if_confounding(design, members, term, residuals)
    return np.flatnonzero(chosen)


def _refuse_if_confounding(
    design: Design, members: Array, term: Projection | LevelMeans, residuals: Sequence[Array]
) -> None:
    """A factor with too many levels to enter whole can still be absorbed."""
    if _predicts(term, residuals[:1]) and _predicts(term, residuals[1:]):
        name = design.controls.terms[members.argmax()]
        absorbed = " + ".join([*design.absorbed.names, name])
        raise CausalError(
            f"{name} predicts both {design.outcome} and {design.assignment.name}, and has too many levels "
            f"({members.sum():,}) to enter whole. Some of its levels would not adjust for it. Absorb it instead.",
            {"absorb": absorbed},
        )


def independent_rows(design: Design, assigned: Array, by_arm: bool) -> float:
    """How many independent rows a model has to learn from: in the smallest arm, or of its rarer outcome."""
    rows = design.n - design.absorbed.rank
    if by_arm:
        arm = design.assignment.arm
        rows = np.bincount(arm).min()
        if design.binary_outcome:
            rows = min(rows, 2 * np.bincount(arm, design.events).min(), 2 * np.bincount(arm, 1 - design.events).min())
    return float(rows / rows_per_unit(assigned, design.clusters) / np.mean(design.weights**2))


def _predicts(term: Projection | LevelMeans, residuals: Sequence[Array]) -> bool:
    return any(predicts(term.fitted(values), values, term.shares, term.rank) for values in residuals)
