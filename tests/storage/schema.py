"""The stored schema: each kind of record, with its fields."""

import json
from pathlib import Path

from causalhd.storage.migrations import FORMAT
from causalhd.storage.state import records_in, to_state

PINNED = Path(__file__).with_name(f"format_{FORMAT}.json")
SCHEMA = json.loads(PINNED.read_text())


def schema_of(*results):
    """Records of one kind that differ in their fields show as several lines."""
    found = {}
    for record in records_in([to_state(result) for result in results]):
        found.setdefault(record.kind, set()).add(" ".join(sorted(record.fields)))
    return {kind: "\n".join(sorted(fields)) for kind, fields in sorted(found.items())}


if __name__ == "__main__":  # python -m tests.storage.schema
    from tests.storage.released import FITS, members

    schema = schema_of(*members([make() for make in FITS.values()]).values())
    PINNED.write_text(json.dumps(schema, indent=1) + "\n")
