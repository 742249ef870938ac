"""One factor of a term: a column of the data, or a Python expression in columns."""

import ast
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import UNSET, TreatmentContrasts
from formulaic.utils.stateful_transforms import stateful_eval, stateful_transform

from causalhd.arrays import Array
from causalhd.errors import CausalError, nearest
from causalhd.limits import require_size

Column: TypeAlias = Array | pd.Categorical  # float64 with NaN for missing, or levels

_QUOTED_OR_CARET = re.compile(r"""`([^`]*)`|("[^"]*"|'[^']*')|\^""")


class Factor(NamedTuple):
    """`code` is empty for a bare column; otherwise it reads `variables[i]` under the name `_i`."""

    name: str
    variables: tuple[str, ...]
    code: str = ""


def level_name(level: object) -> str:
    """A level as users would type it: 1990, not 1990.0."""
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)


def _categorical(values: Any, contrasts: Any = None, *, levels: Any = None) -> pd.Categorical:
    """`C()`. Every level gets an indicator, so of a contrast only its reference level matters."""
    coded = pd.Categorical(values)
    if levels is not None:
        left_out = [level for level in coded.remove_unused_categories().categories if level not in levels]
        if left_out:
            raise ValueError(f"levels= leaves out {level_name(left_out[0])}")
        coded = coded.set_categories(list(levels))
    contrasts = contrasts() if isinstance(contrasts, type) else contrasts
    if contrasts is not None and not isinstance(contrasts, TreatmentContrasts):
        raise ValueError("every level gets its own indicator, so leave the contrast out")
    if contrasts is not None and contrasts.base is not UNSET:
        if contrasts.base not in coded.categories:
            raise ValueError(f"{contrasts.base!r} is not one of its levels")
        coded = coded.reorder_categories(sorted(coded.categories, key=lambda level: level != contrasts.base))
    return coded


def _sized(basis: Callable[..., Any]) -> Callable[..., Any]:
    """A basis that is refused before it is built if its columns are too many."""

    def checked(values: Any, *arguments: Any, _state: Any = None, **named: Any) -> Any:
        counts = [*arguments[:1], named.get("df"), named.get("degree")]
        width = max((count for count in counts if isinstance(count, int)), default=1)
        require_size(len(values), width)
        if not _state and width > len(values):
            raise ValueError(f"{width:,} columns cannot be fitted to {len(values):,} rows")
        return basis(values, *arguments, _state=_state, **named)

    return checked


@stateful_transform
def _natural_spline(values: Any, df: int | None = None, knots: Any = None, _state: Any = None) -> Any:
    """R's `ns()`: `df` columns beside the intercept."""
    return _sized(TRANSFORMS["cr"])(values, df=df, knots=knots, constraints="center", _state=_state)


@stateful_transform
def _polynomial(values: Any, degree: int = 1, raw: bool = False, _state: Any = None) -> Any:
    """`poly()`, with its columns numbered by degree whether raw or not."""
    basis = np.asarray(_sized(TRANSFORMS["poly"])(values, degree, raw=raw, _state=_state))
    return dict(enumerate(basis.T, start=1))


# lag() would depend on the order of the rows, and formulaic's exp10 is x**10.
_FUNCTIONS: dict[str, Any] = {
    **{name: value for name, value in TRANSFORMS.items() if name not in ("lag", "hashed", "Q")},
    "C": _categorical,
    "factor": _categorical,
    **{name: stateful_transform(_sized(TRANSFORMS[name])) for name in ("bs", "cr", "cs", "cc")},
    "ns": _natural_spline,
    "poly": _polynomial,
    "exp10": lambda values: 10.0**values,
    "sqrt": np.sqrt,
    "log1p": np.log1p,
    "abs": np.abs,
    "range": range,
}
_CONSTANTS = {"TRUE": True, "FALSE": False}


def lookup(name: str) -> Factor:
    return Factor(name, (name,))


