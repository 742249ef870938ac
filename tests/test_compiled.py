"""Kernels give their answer whatever the state of numba's cache, and under NUMBA_DISABLE_JIT."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from numba.core import caching

SOURCE = """
from causalhd.compiled import kernel

@kernel
def doubled(x):
    return 2 * x
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Defines the kernel afresh, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernels.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(tmp_path / "kernels.py"), run_name="__main__")["doubled"]


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :]


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:-20], lambda _: b"junk" * 99, flipped])
def test_a_damaged_cache_is_replaced(load, tmp_path, files, damage):
    load()(1)
    (file,) = tmp_path.rglob(files)
    file.write_bytes(damage(file.read_bytes()))
    for hits in (0, 1):
        doubled = load()
        assert doubled(3) == 6
        assert doubled.stats.cache_hits.total() == hits


def test_another_signatures_code_is_not_run(load, tmp_path):
    load()(1), load()(1.5)
    integers, floats = sorted(tmp_path.rglob("*.nbc"))
    floats.write_bytes(integers.read_bytes())
    assert load()(1.25) == 2.5


def test_a_cache_that_cannot_be_written_is_done_without(load, tmp_path, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    defined_earlier = load()
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", full)
    assert defined_earlier(3) == load()(3) == 6
    assert not list(tmp_path.rglob("*.nbc"))


def test_kernels_are_compiled_under_disable_jit_and_the_users_functions_are_not(tmp_path):
    (tmp_path / "script.py").write_text("""
import numba, numpy as np
from causalhd.compiled import kernel
from causalhd.forest.lanes import dot, load

@kernel
def squares(x, shape):
    lanes = load(np.sort(x), 0, shape)
    return dot(lanes, lanes)

assert squares(np.arange(4.0), (0,) * 4) == 14
own = lambda: 1
assert numba.njit(own) is own
""")
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run([sys.executable, tmp_path / "script.py"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
