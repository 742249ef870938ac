"""Coding of the outcome, treatment and instrument parts."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.design import Treatment
from causalhd.design.text import missing_mark, refuse_identifier, refuse_numbers_as_text, refuse_two_spellings
from causalhd.errors import CausalError, closest, listing
from causalhd.formula.columns import Column, code_name, is_long, level_name
from causalhd.formula.edits import replacing
from causalhd.formula.factors import Factor
from causalhd.formula.matrix import Encoder
from causalhd.formula.terms import Term, term_name
from causalhd.limits import require_size

_YES_AND_NO = ({"yes": 1.0, "no": 0.0}, {"y": 1.0, "n": 0.0}, {"true": 1.0, "false": 0.0}, {"1": 1.0, "0": 0.0})


def is_constant(values: Array) -> Array:
    """Whether each column is constant up to its own rounding error."""
    return np.ptp(values, axis=0) <= 1e-14 * np.abs(values).max(axis=0)


def _numbers(term: Term, columns: Mapping[str, Column], rows: int) -> tuple[Array, list[str]]:
    if len(term) == 1 and not term[0].code and not is_long(columns[term[0].name]):
        # Dozens of instruments would each pay for an encoder.
        matrix, names = np.array(columns[term[0].name])[:, None], [term[0].name]
    else:
        encoder = Encoder([term])
        matrix = encoder.matrix(columns, rows)
        names = encoder.names
    if not np.abs(matrix).max() < 1e100:
        wild = int((~(np.abs(matrix) < 1e100)).any(axis=1).sum())
        raise CausalError(f"{term_name(term)!r} is infinite or above 1e100 in {wild:,} rows. Correct them.")
    return matrix, names


def _yes_or_no(factor: Factor, answers: pd.Categorical, notes: list[str]) -> Array:
    """An outcome in words as 1 and 0, if the words say which is which."""
    words = [level_name(level).strip().casefold() for level in answers.categories]
    if meanings := next((pair for pair in _YES_AND_NO if set(words) <= set(pair)), None):
        values = np.array([meanings[word] for word in words])
        notes.append(f"The outcome is 1 where {factor.name} is {answers.categories[values.argmax()]}, and otherwise 0.")
        return values[answers.codes]
    if not factor.code and len(words) > 2:
        refuse_numbers_as_text(factor.name, answers)
    condition = f"I({factor.text} == {answers.categories.tolist()[-1]!r})"
    raise CausalError(
        f"The outcome {factor.name!r} holds text or categories ({listing(answers.categories, 3)}). Use numbers, "
        f"or a condition such as {condition}.",
        edits=[replacing(factor.text, condition)],
    )


def code_outcome(term: Term, columns: Mapping[str, Column], rows: int, notes: list[str]) -> Array:
    name, values = term_name(term), [Encoder([term]).evaluate(factor, columns) for factor in term]
    if len(term) == 1 and isinstance(values[0], pd.Categorical):
        matrix = _yes_or_no(term[0], values[0], notes)[:, None]
    else:
        matrix, _ = _numbers(term, columns, rows)
    if matrix.shape[1] != 1:
        raise CausalError(f"The outcome {name} has {matrix.shape[1]} columns. Fit one outcome at a time.")
    if is_constant(matrix):
        raise CausalError(f"The outcome {name!r} is {matrix[0, 0]:g} in all {rows:,} rows used. It must vary.")
    return matrix[:, 0]


def code_treatment(
    role: str, terms: Sequence[Term], columns: Mapping[str, Column], rows: int, treated: object = None
) -> Treatment:
    """Two values are two arms, text and `C()` are several arms, and other numbers are continuous."""
    parts = [_code_term(role, term, columns, rows, treated if len(terms) == 1 else None) for term in terms]
    if treated is not None and (len(parts) > 1 or not parts[0].levels):
        raise CausalError(
            f"treated= names an arm, and {parts[0].name!r} has no arms. Leave treated= out.", {"treated": None}
        )
    if len(parts) == 1:
        return parts[0]
    labels = tuple(label for part in parts for label in part.labels)
    name = " + ".join(map(term_name, terms))
    return Treatment(name, "several", np.hstack([np.empty((rows, 0)), *(part.columns for part in parts)]), labels)


def _code_term(role: str, term: Term, columns: Mapping[str, Column], rows: int, treated: object) -> Treatment:
    name = term_name(term)
    value = Encoder([term]).evaluate(term[0], columns) if len(term) == 1 else None
    if isinstance(value, pd.Categorical):
        if not term[0].code:
            if (mark := missing_mark(value)) is not None:
                raise CausalError(
                    f"The {role} {name!r} has the level {mark!r}, which looks like a missing value. Read it "
                    f"as one with na_values=, or write C({name}) if it is an arm.",
                    edits=[replacing(term[0].text, f"C({term[0].text})")],
                )
            if len(value.categories) > 2 and value.categories.dtype.kind not in "iuf":
                refuse_numbers_as_text(name, value)
            refuse_identifier(name, value)
        refuse_two_spellings(name, value)
        stem = term[0].variables[0] if term[0].lists_levels else name
        return _arms(role, stem, list(value.categories), value.codes, treated)
    matrix, names = _numbers(term, columns, rows)
    if matrix.shape[1] > 1:
        return Treatment(name, "several", matrix, tuple(names))
    # Long integer codes are named by their own digits.
    exact = columns[name] if len(term) == 1 and not term[0].code else matrix[:, 0]
    low, high = exact[matrix.argmin()], exact[matrix.argmax()]
    if is_constant(matrix):
        return _arms(role, name, [low], np.zeros(rows), treated)
    if ((matrix == matrix.min()) | (matrix == matrix.max())).all():
        return _arms(role, name, [low, high], matrix[:, 0] == matrix.max(), treated)
    return Treatment(name, "continuous", matrix, (name,))


def _arms(role: str, name: str, levels: list[object], codes: Array, treated: object) -> Treatment:
    names = [code_name(level) for level in levels]
    if len(levels) < 2:
        raise CausalError(
            f"The {role} {name!r} is {names[0]} in all {len(codes):,} rows used, so there is nothing to compare."
        )
    chosen = names.index("1") if sorted(names) == ["0", "1"] else None
    if treated is not None:
        matches = [
            names[k] == str(treated) or (np.isscalar(treated) and level == treated) for k, level in enumerate(levels)
        ]
        if not any(matches):
            raise CausalError(
                f"treated={treated!r} is not a level of {name!r}, which has {listing(names)}.",
                *({"treated": level} for level in closest(treated, names)),
            )
        chosen = matches.index(True)
    if len(levels) == 2 and chosen == 0:
        names, codes, chosen = names[::-1], 1 - codes, 1
    require_size(len(codes), len(levels))
    indicators = (codes[:, None] == np.arange(1, len(levels))).astype(float)
    labels = (name,) if names == ["0", "1"] else tuple(f"{name}[{level} - {names[0]}]" for level in names[1:])
    return Treatment(name, "binary" if len(levels) == 2 else "categorical", indicators, labels, tuple(names), chosen)
