"""Which controls have gaps, and the formula that marks them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causalhd.design.request import Request, Selection, select
from causalhd.design.table import Table
from causalhd.errors import CausalError, listing
from causalhd.formula.columns import Column, rounded_or_levels
from causalhd.formula.edits import replacing, written
from causalhd.formula.factors import Factor
from causalhd.formula.spelling import split
from causalhd.formula.terms import Term, term_text, without_columns


def incomplete_controls(request: Request, table: Table) -> tuple[Selection, dict[str, Column]]:
    """The rows that have all but some controls, and the columns with gaps there that the formula does not fill."""
    data = select(replace(request, incomplete_controls=True), table)
    required = {name for term in data.roles.controls for factor in term for name in factor.required}
    gappy = [name for name in data.missing_counts if name in required]
    if matrices := [name for name in gappy if name in data.matrices]:
        raise CausalError(
            f"{matrices[0]!r} has missing cells, and a matrix or sparse column is not filled in. Fill it first, or "
            "give the columns with gaps as dense ones.",
            {"missing": "drop"},
        )
    columns = {name: data.columns[name] for name in gappy}
    incomplete = {name: values for name, values in columns.items() if pd.isna(values).any()}
    if empty := [name for name, values in incomplete.items() if pd.isna(values).all()]:
        raise CausalError(
            f"{listing(empty)} is missing in every row. Leave it out.",
            edits=[without_columns(empty, data.roles.controls)],
        )
    return data, incomplete


def is_factor(name: str, values: Column, terms: tuple[Term, ...]) -> bool:
    """It holds levels, or numbers that the formula reads as levels."""
    as_levels = any(factor.lists_levels and factor.variables == (name,) for term in terms for factor in term)
    return as_levels or isinstance(rounded_or_levels(values), pd.Categorical)


def with_indicators(request: Request, table: Table, notes: list[str]) -> Request:
    """A factor gains a level for its gaps. A number has its median there, and a column that marks them.

    It is the formula that changes, so new rows are treated alike and the data keep their gaps for Table 1.
    """
    data, incomplete = incomplete_controls(request, table)
    if not incomplete:
        return request
    factors = {name for name, values in incomplete.items() if is_factor(name, values, data.roles.controls)}
    fillers = {name: _filler(values, name in factors) for name, values in incomplete.items()}

    def filled(factor: Factor) -> str:
        text = factor.text if factor.code else f"{'C' if factor.name in factors else 'I'}({factor.text})"
        gaps = [name for name in factor.required if name in fillers]
        for name in gaps:
            filling = replacing(written(name), f"{written(name)}.fillna({fillers[name]!r})")
            text = str(filling({"formula": text})["formula"])
        return text if gaps else factor.text

    def rewritten(text: str, terms: tuple[Term, ...]) -> str:
        changed = {term_text(term): ":".join(map(filled, term)) for term in terms}
        return f"({text})" + "".join(f" - {old} + {new}" for old, new in changed.items() if old != new)

    texts = request.texts(table.names)
    head, *rest = split(texts["formula"], r"\|")
    marks = [f"is_na({written(name)})" for name in incomplete if name not in factors]
    controls = " + ".join([rewritten(rest[0] if rest else "1", data.roles.controls), *marks])
    counts = listing(f"{name} ({pd.isna(values).sum():,})" for name, values in incomplete.items())
    notes.append(
        f"Missing values of {counts} are filled in and marked. That is valid in an experiment. Otherwise a confounder "
        "is not adjusted for in the rows that lack it, unless it played no part in their treatment."
    )
    keep = rewritten(texts["keep"], data.roles.kept) if "keep" in texts else None
    return replace(request, formula=" | ".join([head, controls, *rest[1:]]), keep=keep)


def _filler(values: Column, as_level: bool) -> object:
    seen = np.asarray(values[~pd.isna(values)])
    if not as_level:
        return float(np.quantile(seen.astype(float), 0.5, method="lower"))
    if any(isinstance(level, str) for level in pd.unique(seen)):
        return "(missing)"
    return int(min(seen.min(), 0)) - 1  # a number that is no level yet
