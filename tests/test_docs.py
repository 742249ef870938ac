"""Every example of the README and the manual runs, and the reference lacks nothing."""

import doctest
import html
import inspect
import pkgutil
import re
from functools import cache
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest
import statsmodels.formula.api as smf

import causalhd as chd
from causalhd.registry import REGISTRY
from causalhd.results.plots.kinds import PLOTS
from docs.generated import filled
from tests.contract.cases import once

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SHOWN = {"several-outcomes": "nettfa, pira", "randomization": "all 1,024", "survival": "rmst", "missing": "Rubin"}


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_readme_shows_its_real_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    text = (ROOT / "README.md").read_text()
    exec(blocks(text, "python")[0], {})
    plt.close("all")
    assert capsys.readouterr().out == blocks(text, "text")[0]
    assert (tmp_path / "by_income.png").stat().st_size > 0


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
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.stem
)
def test_every_example_of_a_page_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    namespace = {"chd": chd, "__name__": "example"}
    try:
        for block in blocks(page.read_text(), "python"):
            exec(compile(block, page.name, "exec"), namespace)
    finally:
        REGISTRY.pop("least_squares", None)
        plt.close("all")
    assert SHOWN.get(page.stem, "") in capsys.readouterr().out


def test_no_example_hides_behind_another_fence():
    """A fence that is indented, unlabelled or labelled otherwise would not be run."""
    for page in [*PAGES, *ROOT.glob("vignettes/*.md"), *ROOT.glob("data/*.md")]:
        fences = re.findall(r"^\s*?( *(?:```|~~~).*)$", page.read_text(), re.MULTILINE)
        assert set(fences[::2]) <= {"```python", "```text", "```sh"}, page.name
        assert fences[1::2] == ["```"] * len(fences[::2]), page.name


@cache
def generated(page):
    return filled((ROOT / "docs" / page).read_text())


def is_documented(thing):
    return f"::: {thing.__module__}.{thing.__qualname__}\n" in generated("reference.md") + generated("verbs.md")


def test_the_reference_has_every_public_name():
    for package in (chd, chd.datasets):
        public = [getattr(package, name) for name in package.__all__]
        assert [own for own in public if not inspect.ismodule(own) and not (is_documented(own) and own.__doc__)] == []
    arguments = inspect.signature(chd.fit).parameters
    assert [name for name in arguments if f"{name}: " not in chd.fit.__doc__] == []


@pytest.mark.parametrize("name", chd.methods().index)
def test_the_reference_has_every_option(name):
    section = generated("options.md").split(f"## {name}\n")[1].split("\n## ")[0]
    rows = dict(re.findall(r"^\| `(\w+)` \|.*\| (.*) \|$", section, re.MULTILINE))
    assert list(rows) == list(REGISTRY[name].options)
    assert all(meaning.endswith(".") for meaning in rows.values())  # so no description was cut short
    assert all(f"{option}: " in chd.methods(name) for option in rows)


@once()
def test_the_reference_has_every_verb_of_a_fit(case):
    kind = type(case.baseline())
    verbs = [(base, name) for base in kind.__mro__[:-1] for name in vars(base) if not name.startswith("_")]
    assert [(base, name) for base, name in verbs if not is_documented(base)] == []


def test_every_verb_of_every_result_is_described():
    """A class method only constructs, and a lambda is another name for a verb."""
    for kind in map(pkgutil.resolve_name, re.findall(r"^::: (\S+)", generated("verbs.md"), re.MULTILINE)):
        for name, member in vars(kind).items():
            function = getattr(member, "fget", getattr(member, "func", member))
            if inspect.isfunction(function) and not name.startswith("_") and function.__name__ != "<lambda>":
                assert inspect.getdoc(getattr(kind, name)), f"{kind.__name__}.{name}"


def test_the_manual_has_every_plot():
    assert [kind for kind in PLOTS if f"`{kind}`" not in (ROOT / "docs/results.md").read_text()] == []


def test_the_list_of_methods_shows_its_advice_in_full():
    table = chd.methods()
    printed = " ".join(str(table).split())
    assert all(advice in printed for advice in table.use_when)
    assert all(html.escape(advice, quote=False) in table._repr_html_() for advice in table.use_when)
    assert max(map(len, str(table).splitlines())) <= 80
