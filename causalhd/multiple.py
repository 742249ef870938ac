"""A call on all its data: one table, or imputations of it whose fits are pooled."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from causalhd.analysis import Analysis, read_outcome, standing_in
from causalhd.arrays import Array
from causalhd.call import Call
from causalhd.design.follow_up import FollowUp
from causalhd.design.table import Table
from causalhd.errors import CausalError, listing
from causalhd.formula.terms import Term, outcome_terms, variables_of
from causalhd.imputation.completed import imputations
from causalhd.imputation.gaps import incomplete_controls
from causalhd.parallel import parallel_map
from causalhd.results import Results
from causalhd.results.outcomes import SeveralOutcomes
from causalhd.results.pooled import PooledResults, imputed_columns
from causalhd.several import fit_outcomes, for_outcome, outcomes_of

AnyResults: TypeAlias = Results | SeveralOutcomes | PooledResults

_SECONDS_PER_ROW = 2e-5  # of a usual fit


def tables_of(data: Any) -> list[Table]:
    """A list of frames holds a user's own imputations."""
    if not isinstance(data, list | tuple):
        return [Table(data)]
    if len(data) < 2 or any(isinstance(own, list | tuple) or np.isscalar(own) for own in data):
        raise CausalError("A list as data holds imputations of one table: two or more frames with the same rows.")
    return [Table(own) for own in data]


def fit_tables(call: Call, tables: list[Table]) -> AnyResults:
    if len(tables) > 1:
        return _of_imputed(call, tables)
    if call.request.missing == "impute":
        return _imputing(call, tables[0])
    return fit_outcomes(call, tables[0])


def _fits(call: Call, tables: list[Table]) -> list[Any]:
    seconds = _SECONDS_PER_ROW * len(tables[0]) * len(tables)
    return list(parallel_map(_fit, tables, call, seconds=seconds, label="Imputations"))


def _fit(table: Table, call: Call) -> Results | SeveralOutcomes:
    return fit_outcomes(call, table)


def _of_imputed(call: Call, tables: list[Table]) -> PooledResults:
    if call.request.missing == "impute":
        raise CausalError("The data are imputed already.", {"missing": None})
    if len(set(map(len, tables))) > 1:
        raise CausalError("A list as data holds imputations of one table, and these differ in their number of rows.")
    fits = _fits(call, tables)
    incomplete = imputed_columns(fits, lambda k, name: tables[k].column(name))
    return PooledResults(
        fits, incomplete, "The data are your own imputations, and a value counts as missing where they differ."
    )


def _as_predictors(term: Term, table: Table, cause: object, incomplete: Collection[str]) -> list[FollowUp | Array]:
    """An outcome such as I(after - before) is unknown just where `before` is imputed, so its other columns serve."""
    names = variables_of([term])
    if not any(name in incomplete for name in names):
        return [read_outcome(term, table, cause, keeps_rows=True)[0]]
    own = [table.column(name) for name in names if name not in incomplete]
    return [np.where(v.isna(), np.nan, v.codes) if isinstance(v, pd.Categorical) else v.astype(float) for v in own]


def _imputing(call: Call, table: Table) -> AnyResults:
    for outcome in outcomes_of(call, table):  # every refusal that needs no imputing
        Analysis.of(for_outcome(call, outcome), table)
    terms = outcome_terms(call.request.formula, table.names)
    request, marked = standing_in(replace(call.request, missing=None), table, "the outcomes", np.zeros(len(table)))
    data, incomplete = incomplete_controls(request, marked)
    if not incomplete:
        return fit_outcomes(call, table)
    outcomes = [own for term in terms for own in _as_predictors(term, table, call.cause, incomplete)]
    completed = imputations(request, marked, data, incomplete, outcomes, call.seed)
    tables = [table.with_columns(columns) for columns in completed]
    counts = listing(f"{name} ({pd.isna(values).sum():,})" for name, values in incomplete.items())
    how = (
        f"Missing values of {counts} are imputed from the outcome, the treatment and the other controls, which "
        "assumes that they are missing at random given those."
    )
    return PooledResults(_fits(call, tables), {name: table.column(name) for name in incomplete}, how)
