"""The text of a call such as `log(x)`, read into Python code on the columns that it names."""

import ast
import re
from collections.abc import Collection
from functools import lru_cache, reduce

from causalhd.errors import CausalError, closest, nearest
from causalhd.formula.edits import replacing
from causalhd.formula.functions import FUNCTIONS
from causalhd.formula.spelling import QUOTED, from_r

_CONSTANTS = {"TRUE": True, "FALSE": False, "T": True, "F": False, "Inf": 1e999}
_MISSING_TESTS = {"isna", "isnull", "notna", "notnull", "isnan", "isfinite", "is_na", "missing"}
_FILLERS = {"fillna", "nan_to_num", "combine_first"}
_CHOICES = {"ifelse", "if_else", "cond", "where", "mask"}
_SPLINES = dict.fromkeys(("s", "rcs", "pspline", "mkspline"), "ns")
_ORDERED = ("lag", "lead", "diff", "l", "f", "d", "L", "F", "D")


def read(text: str, columns: Collection[str]) -> tuple[str, tuple[str, ...], str]:
    """A name for the expression, the columns that it reads, and code that calls those `_0`, `_1`, ..."""
    held: list[str] = []  # quoted text, and R's names with a dot in them

    def hold(match: re.Match[str]) -> str:
        if match[1] is not None and match[1] not in columns:
            return match[0]
        held.append(match[0] if match[1] is None else f"`{match[0]}`")
        return f" _held_{len(held) - 1}_ "

    def release(code: str) -> str:
        return re.sub(r"_held_(\d+)_", lambda match: held[int(match[1])], code)

    plain = re.sub(rf"{QUOTED}|(?<![\w.])([^\W\d]\w*(?:\.\w+)+)(?![\w.(])", hold, text)
    try:
        python = from_r(plain)
        tree = ast.parse(python.strip(), mode="eval")
        held[:] = [part if part[0] == "`" else repr(ast.literal_eval(part)) for part in held]
    except SyntaxError as error:
        raise CausalError(f"Cannot read the term {text}: {error.msg}. Put odd names in backticks.") from None
    name = release(ast.unparse(tree)) if python == plain.replace("^", "**") else text
    rewriter = _Rewriter(held, text, columns)
    code = ast.unparse(rewriter.visit(tree))
    if not rewriter.variables:
        raise CausalError(f"The term {text} uses no column of the data. Remove it.")
    return name, tuple(rewriter.variables), code


def _numpy(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name("np"), function), list(arguments), [])


def _as_number(node: ast.expr) -> ast.expr:
    """numpy would add two conditions as "or", and pandas negate one as "not"."""
    return node if isinstance(node, ast.Constant) else ast.BinOp(node, ast.Mult(), ast.Constant(1))


class _Rewriter(ast.NodeTransformer):
    """Gives columns safe names, so that one called `C` or `a b` breaks nothing, and makes logic work row by row."""

    def __init__(self, held: list[str], text: str, columns: Collection[str]) -> None:
        self.held, self.text, self.columns = held, text, columns
        self.variables: list[str] = []

    def _variable(self, name: str) -> ast.Name:
        if name not in self.variables:
            self.variables.append(name)
        return ast.Name(f"_{self.variables.index(name)}")

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self.columns and node.id not in ("np", "contr"):
            return self._variable(node.id)
        if node.id in _CONSTANTS:
            return ast.Constant(_CONSTANTS[node.id])
        if node.id in ("np", "pd", "contr", "Treatment", "NA"):
            return node
        if not (position := re.fullmatch(r"_held_(\d+)_", node.id)):
            return self._variable(node.id)
        part = self.held[int(position[1])]
        return self._variable(part[1:-1]) if part[0] == "`" else ast.Constant(ast.literal_eval(part))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if not isinstance(function, ast.Name):
            return self.generic_visit(node)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if function.id == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._variable(str(node.args[0].value))
        if function.id not in FUNCTIONS:
            raise self._unknown(function.id)
        if function.id in ("factor", "as_factor"):
            function.id = "C"
        return node

    def _unknown(self, function: str) -> CausalError:
        found = f"Formulas have no function {function}()."
        if function in _ORDERED:
            return CausalError(f"{found} No answer may depend on the order of the rows, so compute the column first.")
        if function in _SPLINES:
            spline = f"ns({re.split('[,)]', self.text.partition('(')[2])[0]}, 4)"
            return CausalError(f"{found} For a smooth curve write {spline}.", edits=[replacing(self.text, spline)])
        meant = [f"np.{function}"] if hasattr(FUNCTIONS["np"], function) else closest(function, FUNCTIONS, 0.8)
        edits = [replacing(self.text, self.text.replace(f"{function}(", f"{name}(")) for name in meant]
        return CausalError(f"{found}{nearest(function, meant, 0)} Or compute the column first.", edits=edits)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            node.left = _as_number(node.left)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        operand = self.visit(node.operand)
        if isinstance(node.op, ast.Not | ast.Invert):
            return _numpy("logical_not", operand)
        return ast.UnaryOp(node.op, _as_number(operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        function = "logical_and" if isinstance(node.op, ast.And) else "logical_or"
        # pandas reads logical_and of two floats as their "&", which it refuses.
        conditions = [_numpy("not_equal", self.visit(value), ast.Constant(0)) for value in node.values]
        return reduce(lambda left, right: _numpy(function, left, right), conditions)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """`0 < x < 1` and `k in (1, 2)`."""
        sides, tests = [self.visit(side) for side in (node.left, *node.comparators)], list[ast.expr]()
        for left, operator, right in zip(sides, node.ops, sides[1:]):
            if isinstance(operator, ast.In | ast.NotIn):
                among = ast.Call(ast.Name("inlist"), [left, right], [])
                tests.append(among if isinstance(operator, ast.In) else _numpy("logical_not", among))
            else:
                tests.append(ast.Compare(left, [operator], [right]))
        return reduce(lambda left, right: _numpy("logical_and", left, right), tests)


@lru_cache(maxsize=1024)
def makes_gaps(code: str) -> bool:
    """It says that some values are missing, as `ifelse(x == -99, NA, x)` does."""
    names = {getattr(node, "id", getattr(node, "attr", "")) for node in ast.walk(ast.parse(code))}
    return bool(names & {"NA", "nan"})


@lru_cache(maxsize=1024)
def handled_when_missing(code: str) -> frozenset[str]:
    """The code's variables whose missing values it deals with itself, as `x.fillna(0)` and `is.na(x)` do."""

    def called(node: ast.AST) -> str:
        return getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""

    handled: list[ast.AST] = []
    for node in ast.walk(ast.parse(code)):
        if called(node) in _MISSING_TESTS | _FILLERS:
            handled += ast.walk(node)
        elif (
            isinstance(node, ast.Call) and called(node) in _CHOICES and _MISSING_TESTS & {*map(called, ast.walk(node))}
        ):
            handled += node.args[1:]  # a column that stands in matters only in the rows where it is chosen
    return frozenset(node.id for node in handled if isinstance(node, ast.Name) and node.id.startswith("_"))
