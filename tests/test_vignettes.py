"""Every Python block of every vignette runs, in order."""

import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

matplotlib.use("agg")
ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("path", sorted(ROOT.glob("vignettes/*.md")), ids=lambda path: path.stem)
def test_a_vignette_runs_and_prints_a_summary(path, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in re.findall(r"^```python\n(.*?)^```", path.read_text(), re.DOTALL | re.MULTILINE):
        exec(compile(block, path.name, "exec"), namespace)
    plt.close("all")
    assert "std err" in capsys.readouterr().out
