"""The steps that bring a stored state from each format to the next."""

from collections.abc import Callable, Mapping
from typing import Any

from causalhd.errors import CausalError
from causalhd.storage import format_1
from causalhd.storage.state import Record, from_state, records_in

FORMAT = 2

# For each format, by kind, what edits a record in place. A record's parts have had their step before it.
STEPS: dict[int, Mapping[str, Callable[[Record], None]]] = {1: format_1.STEPS}


def restore(version: int, state: Record) -> Any:
    """The object that a state describes. Saved files name this function, so it must not move."""
    if version > FORMAT:
        raise CausalError(
            f"This result was saved in format {version}, and this causalhd reads formats up to {FORMAT}. "
            "Upgrade causalhd."
        )
    for earlier in range(version, FORMAT):
        for record in records_in(state):
            if step := STEPS[earlier].get(record.kind):
                step(record)
    return from_state(state)
