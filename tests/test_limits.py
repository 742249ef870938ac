"""Input past a size limit is refused at once, in a process that has almost no memory to spare."""

import json
import subprocess
import sys

import pytest

from causalhd import CausalError, limits

SCRIPT = """
import json, resource, time
import numpy as np, psutil
import causalhd as chd, causalhd.limits

def columns(rows, count):
    return {f"x{j}": np.broadcast_to(np.float64(j), rows) for j in range(count)}

ids = np.arange(20_000)
small = {"y": np.sin(ids), "d": ids % 2, "a": ids, "b": ids // 2, "x": np.cos(ids)}
too_many = chd.limits.usable_memory() // (8 * 60_000)  # rows for 60,000 columns
cases = {
    "cubes": ("x0 ~ x1 | .**3", columns(400, 400), {}),
    "a high power": ("x0 ~ x1 | (.)**40", columns(400, 400), {}),
    "a product of sums": ("x0 ~ x1 | (.)*(.)*(.)", columns(400, 400), {}),
    "crossed factors": ("y ~ d | C(a):C(b)", small, {}),
    "a polynomial": ("y ~ d | poly(x, 200000)", small, {}),
    "a spline": ("y ~ d | bs(x, df=200000)", small, {}),
    "a natural spline": ("y ~ d | ns(x, 200000)", small, {}),
    "kept terms": ("y ~ d", small, {"keep": "C(a):C(b)"}),
    "a tall design": ("x0 ~ x1 | .**2", columns(too_many, 350), {}),
    "a forest": ("y ~ d | x", small, {"method": "causal_forest", "num_trees": 10**9}),
}
chd.fit("y ~ d | x", small, "causal_forest", num_trees=50, n_jobs=1)  # loads the kernels
cap = psutil.Process().memory_info().vms + 2**28
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
found = {}
for name, (formula, data, options) in cases.items():
    start = time.process_time()
    try:
        chd.fit(formula, data, n_jobs=1, **options)
    except chd.CausalError as error:
        found[name] = str(error), time.process_time() - start
print(json.dumps(found))
"""
WIDE, LARGE = "limit is 100,000", "half of this machine's memory"
EXPECTED = {
    **dict.fromkeys(["cubes", "a high power", "a product of sums", "crossed factors", "kept terms"], WIDE),
    **dict.fromkeys(["a polynomial", "a spline", "a natural spline"], WIDE),
    **dict.fromkeys(["a tall design", "a forest"], LARGE),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's limit on address space")
def test_limits_are_refused_within_a_second_under_a_memory_cap():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    for name, limit in EXPECTED.items():
        message, seconds = found[name]
        assert limit in message, name
        assert seconds < 1, name


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 2**28}),
        ("0::/job/step", {"job/memory.max": 2**28, "job/step/memory.max": "max"}),
        ("4:memory:/docker/unseen\n1:cpu:/\n0::/", {"memory/memory.limit_in_bytes": 2**28}),
        ("4:memory:/job", {"memory/memory.limit_in_bytes": 2**63, "memory/job/memory.limit_in_bytes": 2**28}),
    ],
    ids=["a container", "a job", "a container, version 1", "a job, version 1"],
)
def test_a_control_groups_cap_counts(tmp_path, monkeypatch, membership, files):
    for name, content in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    limits.require_size(2**14, 2**10)
    with pytest.raises(CausalError, match="container"):
        limits.require_size(2**14 + 1, 2**10)
