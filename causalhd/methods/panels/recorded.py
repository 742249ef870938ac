"""The treatment as the data record it, in rows that lack an outcome or a control too."""

import numpy as np
import pandas as pd

from causalhd.design import Design
from causalhd.design.request import Request
from causalhd.design.table import Table
from causalhd.design.treatment import code_treatment
from causalhd.formula.terms import parse, variables_of


def recorded_treatment(design: Design, request: Request, table: Table) -> pd.DataFrame | None:
    """The "unit", "time" and "d" of every row that has all three. None unless a panel has lost rows."""
    if "time" not in design.per_row or design.n == len(design.index):
        return None
    terms = parse(request.formula, None, table.names, ()).treatments
    columns = {name: table.column(name) for name in variables_of(terms)}
    given = {option: request.per_row.get(option) for option in ("unit", "time")}
    keys = {k: (table.raw(v) if isinstance(v, str) else table.aligned(v, k)).array for k, v in given.items()}
    rows = np.flatnonzero(~np.any([pd.isna(values) for values in (*columns.values(), *keys.values())], axis=0))
    known = {name: values[rows] for name, values in columns.items()}
    d = code_treatment("treatment", terms, known, len(rows), request.treated).columns[:, 0]
    return pd.DataFrame({name: values[rows] for name, values in keys.items()} | {"d": d})
