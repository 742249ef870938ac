"""Running a term's code so that a row's value never depends on the rows that are sent with it.

The fit records whatever the code learns from its rows: knots, centres, and any summary such as `x.mean()`.
New rows get those again.
"""

import ast
import copy
from collections.abc import Callable, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any, cast

import numpy as np
import pandas as pd

from causalhd.formula.functions import FUNCTIONS, LABEL_FUNCTIONS


class NotReplayable(ValueError):
    """The code needs something of the fit's rows that was not recorded."""


def run(code: str, inputs: Mapping[str, pd.Series], state: dict[str, Any], replay: bool) -> Any:
    """The value of the code. `state` is written unless this is a `replay`."""
    steps = _Steps(state, len(inputs["_0"]), replay)
    with np.errstate(all="ignore"):  # what log(0) makes is refused by name
        value = eval(_compiled(code), {**FUNCTIONS, **inputs, "_steps": steps})
    return getattr(value, "__wrapped__", value)


@lru_cache(maxsize=1024)
def may_read_other_rows(code: str) -> bool:
    """Operators, numpy's elementwise functions and ours, but for `rank`, are known not to."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Attribute) and not isinstance(getattr(np, node.attr, None), np.ufunc):
            return True
        if isinstance(node, ast.Subscript) or (isinstance(node, ast.Name) and node.id == "rank"):
            return True
    return False


class _Steps:
    """Called by the compiled code at each step that could learn from the rows. A step is known by its text."""

    def __init__(self, state: dict[str, Any], rows: int, replay: bool) -> None:
        self.state, self.rows, self.replay = state, rows, replay

    def summary(self, text: str, compute: Callable[[], Any]) -> Any:
        """Record a value that is not one for each row."""
        key = f"= {text}"
        if key in self.state:
            return self.state[key]
        known, value = set(self.state), compute()
        is_array = isinstance(value, np.ndarray | pd.Series | pd.Index | list | tuple)
        if self.replay and np.isscalar(value):
            raise NotReplayable
        if not self.replay and (np.isscalar(value) or (is_array and np.shape(value)[:1] != (self.rows,))):
            for inner in set(self.state) - known:  # such as the rows that a mean was taken over
                if inner.startswith("= ") and not np.isscalar(self.state[inner]):
                    del self.state[inner]
            self.state[key] = value
        return value

    def by_group(self, text: str, groups: Any, compute: Callable[[], Any]) -> Any:
        """Record a summary for each group, as `x.groupby(g).transform("mean")` is."""
        labels = pd.MultiIndex.from_arrays([np.asarray(g) for g in (groups if isinstance(groups, list) else [groups])])
        key = f"by group {text}"
        if key in self.state:
            return pd.Series(self.state[key].reindex(labels).to_numpy())
        value = compute()
        table = value.set_axis(labels)[~labels.duplicated()]
        if not self.replay and np.array_equal(table.reindex(labels), value):
            self.state[key] = table
        return value

    def state_of(self, text: str) -> dict[str, Any]:
        return self.state.setdefault(text, {})

    @staticmethod
    def rounded(value: Any) -> Any:
        """numpy cannot take the logarithm of Python's integers."""
        is_long = isinstance(value, pd.Series) and value.dtype == object and holds_numbers(value)
        return value.astype(float) if is_long else value


def holds_numbers(values: Any) -> bool:
    return pd.api.types.infer_dtype(values) in ("integer", "floating", "mixed-integer-float")


@lru_cache(maxsize=1024)
def _compiled(code: str) -> CodeType:
    return compile(ast.fix_missing_locations(_Recorder().visit(ast.parse(code, mode="eval"))), "<term>", "eval")


def _step(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Name("_steps", ast.Load()), name, ast.Load()), list(arguments), [])


def _deferred(node: ast.expr) -> ast.Lambda:
    return ast.Lambda(ast.arguments([], [], None, [], [], None, []), node)


class _Recorder(ast.NodeTransformer):
    """Routes every call, attribute and subscript that reads a column through `_Steps`."""

    def visit(self, node: ast.AST) -> Any:
        reads_a_column = any(isinstance(part, ast.Name) and part.id.startswith("_") for part in ast.walk(node))
        if not reads_a_column or not isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
            return self.generic_visit(node)
        text = ast.Constant(ast.unparse(node))
        match node:
            case ast.Call(ast.Attribute(ast.Call(ast.Attribute(_, "groupby"), [groups]), "transform")):
                labels = self.visit(copy.deepcopy(groups))
                return _step("by_group", text, labels, _deferred(cast(ast.Call, self.generic_visit(node))))
        self.generic_visit(node)
        if isinstance(node, ast.Call):
            name = node.func.id if isinstance(node.func, ast.Name) else ""
            if name not in LABEL_FUNCTIONS:
                node.args = [part if isinstance(part, ast.Starred) else _step("rounded", part) for part in node.args]
            if hasattr(FUNCTIONS.get(name), "__is_stateful_transform__"):
                node.keywords.append(ast.keyword("_state", _step("state_of", text)))
        return _step("summary", text, _deferred(node))
