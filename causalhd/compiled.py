"""The one way that kernels are compiled.

Kernels are serial and release the GIL; threads come from `parallel`. Kernels that call each other
share a file, because numba does not notice that a cached callee in another file has changed.
"""

import contextlib
from collections.abc import Callable
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Sums may be reordered; NaN and inf keep their meaning."""
    compiled = numba.njit(nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy", no_cfunc_wrapper=True)(
        function
    )
    # numba raises where no cache folder is writable; such a machine compiles in every process.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(F, compiled)
