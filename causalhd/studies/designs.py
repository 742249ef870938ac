"""Many calls on the same data, with each design built once."""

from dataclasses import replace
from typing import Any

from causalhd.analysis import Analysis
from causalhd.call import Call
from causalhd.design import Design
from causalhd.design.request import Request
from causalhd.design.table import Table
from causalhd.multiple import fit_tables, tables_of


class Designs:
    """Calls that shape the data alike get the same design."""

    def __init__(self, data: Any) -> None:
        self.tables, self.built = tables_of(data), list[Design]()
        self._requests: list[Request] = []

    def position(self, call: Call) -> int:
        """Of the call's design in `built`."""
        per_row = {k: v if isinstance(v, str) else id(v) for k, v in call.request.per_row.items()}
        request = replace(call.request, per_row=per_row)
        if request not in self._requests:
            self.built.append(Analysis.of(call, self.tables[0]).design())
            self._requests.append(request)
        return self._requests.index(request)


def run_on(call: Call, design: Design, tables: list[Table]) -> Any:
    """The tables are needed only to trim, or if the call is not plain."""
    if call.is_plain and len(tables) < 2:
        return call.run(design, tables[0] if tables else None)
    return fit_tables(call, tables)
