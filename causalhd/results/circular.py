"""Groups that were cut from a fit's own predictions, which the same outcomes cannot then judge.

Such groups are known by their values, not their name: the predictions separate them without one exception,
as they do a variable measured beforehand only if it is a simple rule in the controls, or marks a step in the effect.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from causalhd.arrays import Array
from causalhd.design.sizes import LEAST_IN_ARM

_SIMPLE_RULE = 3  # conditions on controls; with many more, any group can be described
_PLAINLY = 4  # times the variance that noise gives; chance seldom reaches it with four cells or more
_STEP = 2  # standard errors of the average effect; a gap so wide in the predictions is no accident of where one cuts


def is_cut_from(predictions: Iterable[Array], codes: Array, x: Array, held_out: Array) -> bool:
    """Whether some of the groups in `codes` are a range of one of the `predictions`, with no other explanation.

    `held_out` has a column for each effect: its predictions for the fit's rows, over the average's standard error.
    """

    def is_explained(rows: Array) -> bool:
        return _is_simple(rows, x) or _is_step(rows, held_out) or _is_in_a_table(rows, x, held_out)

    groups = [codes == code for code, size in zip(*np.unique(codes, return_counts=True)) if size >= LEAST_IN_ARM]
    suspects = [rows for rows in groups if not is_explained(rows)]
    return bool(suspects) and any(
        any(_is_singled_out(rows, _within_range(rows, values), x, 1) for rows in suspects)
        or not all(map(is_explained, _lower_groups(groups, values)))
        for values in predictions
    )


def _is_step(rows: Array, held_out: Array) -> bool:
    own, others = held_out[rows], held_out[~rows]
    return bool(((others < own.min(axis=0) - _STEP) | (others > own.max(axis=0) + _STEP)).all(axis=0).any())


def _is_in_a_table(rows: Array, x: Array, held_out: Array) -> bool:
    """The rows are whole cells of a table of two controls, across which the effect plainly varies."""
    pair = np.argsort(-np.abs((rows - rows.mean()) @ x))[:2]
    cell = np.unique(x[:, pair], axis=0, return_inverse=True)[1].ravel()
    by_chance = cell.max() + 1  # the variance of the cells' own estimates, in units of that of the average
    return not np.isin(cell[rows], cell[~rows]).any() and held_out.var(axis=0).max() > _PLAINLY * by_chance


def _is_simple(rows: Array, x: Array) -> bool:
    """The rows, or all the others, are those that meet a few conditions on the controls."""
    return any(_is_singled_out(side, np.ones(len(x), dtype=bool), x, _SIMPLE_RULE) for side in (rows, ~rows))


def _is_singled_out(rows: Array, among: Array, x: Array, conditions: int) -> bool:
    """Whether their ranges in so many columns of x, chosen greedily, tell the rows from the others `among`."""
    own, others = x[rows], x[among & ~rows]
    inside = (others >= own.min(axis=0)) & (others <= own.max(axis=0))
    for _ in range(min(conditions, x.shape[1])):
        inside = inside[inside[:, inside.sum(axis=0).argmin()]]
    return len(inside) == 0


def _within_range(rows: Array, values: Array) -> Array:
    """A cut by rank may split the rows that tie at its ends, so those do not count where values are many."""
    own = np.unique(values[rows])
    if len(own) < LEAST_IN_ARM:
        return (values >= own[0]) & (values <= own[-1])
    return (values > own[0]) & (values < own[-1])


def _lower_groups(groups: list[Array], values: Array) -> Iterator[Array]:
    """The rows below each threshold that no group straddles, as when a cut is crossed with another variable."""
    ranges = np.array(sorted((values[rows].min(), values[rows].max()) for rows in groups))
    tops = np.maximum.accumulate(ranges[:-1, 1])
    for top in tops[tops < ranges[1:, 0]]:
        yield values <= top
