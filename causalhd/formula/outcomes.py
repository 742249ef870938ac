"""A formula with several outcomes, as one formula for each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from causalhd.formula.edits import written
from causalhd.formula.spelling import DOT, TILDE, blanked, split
from causalhd.formula.terms import outcome_terms, term_name, term_text, variables_of


@dataclass(frozen=True)
class OneOutcome:
    """The text of a call that fits this outcome alone."""

    name: str
    text: str  # as a formula spells it
    formula: str
    keep: str | None


def each_outcome(formula: str, keep: str | None, columns: tuple[str, ...]) -> list[OneOutcome]:
    """In each, "." leaves out the columns of the other outcomes too."""
    terms, each = outcome_terms(formula, columns), []
    if len(terms) == 1:
        return [OneOutcome(term_name(terms[0]), term_text(terms[0]), formula, keep)]
    right = split(formula, TILDE)[1]
    for term in terms:
        others = [name for name in variables_of(terms) if name not in variables_of([term])]
        own = f"{term_text(term)} ~ {_dot_without(right, others)}"
        each.append(OneOutcome(term_name(term), term_text(term), own, keep and _dot_without(keep, others)))
    return each


def with_outcomes(formula: str, outcomes: Sequence[OneOutcome]) -> str:
    """The formula with these on its left."""
    return " ~ ".join([" + ".join(outcome.text for outcome in outcomes), *split(formula, TILDE)[1:]])


def with_stand_in(formula: str, keep: str | None, columns: tuple[str, ...], column: str) -> tuple[str, str | None]:
    """The formula and keep= with one column for the outcomes, whose own columns "." still leaves out."""
    own = [name for name in variables_of(outcome_terms(formula, columns)) if name != column]
    return f"{written(column)} ~ {_dot_without(split(formula, TILDE)[1], own)}", keep and _dot_without(keep, own)


def _dot_without(text: str, names: Sequence[str]) -> str:
    for dot in reversed(list(re.finditer(DOT, blanked(text))) if names else []):
        text = f"{text[: dot.start()]}({' - '.join(['.', *map(written, names)])}){text[dot.end() :]}"
    return text
