"""Many calls on the same data, with each design built once."""

from dataclasses import replace
from typing import Any

from causalhd.call import Call
from causalhd.design import Design
from causalhd.design.build import build_design
from causalhd.design.request import Request
from causalhd.design.table import Table


class Designs:
    """Calls that shape the data alike get the same design."""

    def __init__(self, data: Any) -> None:
        self.table, self.built = Table(data), list[Design]()
        self._requests: list[Request] = []

    def position(self, call: Call) -> int:
        """Of the call's design in `built`."""
        per_row = {k: v if isinstance(v, str) else id(v) for k, v in call.request.per_row.items()}
        request = replace(call.request, per_row=per_row)
        if request not in self._requests:
            self.built.append(build_design(call.request, self.table))
            self._requests.append(request)
        return self._requests.index(request)
