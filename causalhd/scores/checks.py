"""Refusals that can be made only once a set of controls is fitted."""

from collections.abc import Mapping

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.build import without_term_of
from causalhd.design.sizes import rows_per_unit
from causalhd.errors import CausalError, counted, listing
from causalhd.solvers.projection import Projection

CHANCE = 0.001  # a gap between the arms that is less likely than this is real
REPRODUCED = 1e-10  # of a variable's variance, left once it is explained exactly


class NoCounterparts(CausalError):
    """Some `rows`, by position in the caller's data, lie in a `region` that an arm lacks. Trimming leaves it out."""

    def __init__(
        self, message: str, *better: Mapping[str, object], region: str = "", rows: Array | None = None
    ) -> None:
        super().__init__(message, *better, {"trim": "auto"}, {"estimand": "att"}, {"estimand": "atc"})
        self.region, self.rows = region, rows


def is_slight(share: Array, target: Array) -> Array:
    """Whether a share of the target is too small to matter. If a model is wrong there by a standard deviation of
    the outcome, the estimate moves by half of an experiment's standard error at most."""
    return share < np.sqrt(target @ target)


def require_room(design: Design, parameters: int, rows: int, where: str) -> None:
    """An unpenalised fit may use at most half of its rows."""
    if parameters > rows / 2:
        remedy = (
            "Use a method that selects controls, or fewer controls."
            if parameters >= design.p
            else "Select fewer controls, or name fewer in keep=."
        )
        raise CausalError(
            f"The fit has {parameters:,} parameters for the {rows:,} rows of {where}; half is the most. {remedy}",
            {"c": None},
            {"keep": None},
        )


def arm_name(design: Design, arm: int) -> str:
    return f"the arm {design.assignment.name} = {design.assignment.levels[arm]}"


def refuse_reproduced(design: Design, projection: Projection, columns: Array, values: Array, name: str) -> None:
    """Refuse if the controls `columns`, which are the last ones of `projection`, explain `values` exactly."""
    centred = values - projection.shares @ values
    variance = projection.shares @ centred**2
    varies = variance > (1e-12 * (projection.shares @ values)) ** 2  # beyond what centring leaves of a constant
    if projection.shares @ projection.residual(centred) ** 2 <= REPRODUCED * variance and varies:
        slopes = projection.coefficients(centred)[1]
        sizes = np.abs(slopes[len(slopes) - len(columns) :])
        used = columns[sizes > 1e-4 * np.sqrt(variance)]
        controls, likeliest = design.controls, columns[np.argsort(-sizes)[: min(1, len(used))]]
        culprits = listing(design.named(used)) or "the other variables"
        raise CausalError(
            f"{name!r} is an exact linear function of {culprits}, so nothing is left to estimate an effect or "
            "its error from. Remove the controls that it is computed from, or that are computed from it.",
            edits=[without_term_of(controls.encoder, controls.positions[j]) for j in likeliest],
        )


def refuse_reproduced_roles(design: Design) -> None:
    """With few controls, test them all together. With more, a method tests the set that it fits."""
    if not 1 < design.p <= min(100, design.n // 2):
        return
    responses = design.responses
    some = slice(None, None, max(1, design.n // (4 * design.p + 100)))  # an exact relation holds on any rows
    screen = Projection(design.x[some], design.weights[some])
    screened = np.column_stack([values[some] for values in responses.values()])
    unexplained, totals = screen.residual(screened).var(axis=0), screened.var(axis=0)
    for (name, values), left, total in zip(responses.items(), unexplained, totals):
        if total > 0 and left <= 1e-8 * total:
            refuse_reproduced(design, Projection(design.x, design.weights), np.arange(design.p), values, name)


def check_support(design: Design, projection: Projection, columns: Array, arm: int, target: Array) -> list[str]:
    """An arm's regression cannot speak for target rows that break a relation which holds throughout the arm."""
    if projection.rank > len(columns):
        return []
    broken, involved, relations = projection.off_support(np.arange(design.n))
    count = int((broken & (target > 0)).sum())
    if count == 0:
        return []
    found = (
        f"{counted(count, 'row')} in the target population {'has' if count == 1 else 'have'} values of "
        f"{listing(design.named(columns[involved]))} that never occur in {arm_name(design, arm)}"
    )
    # Each relation is one of many that might have failed, so it is judged by its own share of the rows.
    others = design.assignment.arm != arm
    chance = len(columns) * others.mean() ** (count / max(relations, 1) / rows_per_unit(others * 1.0, design.clusters))
    if chance < CHANCE and not (design.controls.codes[columns[involved]].all() and is_slight(target @ broken, target)):
        raise NoCounterparts(
            f"{found}, more than chance explains. Leave those rows out, or ask for an effect that does not need them.",
            region=f"the values of {listing(design.named(columns[involved]))} never occur in {arm_name(design, arm)}",
            rows=design.rows[broken],
        )
    return [f"{found}; that arm's model is extrapolated to them."]
