"""The variables of a fitted formula, by name."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from causalhd.design import Design
from causalhd.errors import CausalError, listing, nearest
from causalhd.formula.columns import Column
from causalhd.formula.terms import term_name, variables_of
from causalhd.learners.focus import focus_of

MOST_VALUES = 12  # as many as months; a number with more values makes groups by its quartiles


def variable(design: Design, name: str) -> Column:
    """A control variable of the formula, or a column of a matrix, in its own units."""
    if name not in (known := control_names(design)):
        if f"{name}[0]" in design.controls.encoder.names:
            example = next((own for own in known if own.startswith(f"{name}[")), f"{name}[0]")
            raise CausalError(f"{name!r} is a matrix. Name one of its columns, as in {example!r}, or pass values.")
        hint = nearest(name, known) or f" Those are {listing(known) or 'none'}."
        raise CausalError(f"{name!r} is not a control of the formula.{hint} For another column, pass data[{name!r}].")
    if name in design.variables:
        return design.variables[name]
    j = design.names.index(name)
    values = design.in_own_units(j)
    return values if design.missing is None else np.where(design.missing[:, j], np.nan, values)


def control_names(design: Design) -> dict[str, None]:
    """The variables whose values the design holds, in the formula's order, with a matrix's columns in its place."""

    def names() -> Iterator[str]:
        held, encoder = set(design.names), design.controls.encoder
        columns_of = defaultdict(list)
        for name, k in zip(encoder.names, encoder.term_of):
            columns_of[term_name(encoder.terms[k])].append(name)
        for name in variables_of(encoder.terms):
            is_column = name in design.variables and design.variables[name].ndim == 1
            yield from [name] if is_column else filter(held.__contains__, columns_of[name])

    return design.shared("control names", lambda: dict.fromkeys(names()))


def main_controls(design: Design) -> list[str]:
    """Of thousands of codes, only the commonest and those that predict the outcome or the treatment."""
    idle = np.delete(np.arange(design.p), focus_of(design))
    left_out = {design.names[j] for j in idle}
    return [name for name in control_names(design) if name not in left_out]
