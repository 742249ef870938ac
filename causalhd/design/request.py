"""The columns that a call asks for, read from the caller's data and cut to the rows that can be used."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import text
from causalhd.design.absorb import without_singletons
from causalhd.design.rows import arms_after_drops, complete_rows, gaps_in, positive_weights
from causalhd.design.table import Table, as_column, as_labels
from causalhd.errors import CausalError, counted, listing
from causalhd.formula.factors import Column
from causalhd.formula.terms import Roles, parse, parse_terms, variables_of
from causalhd.limits import require_size

_SAVED_INDEX = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__|index|level_0|rownames|column_0|_duplicated_\d+")


@dataclass(frozen=True)
class Request:
    """The arguments of `fit` that shape the design."""

    formula: str
    cluster: str | None = None
    weights: str | None = None
    keep: str | None = None
    absorb: str | None = None
    treated: object = None
    missing: str | None = None
    propensity: float | str | None = None
    per_row: Mapping[str, Any] = field(default_factory=dict)  # option -> column name, or a value per row
    incomplete_controls: bool = False  # keep the rows that lack only a control
    causal: bool = True  # if not, the formula is "y ~ x1 + x2" and the treatment has no columns


@dataclass(frozen=True)
class Selection:
    """Every used column on the rows that remain, still in the caller's order."""

    roles: Roles
    columns: dict[str, Column]
    weights: Array
    clusters: Array | None
    propensity: Array | None
    fixed_effects: list[Array]
    per_row: dict[str, pd.Series]
    sources: dict[str, str]
    rows: Array
    index: pd.Index
    incomplete: bool
    notes: list[str]


def select(request: Request, table: Table, excluded: Array | None = None) -> Selection:
    """Read what the request names. `excluded` holds the positions of rows that trimming has removed."""
    sources = _sources(request)
    absorbed = [variables_of([term]) for term in parse_terms(request.absorb, table.names)] if request.absorb else []
    reserved = (*sources.values(), *(names[0] for names in absorbed if len(names) == 1))
    # A separator at the end of each line is read as an empty column with no name.
    reserved += tuple(name for name in filter(_SAVED_INDEX.fullmatch, table.names) if table.is_empty(name))
    if not isinstance(request.formula, str) or not isinstance(request.keep, str | None):
        raise CausalError("The formula and keep= are text, as in fit('y ~ d | x1 + x2', data, keep='x1').")
    roles = parse(request.formula, request.keep, table.names, reserved, request.causal)
    essential = variables_of([roles.outcome, *roles.treatments, *roles.instruments])
    require_size(len(table.raw(essential[0])), len(roles.controls))
    assert table.index is not None
    columns = {name: table.column(name) for name in essential + variables_of(roles.controls)}

    numbers = {role: table.column(sources[role]) for role in ("weights", "propensity") if role in sources}
    grouping = [name for names in absorbed for name in names] + ([request.cluster] if request.cluster else [])
    labels = {name: as_labels(table.raw(name), name) for name in grouping}
    per_row = {option: _per_row(table, option, value) for option, value in request.per_row.items()}
    needed = {name: columns[name] for name in essential} if request.incomplete_controls else columns
    gaps = gaps_in(needed | labels | {sources[role]: values for role, values in numbers.items()})
    gaps |= {sources.get(option, option): values.isna().to_numpy() for option, values in per_row.items()}

    wanted = np.ones(len(table.index), dtype=bool)
    if len(wanted) == 0:
        raise CausalError("The data have no rows.")
    notes = []
    if request.weights is not None:
        wanted = positive_weights(request.weights, numbers["weights"])
        notes += [f"Dropped {counted(int((~wanted).sum()), 'row')} with zero weight."] * (not wanted.all())
    used, dropped = complete_rows(gaps, wanted, request.missing)
    notes += dropped
    if roles.treatments and not used.all() and len((first := roles.treatments[0][0]).variables) == 1:
        arms = columns[first.variables[0]]
        arms = pd.Categorical(arms) if first.code.startswith(("C(_0", "factor(_0")) else arms
        notes += arms_after_drops(first.variables[0], arms, used, gaps.get(essential[0]))
    if excluded is not None:
        used[excluded] = False
    groups = [_crossed([labels[name] for name in names]) for names in absorbed]
    if groups:
        before, used = int(used.sum()), without_singletons(groups, used)
        if not used.any():
            raise CausalError(f"Every row is alone in a group of absorb={request.absorb!r}. Absorb less.")
        alone = before - int(used.sum())
        notes += [f"Dropped {counted(alone, 'row')} alone in an absorbed group."] * (alone > 0)

    rows = np.flatnonzero(used)
    if not used.all():
        columns = {name: values[rows] for name, values in columns.items()}
    for name, values in labels.items():
        text.refuse_two_spellings(name, values[rows])
    weights = numbers["weights"][rows] / numbers["weights"][rows].max() if request.weights else np.ones(len(rows))
    return Selection(
        roles=roles,
        columns=columns,
        weights=weights / weights.mean(),
        clusters=pd.factorize(labels[request.cluster].codes[rows])[0] if request.cluster else None,
        propensity=_known_propensity(request.propensity, numbers.get("propensity"), rows),
        fixed_effects=[pd.factorize(codes[rows])[0] for codes in groups],
        per_row={option: values.iloc[rows] for option, values in per_row.items()},
        sources=sources,
        rows=rows,
        index=table.index,
        incomplete=request.incomplete_controls and bool(gaps_in(columns)),
        notes=notes + _check_controls(roles, columns, table),
    )


