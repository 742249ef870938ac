"""Treatments that the controls determine. No row has a counterpart, and only a design can identify an effect."""

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, listing
from causalhd.formula.terms import term_name
from causalhd.matrices import passes

_NEGATIVE = 0.05  # of the treated rows' total weight; less can hardly turn an average round


def crossed_controls(design: Design) -> list[str]:
    """The 0/1 controls or factors whose product is a binary treatment, as in a difference in differences."""
    if design.treatment.kind != "binary" or design.instrument:
        return []
    columns = np.flatnonzero(design.controls.levels & ~design.controls.codes)
    for member in (design.d == 1, design.d == 0):
        first = design.x[member.argmax(), columns]
        fixed = columns[np.abs(passes.dots(design.x, columns, member / member.sum(), first)) < 1e-9]
        by_term: dict[str, Array] = {}
        for j, term in zip(fixed, design.controls.at(fixed).terms):
            by_term[term] = by_term.get(term, True) & (design.x[:, j] == design.x[member.argmax(), j])
        if len(by_term) > 1 and np.array_equal(np.all(list(by_term.values()), axis=0), member):
            alone = any(np.array_equal(rows, member) for rows in by_term.values())
            return [] if alone else sorted(by_term)
    return []


def difference_in_differences_note(design: Design, crossed: list[str]) -> str:
    return (
        f"{design.treatment.name} is a product of {listing(crossed)}, so no treated row has an untreated counterpart "
        f"and this is a difference in differences. It assumes parallel trends: without treatment, their effects on "
        f"{design.outcome} would add up, with no interaction."
    )


def refuse_step(design: Design, columns: Array) -> None:
    """Refuse a binary treatment that is a step in one of these controls."""
    treated, controls = design.assignment.arm == 1, design.controls
    for j in columns[~controls.two_valued[columns] & ~controls.codes[columns]]:
        inner, outer = design.x[treated, j], design.x[~treated, j]
        if inner.min() <= outer.max() and outer.min() <= inner.max():
            continue
        name, above = design.names[j], inner.min() > outer.max()
        lower, upper = (outer, inner) if above else (inner, outer)
        cutoff = _roundest(controls.in_own_units(j, lower.max()), controls.in_own_units(j, upper.min()))
        left = [term_name(term) for term in controls.encoder.terms if all(name not in f.variables for f in term)]
        formula = f"{_quoted(design.outcome)} ~ {_quoted(design.treatment.name)}"
        cutoff_design = {"method": "rd", "running": name, "cutoff": cutoff, "estimand": None, "trim": None}
        raise CausalError(
            f"{design.assignment.name!r} is a step in {name} at {cutoff:g}, so the arms do not overlap at all. That "
            "is a regression discontinuity, which the method 'rd' estimates.",
            {**cutoff_design, "formula": f"{formula} | {' + '.join(map(_quoted, left))}" if left else formula},
            {**cutoff_design, "formula": formula},
        )


def _quoted(name: str) -> str:
    return name if name.isidentifier() or "(" in name or ":" in name else f"`{name}`"


def _roundest(below: float, at: float) -> float:
    """The number with the fewest digits that is above `below` and at most `at`."""
    at = float(at)
    candidates = (float(np.floor(at * 10.0**digits) / 10.0**digits) for digits in range(-15, 16))
    return next((value + 0.0 for value in candidates if below < value <= at), at)


def refuse_negative_weights(design: Design) -> None:
    """With staggered adoption, fixed effects compare late adopters with rows that are already treated."""
    treated, factors = design.absorbed.treated, design.absorbed.names
    if treated is None or len(factors) < 2 or design.instrument:
        return
    weights = design.weights * design.d * treated
    negative = -weights[weights < 0].sum() / weights.sum()
    if negative > _NEGATIVE:
        panels = [(unit, time) for unit in factors for time in factors if unit != time]
        raise CausalError(
            f"With fixed effects for {listing(factors)}, {np.count_nonzero(weights < 0):,} of the {treated.sum():,} "
            f"treated rows get negative weights, which sum to -{negative:.2f}. If effects differ between rows, the "
            "coefficient is no average of them and can have the wrong sign. The method 'did' compares treated rows "
            "with untreated ones only; 'double_selection' gives the coefficient of a constant effect.",
            *({"method": "did", "unit": u, "time": t, "absorb": None, "estimand": None} for u, t in panels),
            {"method": "double_selection"},
        )
