"""The examples that users copy first do what their pages say."""

import doctest
import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
import statsmodels.formula.api as smf

import causalhd as chd
from causalhd.registry import REGISTRY

ROOT = Path(__file__).parents[1]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_readme_shows_its_real_output(capsys):
    text = (ROOT / "README.md").read_text()
    exec(blocks(text, "python")[0], {})
    assert capsys.readouterr().out == blocks(text, "text")[0]


def test_the_readmes_six_lines_recover_the_job_training_experiment(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    namespace = {"chd": chd}
    exec(blocks((ROOT / "README.md").read_text(), "python")[1], namespace)
    plt.close("all")
    limits = namespace["table"].conf_int()
    assert ((limits[0] < 1794) & (limits[1] > 1794)).sum() == 6
    assert (tmp_path / "balance.png").stat().st_size > 0
    assert "hidden confounder" in capsys.readouterr().out


def test_adding_a_method_takes_one_function():
    example = {"__name__": "example"}
    try:
        exec(blocks((ROOT / "docs/adding-a-method.md").read_text(), "python")[0], example)
        data, formula = example["data"].iloc[:1000].assign(id=lambda t: t.index // 10), "nettfa ~ e401k | inc + age"
        ours = chd.compare(formula, data, cluster="id", num_trees=100)["least_squares"]
        plain = chd.fit(formula, data, "least_squares", cluster="id", small_sample=False)
    finally:
        REGISTRY.pop("least_squares", None)
    theirs = smf.ols(formula.replace("|", "+"), data).fit(cov_type="cluster", cov_kwds={"groups": data.id})
    assert ours.params["e401k"] == pytest.approx(theirs.params["e401k"])
    assert plain.bse["e401k"] < ours.bse["e401k"] < 1.01 * plain.bse["e401k"]
    assert plain.bse["e401k"] == pytest.approx(theirs.bse["e401k"] * (996 / 999) ** 0.5)  # it has (n - 1) / (n - k)


@pytest.mark.parametrize("name", chd.datasets.names())
def test_the_call_on_each_datasets_page_runs(name):
    *setup, call = blocks(chd.datasets.describe(name), "python")[0].replace("chd.fit(", "\0chd.fit(").split("\0")
    namespace = {"chd": chd}
    exec("".join(setup), namespace)
    assert (eval(call, namespace).bse > 0).all()


def test_the_example_in_the_docstring_of_fit():
    (example,) = doctest.DocTestFinder().find(chd.fit)
    assert doctest.DocTestRunner().run(example) == (0, 4)


@pytest.mark.parametrize(
    ("page", "shown"),
    [("several-outcomes", "nettfa, pira"), ("randomization", "all 1,024"), ("survival", "rmst"), ("missing", "Rubin")],
)
def test_a_guides_example_runs(page, shown, capsys):
    matplotlib.use("agg")
    exec(blocks((ROOT / "docs" / f"{page}.md").read_text(), "python")[0], {})
    plt.close("all")
    assert shown in capsys.readouterr().out
