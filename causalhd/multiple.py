"""A call on all its data: one table, or imputations of it whose fits are pooled."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from causalhd.analysis import Analysis, read_outcome, standing_in
from causalhd.call import Call
from causalhd.design.table import Table
from causalhd.errors import CausalError, listing
from causalhd.formula.terms import outcome_terms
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
    return PooledResults(fits, incomplete, "The data are your own imputations.")


def _imputing(call: Call, table: Table) -> AnyResults:
    for outcome in outcomes_of(call, table):  # every refusal that needs no imputing
        Analysis.of(for_outcome(call, outcome), table)
    terms = outcome_terms(call.request.formula, table.names)
    outcomes = [read_outcome(term, table, call.cause, keeps_rows=True)[0] for term in terms]
    request, marked = standing_in(replace(call.request, missing=None), table, "the outcomes", np.zeros(len(table)))
    data, incomplete = incomplete_controls(request, marked)
    if not incomplete:
        return fit_outcomes(call, table)
    completed = imputations(request, marked, data, incomplete, outcomes, call.seed)
    tables = [table.with_columns(columns) for columns in completed]
    counts = listing(f"{name} ({pd.isna(values).sum():,})" for name, values in incomplete.items())
    how = (
        f"Missing values of {counts} are imputed from the outcome, the treatment and the other controls, which "
        "assumes that they are missing at random given those."
    )
    return PooledResults(_fits(call, tables), {name: table.column(name) for name in incomplete}, how)
