"""The two sides of a cutoff, and whether crossing it decides the treatment."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.table import as_column
from causalhd.design.text import refuse_numbers_as_text
from causalhd.errors import CausalError, counted, require_between
from causalhd.estimators.rd.bandwidths import LEAST_DISTINCT
from causalhd.estimators.rd.local import Kernel, Side
from causalhd.panel.panel import require_column


@dataclass(frozen=True)
class Cutoff:
    name: str  # of the running variable
    sides: list[Side]  # left, right
    first_stage: float | None  # the jump in the treatment, 1 or -1, if the design is sharp
    notes: list[str]


def read_cutoff(design: Design, running: pd.Series, cutoff: float, kernel: Kernel = "triangular") -> Cutoff:
    name = require_column(design, "running", running)
    values = as_column(running, name)
    if isinstance(values, pd.Categorical):
        refuse_numbers_as_text(name, values)
        raise CausalError(f"The running variable {name!r} holds text or categories. Convert it to numbers.")
    if wild := int(np.isinf(values).sum()):
        raise CausalError(f"The running variable {name!r} is infinite in {counted(wild, 'row')}. Correct them.")
    require_between("cutoff", cutoff, -np.inf)
    if getattr(running.dtype, "numpy_dtype", running.dtype) == np.float32:
        cutoff = float(np.float32(cutoff))  # or the rows at the cutoff would fall to one side by rounding
    order = np.argsort(values)
    x, d = values[order] - cutoff, design.d[order]
    hint, remedies = _step(design, values)
    if not x[0] < 0 < x[-1]:
        raise CausalError(
            f"cutoff={cutoff:g} is outside the data: {name!r} runs from {values.min():g} to {values.max():g}. "
            f"Set cutoff= to the value at which treatment changes.{hint}",
            *remedies,
        )
    below, above = int(x.searchsorted(0)), int(x.searchsorted(0, "right"))
    is_sharp = bool(design.treatment.levels) and d[0] != d[-1] and not (np.ptp(d[:below]) or np.ptp(d[above:]))
    if not is_sharp and hint:
        raise CausalError(f"Nothing changes at cutoff={cutoff:g}.{hint} Set cutoff= there.", *remedies)
    notes, middle = [], below
    if is_sharp and (joining := int((d[below:above] == d[0]).sum())):
        order[below:above] = order[below:above][np.argsort(d[below:above] != d[0], kind="stable")]
        middle += joining
        notes.append(f"{counted(joining, 'row')} exactly at the cutoff joined the left side, as their treatment says.")
    responses = [design.y] if is_sharp else [design.y, design.d]
    sides = [
        _side(design, order[:middle][::-1], x[:middle][::-1].copy(), responses, kernel),
        _side(design, order[middle:], x[middle:], responses, kernel),
    ]
    for side, where in zip(sides, ("below", "above")):
        if (distinct := len(side.starts) - 1) < LEAST_DISTINCT:
            raise CausalError(
                f"{name!r} takes {counted(distinct, 'value')} {where} cutoff={cutoff:g}, and a local fit needs "
                f"{LEAST_DISTINCT}. Use a finer running variable or a wider range."
            )
    return Cutoff(name, sides, float(d[-1] - d[0]) if is_sharp else None, notes)


def _side(design: Design, rows: Array, x: Array, responses: list[Array], kernel: Kernel) -> Side:
    clusters = None if design.clusters is None else design.clusters[rows]
    means = np.array([values.mean() for values in responses])
    centred = np.array([values[rows] - mean for values, mean in zip(responses, means)])
    return Side(rows, x, np.abs(x), centred, np.empty((0, len(x))), clusters, means, design.weights[rows], kernel)


def _step(design: Design, running: Array) -> tuple[str, list[dict[str, float]]]:
    """Where the treatment is a step in the running variable, if it is one: a sentence, and the remedy."""
    if not design.treatment.levels:
        return "", []
    arms = [running[design.d == arm] for arm in (0, 1)]
    low, high = min(arm.max() for arm in arms), max(arm.min() for arm in arms)
    if low > high:
        return "", []
    rounded = (round(float(low + high) / 2, decimals) for decimals in range(-15, 16))
    roundest = next((cut for cut in rounded if low <= cut <= high), high) + 0.0  # which turns -0.0 into 0.0
    return f" {design.treatment.name!r} switches between {low:g} and {high:g}.", [{"cutoff": roundest}]
