"""The columns that a call asks for, read from the caller's data and cut to the rows that can be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import matrix_terms, text
from causalhd.design.absorb import Slope, without_singletons
from causalhd.design.absorbed_terms import AbsorbedTerms, Effects
from causalhd.design.cohort_column import cohort_notes, treated_by_cohort
from causalhd.design.control_checks import SAVED_INDEX, check_controls
from causalhd.design.known_propensity import named_chances
from causalhd.design.rows import arms_after_drops, complete_rows, gaps_in, gaps_left, positive_weights
from causalhd.design.sampling import Sampling, Scheme
from causalhd.design.table import Table, as_column, with_gaps_marked
from causalhd.errors import CausalError, Edit, closest, counted
from causalhd.formula.columns import Column, Control
from causalhd.formula.edits import written
from causalhd.formula.spelling import split
from causalhd.formula.terms import MISTYPED, Roles, parse, require_columns, term_text, variables_of, without_columns
from causalhd.limits import require_size


@dataclass(frozen=True)
class Request:
    """The arguments of `fit` that shape the design."""

    formula: str
    cluster: str | Sequence[str] | None = None
    strata: str | None = None
    weights: str | None = None
    keep: str | Sequence[str] | None = None
    absorb: str | Sequence[str] | None = None
    treated: object = None
    missing: str | None = None
    propensity: float | str | Mapping[Any, float | str] | None = None
    per_row: Mapping[str, Any] = field(default_factory=dict)  # option -> column name, or a value per row
    incomplete_controls: bool = False  # keep the rows that lack only a control
    causal: bool = True  # if not, the formula is "y ~ x1 + x2" and the treatment has no columns
    by_outcome: bool = False  # sort the rows by outcome, as a quantile forest needs them

    def texts(self, columns: Sequence[str]) -> dict[str, str]:
        """The formula, and keep= and absorb= if given. A list of columns or terms is their sum."""
        texts = {}
        for role, given in (("formula", self.formula), ("keep", self.keep), ("absorb", self.absorb)):
            if isinstance(given, str):
                texts[role] = given
            elif (
                role != "formula"
                and isinstance(given, list | tuple | pd.Index)
                and all(isinstance(part, str) for part in given)
            ):
                texts[role] = " + ".join(written(part) if part in columns else part for part in given)
            elif role == "formula" or given is not None:
                raise CausalError(
                    "The formula, keep= and absorb= are text, as in fit('y ~ d | x1 + x2', data, keep='x1')."
                )
        return texts


@dataclass(frozen=True)
class Selection:
    """Every used column on the rows that remain, still in the caller's order."""

    roles: Roles
    columns: dict[str, Column]
    matrices: dict[str, Control]  # the controls that are matrices or sparse columns
    sampling: Sampling
    chances: dict[str, Column]  # of assignment, if they are known
    fixed_effects: list[Array]
    slopes: list[Slope]
    per_row: dict[str, pd.Series]
    sources: dict[str, str]
    rows: Array
    index: pd.Index
    incomplete: bool
    missing_counts: dict[str, int]
    notes: list[str]


