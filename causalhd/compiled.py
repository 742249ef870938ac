"""The one way that kernels are compiled. They are serial and release the GIL; threads come from `parallel`."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba.core import caching, config, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

F = TypeVar("F", bound=Callable[..., object])

_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: F) -> F:
    """Compile on first use and cache on disk. Sums may be reordered; NaN and inf keep their meaning.

    A kernel may call others of its own folder.
    """
    # numba names a cache after the function, and would not notice that a callee in another file has changed.
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):x}"
    compiled = _Kernel(function, targetoptions=dict(_OPTIONS))
    # numba raises where no cache folder is writable; such a machine compiles in every process.
    with suppress(RuntimeError, OSError):
        compiled._cache = _Cache(function)
    return cast(F, compiled)


class _Kernel(CPUDispatcher):
    """What `numba.njit` returns, but compiled under NUMBA_DISABLE_JIT too: intrinsics cannot run as Python."""

    def compile(self, sig: Any) -> Any:
        # numba's own versions of numpy's functions obey the switch, so it is off for as long as this takes.
        with global_compiler_lock:
            disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
            try:
                return super().compile(sig)
            finally:
                config.DISABLE_JIT = disabled


class _Cache(caching.FunctionCache):
    """A cache that only saves time: what cannot be read is compiled again, and what cannot be written is not kept."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # saving reads the index first, which may be damaged and read-only
            super().save_overload(sig, data)


class _CheckedFiles(caching.IndexDataCacheFile):
    """numba runs any machine code that unpickles, though it be damaged or another signature's."""

    def save(self, key: Any, data: Any) -> None:
        content = serialize.dumps((key, data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        if (saved := super().load(key)) is None:
            return None
        checksum, content = saved
        if zlib.crc32(content) != checksum:
            return None
        saved_key, data = pickle.loads(content)
        return data if saved_key == key else None


@cache
def _checksum(folder: Path) -> int:
    sources = (path.read_bytes() for path in sorted(folder.glob("*.py")))
    return zlib.crc32(b"".join(source for source in sources if b"@kernel" in source or b"@intrinsic" in source))
