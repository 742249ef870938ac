"""The terms that the search found, in words and in the user's names and units."""

import numpy as np

from causalhd.estimators.auto.models import Models, Terms
from causalhd.formula.columns import level_name
from causalhd.learners.search.terms import HINGE, STEP, Factor, Term
from causalhd.solvers.losses import expit

_NAMED = 4  # terms of each variable in the summary


def _number(value: float, spread: float) -> str:
    """To a hundredth of the variable's spread or finer, so that a year or a large sum keeps its digits."""
    return np.format_float_positional(round(value, 2 - int(np.floor(np.log10(spread)))) + 0.0, trim="-")


def _index(models: Models, position: int, knot: float) -> tuple[str, str]:
    """What a fitted sum of controls predicts, and a standardised value of it in those units."""
    design, sample = models.design, models.columns.sample
    which, values = list(models.indices.items())[position]
    spread, part = sample.spread(values), design.assignment
    if which == 0:
        return f"predicted {design.outcome}", _number(sample.shares @ design.y + spread * knot, spread)
    value = sample.shares @ values + spread * knot
    if part.levels:
        # A search fits the indicators of arms, whether or not it lets the effect vary by them.
        arm = part.levels[part.arm[models.assignments[which - 1].y.argmax()]]
        return f"the predicted chance of {part.name} = {arm}", f"{100 * expit(np.array([value]))[0]:.3g}%"
    if len(part.labels) > 1 and design.instrument:
        return "the instruments' predicted first stage", _number(value, spread)
    return f"predicted {part.labels[which - 1]}", _number(value, spread)


def _two_valued(models: Models, j: int, above: bool) -> str:
    design = models.design
    controls, name = design.controls, design.names[j]
    term = controls.encoder.terms[controls.encoder.term_of[controls.positions[j]]]
    if len(term) == 1 and term[0] in controls.encoder.levels:
        variable = term[0].variables[0] if term[0].lists_levels else term[0].name
        return f"{variable} is {'' if above else 'not '}{name[len(term[0].name) + 1 : -1]}"
    values = design.in_own_units(j)
    return f"{name} is {level_name(float(values.max() if above else values.min()))}"


def _factor(models: Models, factor: Factor) -> str:
    columns, design, j = models.columns, models.design, factor.column
    if j >= columns.first_arm:
        levels, arm = design.assignment.levels, models.indicated[j - columns.first_arm]
        if len(levels) == 2:
            return f"{design.assignment.name} is {levels[1 - arm if factor.down else arm]}"
        return f"{design.assignment.name} is {'not ' if factor.down else ''}{levels[arm]}"
    knot, above = columns.signs[j] * factor.knot, (columns.signs[j] > 0) != factor.down
    if j >= design.p:
        name, threshold = _index(models, j - design.p, knot)
    elif factor.kind == STEP and design.controls.two_valued[j]:
        return _two_valued(models, j, above)
    else:
        centre = design.controls.centre[j]
        scale = design.in_own_units(j).std() if design.absorbed.rank else design.controls.scale[j]
        name, threshold = design.names[j], _number(centre + scale * knot, scale)
    if factor.kind in (STEP, HINGE):
        comparison = f"{name} is {'above' if above else 'below'} {threshold}"
        return comparison if factor.kind == STEP else f"how far {comparison}"
    return name


def _term(models: Models, term: Term) -> str:
    """Such as "age times how far inc is above 30 where married is 1"."""
    amounts = [_factor(models, factor) for factor in term if factor.kind != STEP]
    conditions = " and ".join(_factor(models, factor) for factor in term if factor.kind == STEP)
    # Brackets keep "above 30 times inc" from reading as a threshold.
    closed = [f"({amount})" if amount.startswith("how far") else amount for amount in amounts[:-1]]
    is_square = len(amounts) == 2 and amounts[0] == amounts[1]
    amount = f"{closed[0]} squared" if is_square else " times ".join(closed + amounts[-1:])
    if not conditions:
        return amount
    return f"{amount} where {conditions}" if amount else f"whether {conditions}"


def names(models: Models, terms: list[Term]) -> list[str]:
    return [_term(models, term) for term in terms]


def describe(terms: Terms) -> tuple[list[str], dict[str, list[str]]]:
    """Notes for the summary, and every term by the variable that it predicts."""
    models, design = terms.models, terms.models.design
    modelled = [design.outcome] if len(terms.responses) == 1 else [design.outcome, design.treatment.name]
    several = design.instrument is not None and design.instrument.kind == "several"
    modelled += ["the instruments" if several else design.assignment.name] * len(terms.assignments)
    found: dict[str, list[str]] = {}
    for name, own in zip(modelled, terms.responses + terms.assignments):
        found[name] = list(dict.fromkeys([*found.get(name, []), *names(models, own)]))
    notes = []
    for name, words in found.items():
        rest = f"; and {len(words) - _NAMED:,} more in details['terms']" if len(words) > _NAMED else ""
        if words:
            notes.append(f"Steps, bends and interactions found for {name}: {'; '.join(words[:_NAMED])}{rest}.")
    if any(factor.column in range(design.p, models.columns.first_arm) for term in terms.shared for factor in term):
        notes.append("In these terms, a predicted value is that of a linear model in the controls.")
    return notes, found
