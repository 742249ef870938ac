"""Controls that are not what they seem: a saved row index, an id, or numbers read as text."""

import re
from collections.abc import Mapping

import pandas as pd

from causalhd.design import text
from causalhd.design.table import Table
from causalhd.errors import CausalError, listing
from causalhd.formula.columns import Column, origin_of
from causalhd.formula.edits import dropping, written
from causalhd.formula.terms import Roles, variables_of

# What pandas, polars, Arrow and R call the row labels that they write to a file.
SAVED_INDEX = re.compile(r"\s*|Unnamed: \d+|__index_level_\d+__|index|level_0|rownames|column_0|_duplicated_\d+")


def check_controls(roles: Roles, columns: Mapping[str, Column], table: Table) -> list[str]:
    """Refuse controls that are not what they seem; note those that merely might not be."""
    for name in filter(SAVED_INDEX.fullmatch, roles.swept & columns.keys()):
        if pd.Index(columns[name]).is_unique:
            raise CausalError(
                f"'.' takes in the column {name!r}, which looks like a saved row index. Drop it from the "
                "data, or read the file with index_col=0.",
                edits=[dropping([written(name)])],
            )
    bare = {factor.name for term in roles.controls for factor in term if not factor.code}
    notes = []
    for name in filter(columns.__contains__, variables_of(roles.controls)):
        if not isinstance(values := columns[name], pd.Categorical):
            if name in bare and (origin := origin_of(values)):
                notes.append(f"{name} is measured from {origin}, to keep its last digits. For codes write C({name}).")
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
