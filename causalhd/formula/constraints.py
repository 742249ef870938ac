"""Linear hypotheses about named estimates."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from causalhd.arrays import Array
from causalhd.errors import CausalError, listing

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def linear_constraints(hypotheses: Any, labels: Sequence[object]) -> tuple[Array, Array, list[str]]:
    """R, q and a label for each row of R params = q, from text, a matrix or a pair."""
    names = [str(label) for label in labels]
    aliases = {name: f"_{k}_" for k, name in enumerate(names)}
    if isinstance(hypotheses, list) and all(isinstance(part, str) for part in hypotheses):
        hypotheses = ", ".join(hypotheses)
    spec = _with_aliases(hypotheses, aliases) if isinstance(hypotheses, str) else hypotheses
    shown = [f"`{name}`" if _is_number(name) else name for name in names]
    try:
        parsed = LinearConstraints.from_spec(spec, list(aliases.values()))
        matrix, values = np.array(parsed.constraint_matrix, float), np.array(parsed.constraint_values, float)
    except (FormulaicError, KeyError, ValueError, TypeError, RuntimeError, ZeroDivisionError):
        raise CausalError(
            f"Cannot read the hypothesis {hypotheses!r}. Write linear equations in {listing(shown)}, such as "
            f"'{shown[0]} = 0', or give a matrix with {len(names)} columns."
        ) from None
    return matrix, values, [f"{_left_side(row, shown)} = {value + 0:.12g}" for row, value in zip(matrix, values)]


def _left_side(row: Array, names: list[str]) -> str:
    terms = (f"{b:+g}"[0] + f" {name}" if abs(b) == 1 else f"{b:+g} {name}" for b, name in zip(row, names) if b)
    return " ".join(terms).removeprefix("+ ")


def _is_number(name: str) -> bool:
    return bool(re.fullmatch(f"-?{_NUMBER}", name))


def _with_aliases(text: str, aliases: Mapping[str, str]) -> str:
    """Labels such as 'arm[2 - 0]' and '-2' are not names that the parser could read."""
    words = sorted((name for name in aliases if not _is_number(name)), key=len, reverse=True)
    pattern = "|".join([*(f"`{re.escape(name)}`" for name in aliases), *map(re.escape, words)])
    if len(words) < len(aliases) and "`" not in text:
        text = ",".join(_with_labels_quoted(equation, aliases) for equation in text.split(","))
    text = re.sub(rf"(?<![\w.])({pattern})(?![\w.])", lambda m: aliases.get(m[0]) or aliases[m[0][1:-1]], text)
    text = re.sub(rf"(?<![\w.]){_NUMBER}", lambda match: f"{Decimal(match[0]):f}", text)
    text = re.sub(r"([-+*/])\s*-\s*([\w.]+)", r"\1 (0 - \2)", text)
    return re.sub(r"([=,])\s*([-+])", r"\1 0 \2", text)  # the parser reads '= -' as one unknown operator


def _with_labels_quoted(equation: str, labels: Mapping[str, str]) -> str:
    """Where effects are labelled by numbers, as event times are, the left side names effects and the right a value."""
    left, equals, right = equation.partition("=")
    left, right = "".join(left.split()), "".join(right.split())
    signed = rf"(?<![\w.])((?<![\w.)])-)?{_NUMBER}"

    def quoted(number: re.Match[str]) -> str:
        before, after = left[: number.start()], left[number.end() :]
        if before.endswith(("/", ")*")) or after.startswith("*("):
            return number[0]
        if number[0] in labels:
            return f"`{number[0]}`"
        if before.endswith("*") or after.startswith("*"):
            return number[0]
        raise CausalError(f"No effect is labelled {number[0]}. They are {listing(labels, 99)}.")

    left = re.sub(signed, quoted, left)
    twofold = [number[0] for number in re.finditer(signed, right) if number[0] in labels]
    if twofold and right != "0":
        raise CausalError(
            f"In {equation.strip()!r}, {twofold[0]} could be a number or the effect with that label. Put each effect "
            f"in backticks: '{left} = `{twofold[0]}`' compares effects, and '{left} = {twofold[0]}' tests a value."
        )
    return left + equals + right
