"""The treatment as the data record it, in rows that lack an outcome or a control too."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalhd.design.cohort_column import treated_by_cohort
from causalhd.design.request import Request
from causalhd.design.table import Table
from causalhd.design.treatment import code_treatment
from causalhd.formula.terms import Term, variables_of


def recorded_treatment(request: Request, table: Table, terms: Sequence[Term]) -> pd.DataFrame | None:
    """The "unit", "time" and "d" of every row that has all three. None unless the data are a panel."""
    if not {"unit", "time"} <= request.per_row.keys():
        return None
    columns = treated_by_cohort(terms, request.per_row, table) or {
        name: table.column(name) for name in variables_of(terms)
    }
    keys = {option: table.per_row(option, request.per_row[option]).array for option in ("unit", "time")}
    rows = np.flatnonzero(~np.any([pd.isna(values) for values in (*columns.values(), *keys.values())], axis=0))
    known = {name: values[rows] for name, values in columns.items()}
    d = code_treatment("treatment", terms, known, len(rows), request.treated).columns[:, 0]
    return pd.DataFrame({name: values[rows] for name, values in keys.items()} | {"d": d})