def _sources(request: Request) -> dict[str, str]:
    for role, name in (("cluster", request.cluster), ("weights", request.weights)):
        if not isinstance(name, str | None) or (isinstance(name, str) and not name):
            given = "blank" if isinstance(name, str) else type(name).__name__
            two_way = role == "cluster" and isinstance(name, list | tuple)
            raise CausalError(
                f"{role}= takes the name of one column, not a {given}."
                + " Two-way clustering is not offered: choose the coarser of the two." * two_way
            )
    if not isinstance(request.propensity, str | Real | None):
        raise CausalError("propensity= takes a number or the name of a column. Put the values in the data.")
    named = {"cluster": request.cluster, "weights": request.weights, "propensity": request.propensity}
    return {role: name for role, name in (named | dict(request.per_row)).items() if isinstance(name, str)}


def _per_row(table: Table, option: str, value: Any) -> pd.Series:
    if isinstance(value, str):
        return table.raw(value)
    if isinstance(value, pd.Series) and not value.index.equals(table.index):
        raise CausalError(f"{option}= is a Series whose index is not the data's. Align it, or name a column.")
    return table.aligned(value, option)


def _crossed(factors: list[pd.Categorical]) -> Array:
    codes = np.zeros(len(factors[0]), dtype=np.int64)
    for factor in factors:
        codes = pd.factorize(codes * (len(factor.categories) + 1) + factor.codes + 1)[0]
    return codes


def _known_propensity(given: object, column: Column | None, rows: Array) -> Array | None:
    if given is None:
        return None
    values = column[rows] if column is not None else as_column(pd.Series([given]), "propensity")
    if isinstance(values, pd.Categorical) or not ((values > 0) & (values < 1)).all():
        raise CausalError(f"propensity={given!r} must be a number, or a column, strictly between 0 and 1.")
    return np.broadcast_to(values, len(rows)).copy()


def _check_controls(roles: Roles, columns: Mapping[str, Column], table: Table) -> list[str]:
    """Refuse controls that are not what they seem; note those that merely might not be."""
    for name in filter(_SAVED_INDEX.fullmatch, roles.swept):
        if pd.Index(columns[name]).is_unique:
            raise CausalError(
                f"'.' takes in the column {name!r}, which looks like a saved row index. Drop it from the "
                "data, or read the file with index_col=0."
            )
    bare = {factor.name for term in roles.controls for factor in term if not factor.code}
    notes = []
    for name in variables_of(roles.controls):
        if not isinstance(values := columns[name], pd.Categorical):
            continue
        if name in bare and not isinstance(table.raw(name).dtype, pd.CategoricalDtype):
            text.refuse_numbers_as_text(name, values)
            text.refuse_identifier(name, values)
        if pair := text.two_spellings(values):
            notes.append(f"{name} has both {pair[0]!r} and {pair[1]!r}, which count as different levels.")
        elif lone := text.lone_levels(values):
            notes.append(f"In {name}, only one row has {listing(map(repr, lone), 3)}. A misspelling counts as a level.")
        if (mark := text.missing_mark(values)) is not None:
            notes.append(f"In {name}, {mark!r} counts as a level and not as a missing value.")
    return notes
