"""The variables of a fitted formula, by name."""

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, listing, nearest
from causalhd.formula.factors import Column
from causalhd.formula.terms import variables_of


def seen_outcome(design: Design) -> Array:
    """The outcome in its own values, with NaN where it is censored or missing and `design.y` is its transform."""
    given = design.variables.get(design.outcome)
    return given if isinstance(given, np.ndarray) and np.isnan(given).any() else design.y + design.absorbed.outcome


def variable(design: Design, name: str) -> Column:
    """A control variable of the formula, in its own units."""
    known = variables_of(design.controls.encoder.terms)
    if name not in known:
        hint = nearest(name, known) or f" Those are {listing(known) or 'none'}."
        raise CausalError(f"{name!r} is not a control of the formula.{hint} For another column, pass data[{name!r}].")
    if name in design.variables:
        return design.variables[name]
    j = design.names.index(name)
    values = design.in_own_units(j)
    return values if design.missing is None else np.where(design.missing[:, j], np.nan, values)
