"""The contents of a summary, as plain text cells, and how numbers are written in it."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from causalhd.results.block import Block
from causalhd.storage import Stored

if TYPE_CHECKING:
    from causalhd.results.summary import Summary


class Shown(Stored):
    """Whatever has a `summary` shows it at a prompt and in a notebook."""

    def summary(self) -> "Summary":
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def summarise(title: str, facts: dict[str, str], blocks: Sequence[Block], notes: Sequence[str]) -> "Summary":
    """statsmodels is slow to import, so it waits for the first summary."""
    from causalhd.results.summary import Summary

    return Summary(title, facts, blocks, notes)


def drawn(table: Shown, kind: str | None, ax: Any, options: Mapping[str, Any]) -> Any:
    """matplotlib is slow to import, so it waits for the first plot."""
    from causalhd.results.plots import draw

    return draw(table, kind, ax, options)


def number(value: float, unit: float = math.nan) -> str:
    """With enough decimals to show three or four digits of `unit`, usually the standard error."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    unit = abs(unit) if math.isfinite(unit) and unit else abs(value) or 1
    decimals = max(0, 2 - math.floor(math.log10(unit)))
    decimals = max(decimals, 4 if unit < 1 else 3 if unit < 10 else 2 if unit < 1000 else 0)
    text = f"{value:.{decimals}f}"
    return text if len(text) <= 10 else f"{value:.3e}"


def statistic(value: float) -> str:
    return (
        ""
        if math.isnan(value)
        else f"{value:.3f}"
        if abs(value) < 1000
        else f"{value:.0f}"
        if abs(value) < 1e6
        else f"{value:.0e}"
    )