class _Rewriter(ast.NodeTransformer):
    """Gives columns safe names, so that a column called `C` or `a b` shadows and breaks nothing."""

    def __init__(self, quoted: list[str]) -> None:
        self.quoted = quoted
        self.variables: list[str] = []

    def _variable(self, name: str) -> ast.Name:
        if name not in self.variables:
            self.variables.append(name)
        return ast.Name(f"_{self.variables.index(name)}")

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in _CONSTANTS:
            return ast.Constant(_CONSTANTS[node.id])
        if node.id in ("np", "contr", "Treatment"):
            return node
        quoted = re.fullmatch(r"_quoted_(\d+)_", node.id)
        return self._variable(self.quoted[int(quoted[1])] if quoted else node.id)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if not isinstance(function, ast.Name):
            return self.generic_visit(node)
        if function.id == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._variable(str(node.args[0].value))
        if function.id not in _FUNCTIONS:
            hint = nearest(function.id, _FUNCTIONS)
            raise CausalError(f"Formulas have no function {function.id}().{hint} Or compute the column first.")
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):  # numpy would add two conditions as "or"
            node.left = ast.BinOp(node.left, ast.Mult(), ast.Constant(1))
        return node


def expression(text: str) -> Factor:
    """Read a call such as `log(x)` or `I(x^2)`, where `^` is a power as in R."""
    quoted: list[str] = []

    def substitute(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[2] or "**"
        quoted.append(match[1])
        return f" _quoted_{len(quoted) - 1}_ "

    try:
        tree = ast.parse(_QUOTED_OR_CARET.sub(substitute, text).strip(), mode="eval")
    except SyntaxError as error:
        raise CausalError(f"Cannot read the term {text}: {error.msg}. Put odd names in backticks.") from None
    name = re.sub(r"_quoted_(\d+)_", lambda match: f"`{quoted[int(match[1])]}`", ast.unparse(tree))
    rewriter = _Rewriter(quoted)
    code = ast.unparse(rewriter.visit(tree))
    if not rewriter.variables:
        raise CausalError(f"The term {text} uses no column of the data. Remove it.")
    return Factor(name, tuple(rewriter.variables), code)


def evaluate(factor: Factor, columns: Mapping[str, Column], state: dict[str, Any]) -> pd.Categorical | dict[str, Array]:
    """The factor's levels, or its numeric columns by name. It is missing wherever a column that it reads is.

    `state` learns knots and centres on first use, and replays them on new data.
    """
    if not factor.code:
        values = columns[factor.name]
        return values if isinstance(values, pd.Categorical) else {factor.name: values}
    observed = ~np.any([pd.isna(columns[name]) for name in factor.variables], axis=0)
    inputs = {f"_{i}": pd.Series(columns[name][observed]) for i, name in enumerate(factor.variables)}
    try:
        with warnings.catch_warnings(action="ignore"):  # what log(0) makes is refused below
            values = stateful_eval(factor.code, _FUNCTIONS | inputs, None, state, None)
        return _spread(factor.name, getattr(values, "__wrapped__", values), observed)
    except CausalError:
        raise
    except Exception as error:  # a formula is code, so anything can go wrong
        text = [name for name in factor.variables if isinstance(columns[name], pd.Categorical)]
        hint = f" {text[0]!r} holds text or categories, not numbers." if text else ""
        raise CausalError(f"Cannot compute the term {factor.name}: {error}.{hint}") from None


def _spread(name: str, values: Any, observed: Array) -> pd.Categorical | dict[str, Array]:
    """Put values computed on the observed rows back among all rows."""
    if not isinstance(values, dict) and np.ndim(values) == 1 and not pd.api.types.is_numeric_dtype(values):
        levels = pd.Categorical(values)
        _require_defined(name, levels.codes >= 0)
        codes = np.full(len(observed), -1)
        codes[observed] = levels.codes
        return pd.Categorical.from_codes(codes, levels.categories)
    if not isinstance(values, dict) and np.ndim(values) == 2:
        values = dict(enumerate(np.asarray(values).T))
    named = {f"{name}[{k}]": v for k, v in values.items()} if isinstance(values, dict) else {name: values}
    block = np.full((len(named), len(observed)), np.nan)
    for row, computed in zip(block, named.values()):
        if np.shape(computed) != (observed.sum(),) or np.iscomplexobj(computed):
            raise ValueError("it does not give one real number for each row")
        row[observed] = computed
        _require_defined(name, np.isfinite(row[observed]))
    return dict(zip(named, block))


def _require_defined(name: str, defined: Array) -> None:
    if not defined.all():
        raise CausalError(
            f"The term {name} is infinite or undefined in {(~defined).sum():,} of the rows, though its "
            "columns are observed there. Change the transform; dropping those rows would select the sample."
        )
