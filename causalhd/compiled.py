"""The one way that kernels are compiled. They are serial and release the GIL; threads come from `parallel`."""

import contextlib
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Sums may be reordered; NaN and inf keep their meaning.

    A kernel may call others of its own folder.
    """
    # numba names a cache after the function, and would not notice that a callee in another file has changed.
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):x}"
    compiled = numba.njit(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy", no_cfunc_wrapper=True)(
        function
    )
    # numba raises where no cache folder is writable; such a machine compiles in every process.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)


@cache
def _checksum(folder: Path) -> int:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return zlib.crc32(b"".join(source for source in sources if b"@kernel" in source or b"@intrinsic" in source))
