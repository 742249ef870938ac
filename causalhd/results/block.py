"""One table of a summary, as plain text cells."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Block:
    """One table. The first column holds labels, the others numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
