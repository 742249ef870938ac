"""Size limits, which are checked before anything is built."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from causalhd.errors import CausalError, TooLarge

MAX_COLUMNS = 100_000  # a formula that multiplies out to more is a slip
_SURELY_FITS = 2**26  # bytes; up to these, the system is not asked for its limits, which would slow a small fit
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_width(count: int) -> None:
    if count > MAX_COLUMNS:
        raise CausalError(
            f"The formula expands to {count:,} columns or more, and the limit is {MAX_COLUMNS:,}. "
            "Use fewer interactions, or absorb= for a factor with many levels."
        )


def usable_memory() -> int:
    """The machine's bytes, or fewer if a container or a job scheduler caps this process, which psutil does not see."""
    limits = [psutil.virtual_memory().total]
    for file in _cgroup_limit_files():
        with suppress(OSError, ValueError):  # a group without a cap has no such file, or "max" in it
            limits.append(int(file.read_text()))
    return min(limits)


def _cgroup_limit_files() -> list[Path]:
    """Where Linux keeps the caps on this process's control group and on those above it, which bind as well."""
    files = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        if not controllers:  # version 2
            files += [_CGROUPS / level / "memory.max" for level in (group, *group.parents)]
        elif "memory" in controllers.split(","):
            files += [_CGROUPS / "memory" / level / "memory.limit_in_bytes" for level in (group, *group.parents)]
    return files


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse, before it is built, anything past half of the usable memory."""
    if size > _SURELY_FITS and size > (limit := usable_memory() / 2):
        raise TooLarge(
            f"{what} would take {size / 2**30:,.1f} GB, and the limit is half of this machine's memory "
            f"or of its container's ({limit / 2**30:,.1f} GB). {remedy}"
        )


def require_dense(rows: int, columns: int, remedy: str = "Use fewer controls or rows.") -> None:
    require_memory(8 * rows * columns, f"A dense design of {rows:,} rows and {columns:,} columns", remedy)


def require_size(rows: int, columns: int) -> None:
    require_width(columns)
    require_dense(rows, columns, "Use fewer interactions or rows, or absorb= for a factor with many levels.")