def select(request: Request, table: Table, excluded: Array | None = None) -> Selection:
    """Read what the request names. `excluded` holds the positions of rows that trimming has removed."""
    sources, texts = named_columns(request, table), request.texts(table.names)
    absorbed, scheme = AbsorbedTerms(texts.get("absorb"), table), Scheme(table, request.cluster, request.strata)
    reserved = (*sources.values(), *absorbed.whole, *scheme.labels)
    # A separator at the end of each line is read as an empty column with no name.
    reserved += tuple(name for name in filter(SAVED_INDEX.fullmatch, table.names) if table.is_empty(name))
    roles = parse(request.formula, texts.get("keep"), table.names, reserved, request.causal)
    essential = variables_of([roles.outcome, *roles.treatments, *roles.instruments])
    compact = set(table.matrix_names(roles.controls)).difference(essential)
    # A term with a sparse factor has no more entries than that.
    require_size(len(table.raw(essential[0])), sum(compact.isdisjoint(f.name for f in term) for term in roles.controls))
    assert table.index is not None
    by_cohort = treated_by_cohort(roles.treatments, request.per_row, table)
    names = essential + variables_of(roles.controls)
    columns = {k: by_cohort[k] if k in by_cohort else table.column(k) for k in names if k not in compact}
    matrices = {name: table.matrix(name) for name in names if name in compact}

    chances = named_chances(request.propensity)
    numbers = {k: as_column(table.raw(sources[k]), sources[k]) for k in ("weights", *chances) if k in sources}
    labels = absorbed.labels | scheme.labels
    per_row = {option: with_gaps_marked(_per_row(table, option, value)) for option, value in request.per_row.items()}
    controls = [factor for term in roles.controls for factor in term]
    needed = [roles.outcome, *roles.treatments, *roles.instruments, tuple(absorbed.computed)]
    factors = [factor for term in needed for factor in term] + ([] if request.incomplete_controls else controls)
    read = absorbed.columns | columns
    required = dict.fromkeys(name for factor in factors for name in factor.required)
    in_matrices = matrix_terms.gaps_of(matrices, len(table.index))
    gaps = gaps_in({name: read[name] for name in required if name in read})
    gaps |= {name: gap for name, gap in in_matrices.items() if name in required}
    gaps |= gaps_in(labels | {sources[role]: values for role, values in numbers.items()})
    gaps |= {sources.get(option, option): values.isna().to_numpy() for option, values in per_row.items()}

    wanted = np.ones(len(table.index), dtype=bool)
    if len(wanted) == 0:
        raise CausalError("The data have no rows.")
    notes = cohort_notes(by_cohort)
    if request.weights is not None:
        wanted = positive_weights(request.weights, numbers["weights"])
        if not wanted.all():
            notes.append(f"Dropped {counted(int((~wanted).sum()), 'row')} with zero weight.")
    if filling := [factor for factor in factors if factor.has_own_gaps]:
        gaps |= gaps_left(filling, read, wanted & ~np.any([*gaps.values()], axis=0))
    try:
        used, dropped = complete_rows(gaps, wanted, request.missing, roles.controls)
    except CausalError as error:
        if gaps.keys() & absorbed.labels.keys():
            error.remedies += tuple(absorbing_less(texts["absorb"]))
        raise
    notes += dropped
    if not used.all():
        notes += _arms_after_drops(roles, columns, gaps, used)
    if excluded is not None:
        used[excluded] = False
    effects = absorbed.read(used)
    if absorbed.terms:
        used = _identifying_rows(request, texts["absorb"], effects, used, notes)

    rows = np.flatnonzero(used)
    tolerated = gaps_in({name: columns[name] for name in columns if name not in required}) | in_matrices
    missing_counts = {name: int(gap.sum()) for name, gap in (gaps | tolerated).items() if name in names}
    if not used.all():
        matrices = matrix_terms.on_rows(matrices, used)
        columns = {name: values[rows] for name, values in columns.items()}
    for name, values in labels.items():
        text.refuse_two_spellings(name, values[rows])
        if values.categories.dtype.kind == "O" and (mark := text.missing_mark(values[rows])) is not None:
            notes.append(f"In {name}, {mark!r} counts as a group and not as a missing value.")
    factor_codes = [pd.factorize(codes[rows])[0] for codes in effects.factors]
    weights = numbers["weights"][rows] / numbers["weights"][rows].max() if request.weights else np.ones(len(rows))
    sampling, sampled_by = scheme.on(rows, weights / weights.mean(), notes)
    return Selection(
        roles=roles,
        missing_counts=missing_counts,
        columns=columns,
        matrices=matrices,
        sampling=sampling,
        chances={k: numbers[k][rows] if k in numbers else np.full(len(rows), float(v)) for k, v in chances.items()},
        fixed_effects=factor_codes or ([np.zeros(len(rows), dtype=np.intp)] if effects.slopes else []),
        slopes=[Slope(pd.factorize(codes[rows])[0], values[rows]) for codes, values in effects.slopes],
        per_row={option: values.iloc[rows] for option, values in per_row.items()},
        sources=sources | sampled_by,
        rows=rows,
        index=table.index,
        incomplete=request.incomplete_controls
        and (bool(gaps_in(columns) or in_matrices) or any(factor.has_own_gaps for factor in controls)),
        notes=notes + effects.notes + check_controls(roles, columns, table) + _note_missing_bar(request, roles),
    )


