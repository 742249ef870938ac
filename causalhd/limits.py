"""Size limits, which are checked before anything is built."""

import psutil

from causalhd.errors import CausalError

MAX_COLUMNS = 100_000


def require_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise CausalError(
            f"The formula expands to {count:,} columns or more, and the limit is {MAX_COLUMNS:,}. "
            "Use fewer interactions, or absorb= for a factor with many levels."
        )


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse, before it is built, anything past half of the machine's memory."""
    if size > 2**26 and size > (limit := psutil.virtual_memory().total / 2):
        raise CausalError(
            f"{what} would take {size / 2**30:,.1f} GB, and the limit is half of this machine's memory "
            f"({limit / 2**30:,.1f} GB). {remedy}"
        )


def require_size(rows: int, columns: int) -> None:
    require_width(columns)
    require_memory(
        8 * rows * columns,
        f"A design of {rows:,} rows and {columns:,} columns",
        "Use fewer interactions or rows, or absorb= for a factor with many levels.",
    )
