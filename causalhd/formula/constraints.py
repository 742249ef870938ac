"""Linear hypotheses about named estimates."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from causalhd.arrays import Array
from causalhd.errors import CausalError, listing


def linear_constraints(hypotheses: Any, labels: Sequence[object]) -> tuple[Array, Array, list[str]]:
    """R, q and a label for each row of R params = q, from text, a matrix or a pair."""
    names = [str(label) for label in labels]
    aliases = {name: f"_{k}_" for k, name in enumerate(names)}
    if isinstance(hypotheses, list) and all(isinstance(part, str) for part in hypotheses):
        hypotheses = ", ".join(hypotheses)
    spec = hypotheses
    if isinstance(hypotheses, str):  # labels such as 'arm[2 - 0]' are not names that the parser could read
        pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        spec = re.sub(rf"`?(?<![\w.])({pattern})(?![\w.])`?", lambda match: aliases[match[1]], hypotheses)
        spec = re.sub(r"(?<![\w.])[\d.]+[eE][-+]?\d+", lambda match: f"{Decimal(match[0]):f}", spec)
        spec = re.sub(r"([=,])\s*([-+])", r"\1 0 \2", spec)  # the parser reads '= -' as one unknown operator
    try:
        parsed = LinearConstraints.from_spec(spec, list(aliases.values()))
        matrix, values = np.array(parsed.constraint_matrix, float), np.array(parsed.constraint_values, float)
    except (FormulaicError, KeyError, ValueError, TypeError, RuntimeError):
        raise CausalError(
            f"Cannot read the hypothesis {hypotheses!r}. Write linear equations in {listing(names)}, such as "
            f"'{names[0]} = 0', or give a matrix with {len(names)} columns."
        ) from None
    rows = [
        " ".join(f"{b:+g} {name}" for b, name in zip(row, names) if b).replace("+1 ", "+ ").replace("-1 ", "- ")
        for row in matrix
    ]
    return matrix, values, [f"{row.removeprefix('+ ')} = {value + 0:g}" for row, value in zip(rows, values)]
