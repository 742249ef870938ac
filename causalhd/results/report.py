"""The contents of a summary, and the ways to show it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from causalhd.results.block import Block
from causalhd.storage import Stored

if TYPE_CHECKING:
    from causalhd.results.summary import Summary


class Shown(Stored):
    """Whatever has a `summary` shows it at a prompt and in a notebook."""

    def summary(self) -> "Summary":
        """The printed table, with `as_text`, `as_html`, `as_latex` and `as_csv`."""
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
