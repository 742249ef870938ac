"""The parts of the manual that are written from the package, so that they cannot go stale."""

import importlib
import inspect
import pkgutil

import causalhd as chd
from causalhd.catalogue import option_help
from causalhd.registry import REGISTRY
from causalhd.results.summary import Summary
from causalhd.results.table_formats import ModelTable
from causalhd.storage import Stored

PAGES = {"one_unit": "panels", "synthetic": "panels", "did": "panels", "rd": "panels"}  # if not the family's name
ARGUMENTS = {"cluster", "weights", "keep", "absorb", "propensity"}  # of `fit`, among what a method supports
FOR_CONTRIBUTORS = ("register", "Design", "Estimate")


def filled(markdown):
    """A page with each marker, such as `<!-- methods -->`, replaced by what the function of that name writes."""
    for part in (methods, options, functions, extending, verbs):
        marker = f"<!-- {part.__name__} -->"
        if marker in markdown:
            markdown = markdown.replace(marker, part())
    return markdown


def methods():
    rows = [
        [f"[`{name}`](options.md#{name})", ", ".join(m.estimands), ", ".join(m.treatments), m.use_when]
        for name, m in chd.methods().iterrows()
    ]
    return _table(["Method", "Estimands", "Treatments", "Use when"], rows)


def options():
    return "\n\n".join(_method(REGISTRY[name]) for name in chd.methods().index)


def functions():
    named = [getattr(chd, name) for name in chd.__all__ if name not in FOR_CONTRIBUTORS]
    named = [own for own in named if inspect.isfunction(own)]
    named.sort(key=lambda own: (own is not chd.fit, own.__name__.endswith("forest")))
    data = [getattr(chd.datasets, name) for name in chd.datasets.__all__]
    return "\n\n".join([_documented([*named, chd.CausalError]), "## `chd.datasets`", _documented(data, level=3)])


def extending():
    return _documented([getattr(chd, name) for name in FOR_CONTRIBUTORS], level=3)


def verbs():
    """Whatever a user is handed can be saved or shown as a table. Fits come first, and a class before its heirs."""
    found = {Summary}
    for package in (chd.results, chd.generalized):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            members = inspect.getmembers(importlib.import_module(module.name), inspect.isclass)
            found |= {own for _, own in members if own is not Stored and issubclass(own, Stored | ModelTable)}
    fits = sorted((own for own in found if issubclass(own, chd.Results)), key=_lineage)
    shared = [own for own in reversed(chd.Results.__mro__[1:]) if own in found]
    others = sorted(found - {*fits, *shared}, key=lambda own: own.__name__)
    sections = {"Shared by results": [Stored, *shared], "Fits": fits, "Other results": others}
    return "\n\n".join(f"## {title}\n\n{_documented(classes, level=3)}" for title, classes in sections.items())


def _lineage(own):
    return [base.__name__ for base in reversed(own.__mro__)]


def _documented(objects, level=2):
    """As directives of mkdocstrings."""
    return "\n\n".join(
        f"::: {own.__module__}.{own.__qualname__}\n    options: {{ heading_level: {level} }}" for own in objects
    )


def _method(method):
    family = method.function.__module__.split(".")[2]
    page = "matching" if method.name == "matching" else PAGES.get(family, family)
    described = option_help(method)
    rows = [
        [
            f"`{name}`",
            "required" if default is inspect.Parameter.empty else f"`{default!r}`",
            f"`{method.preset[name]!r}`" if name in method.preset else "",
            described[name],
        ]
        for name, default in method.options.items()
    ]
    takes = ", ".join(f"`{name}=`" for name in method.supports if name in ARGUMENTS) or "none"
    facts = [
        f"- Estimands: {', '.join(f'`{name}`' for name in method.estimands)}",
        f"- Treatments: {', '.join(method.treatments)}. Instruments: {method.instrument}",
        f"- Of the arguments that differ by method, it takes: {takes}",
        f"- Source: {method.citation}",
    ]
    summary = inspect.getdoc(method.function).partition("Args:")[0].strip()
    return "\n\n".join(
        [
            f"## {method.name}",
            f"[{method.title}](methods/{page}.md). {summary}",
            "\n".join(facts),
            _table(["Option", "Default", "Published", "Meaning"], rows),
        ]
    )


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)