def _identifying_rows(request: Request, absorb: str, effects: Effects, used: Array, notes: list[str]) -> Array:
    """The used rows, less those that the fixed effects fit exactly."""
    left = without_singletons(effects.factors, used, effects.slopes)
    if not left.any():
        raise CausalError(
            f"Every row is alone in a group of absorb={request.absorb!r}. Absorb less.", *absorbing_less(absorb)
        )
    if alone := int(used.sum() - left.sum()):
        why = "that their absorbed group fits exactly" if effects.slopes else "alone in an absorbed group"
        notes.append(f"Dropped {counted(alone, 'row')} {why}.")
    return left


def absorbing_less(absorb: str) -> list[dict[str, object]]:
    """Remedies that each leave out one absorbed term."""
    terms = split(absorb, r"\+")
    return [{"absorb": " + ".join(terms[:k] + terms[k + 1 :]) or None} for k in range(len(terms))]


def _arms_after_drops(roles: Roles, columns: Mapping[str, Column], gaps: Mapping[str, Array], used: Array) -> list[str]:
    def lacking(rows: Array) -> Edit:
        return without_columns([name for name, gap in gaps.items() if gap[rows].all()], roles.controls)

    if not roles.treatments or len(roles.treatments[0][0].required) != 1:
        return []
    first = roles.treatments[0][0]
    name = first.required[0]
    arms = pd.Categorical(columns[name]) if first.lists_levels else columns[name]
    return arms_after_drops(name, arms, used, gaps.get(roles.outcome[0].variables[0]), lacking)


def _note_missing_bar(request: Request, roles: Roles) -> list[str]:
    """'y ~ d + x' is how a regression is written."""
    if len(roles.treatments) < 2 or len(split(request.formula, r"\|")) > 1:
        return []
    first, *others = map(term_text, roles.treatments)
    meant = f"{term_text(roles.outcome)} ~ {first} | {' + '.join(others) if len(others) <= 6 else '...'}"
    return [
        "The formula has no bar, so every term is a treatment, each adjusted linearly for the others. "
        f"If only {first} is the treatment, write '{meant}'."
    ]


def named_columns(request: Request, table: Table) -> dict[str, str]:
    if not isinstance(request.weights, str | None) or request.weights == "":
        given, name = type(request.weights).__name__, getattr(request.weights, "name", None)
        raise CausalError(
            f"weights= takes the name of one column, not a {'blank' if given == 'str' else given}.",
            *([{"weights": name}] if isinstance(name, str) else []),
        )
    named = {"weights": request.weights, **named_chances(request.propensity)}
    sources = {role: name for role, name in (named | dict(request.per_row)).items() if isinstance(name, str)}
    for role, name in sources.items():
        try:
            require_columns([name], table.names)
        except CausalError as error:  # R writes "~w"
            meant = closest(name.strip("~ "), table.names, MISTYPED)
            # Without the columns of a panel or a cutoff, the call would be another study.
            optional = role in request.per_row and role not in ("unit", "time", "group", "running")
            without = [{role: None}] if optional else []
            raise CausalError(str(error), *({role: column} for column in meant), *without) from None
    return sources


def _per_row(table: Table, option: str, value: Any) -> pd.Series:
    if isinstance(value, pd.Series) and not value.index.equals(table.index):
        raise CausalError(f"{option}= is a Series whose index is not the data's. Align it, or name a column.")
    return table.per_row(option, value)
