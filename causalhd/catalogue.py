"""Finding a method by name, and describing them all."""

import inspect
import re
import textwrap
from collections.abc import Collection
from typing import Any

import pandas as pd

from causalhd.errors import CausalError, closest, listing, nearest
from causalhd.estimators import load_methods
from causalhd.registry import REGISTRY, Method
from causalhd.synonyms import method_pointer

_MISTYPED = 0.75  # of its letters, a misspelt name shares this much with the right one
_WIDTH = 80  # as of a summary
# The registry gives these to methods whose functions do not name them.
_SHARED_OPTIONS = {
    "small_sample": "Correct the error and its degrees of freedom for leverage, few clusters and skew.",
    "leverage_correction": "Take each residual as if its row had been left out (HC3).",
    "winsorize": "Rein in wild values of the controls, and offer more columns for skewed and nearly collinear ones.",
    "target": 'Whether the interval is for the effect in the "population" or in this "sample".',
}


def find_method(name: object) -> Method:
    load_methods()
    if isinstance(name, str) and name in REGISTRY:
        return REGISTRY[name]
    if pointer := method_pointer(name):
        raise CausalError(f"There is no method {name!r}. {pointer[0]} methods() lists them all.", pointer[1])
    meant = closest(str(name).removeprefix("teffects"), REGISTRY, _MISTYPED)
    raise CausalError(
        f"There is no method {name!r}.{nearest(name, meant, 0)} methods() lists them all.",
        *({"method": method} for method in (*meant, "auto")),
    )


def implied_method(options: Collection[str]) -> Method | None:
    """What "auto" means with these options: a running variable can only mean a cutoff, and units a panel."""
    load_methods()
    implied = [method for method in REGISTRY.values() if any(name in options for name in method.implied_by)]
    return min(implied, key=lambda method: len(method.implied_by), default=None)  # the narrowest claim wins


def lone_unit_method(history: int) -> Method:
    """What "auto" means for one treated unit with so many periods before treatment."""
    by_need = {method.lone_unit_history: method for method in REGISTRY.values()}
    return by_need[max(need for need in by_need if need is not None and need <= history)]


class Help(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


class Catalogue(pd.DataFrame):
    """A row for each method. It shows its advice in full, which pandas would cut short."""

    def __repr__(self) -> str:
        indent = max(map(len, self.index), default=0) + 2
        entries = (
            textwrap.fill(
                f"{row.use_when} [{', '.join(row.estimands)}]",
                _WIDTH,
                initial_indent=f"{name:{indent}}",
                subsequent_indent=" " * indent,
            )
            for name, row in self.iterrows()
        )
        return "\n".join([*entries, "", "Estimands are in brackets. methods(name) describes a method's options."])

    def _repr_html_(self) -> str:
        return self.to_html()


def option_help(method: Method) -> dict[str, str]:
    """What each option means, from the Args of the method's docstring."""
    arguments = (inspect.getdoc(method.function) or "").partition("Args:")[2]
    own = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE)
    described = _SHARED_OPTIONS | {name: " ".join(text.split()) for name, text in own}
    return {name: described[name] for name in method.options if name in described}


def methods(name: str | None = None) -> Any:
    """A data frame of every method; or, given a name, help on that method and its options."""
    load_methods()
    if name is not None:
        method = find_method(name)
        defaults = [k if v is inspect.Parameter.empty else f"{k}={v!r}" for k, v in method.options.items()]
        published = [f"{k}={v!r}" for k, v in method.preset.items()]
        shared = [f"    {k}: {text}" for k, text in option_help(method).items() if text == _SHARED_OPTIONS.get(k)]
        lines = [
            f"{method.name}: {method.title}. {method.citation}",
            "\n".join([inspect.getdoc(method.function) or "", *shared]),
            f"Defaults: {listing(defaults, 99) or 'no options'}",
            f"published=True sets: {listing(published, 99) or 'nothing'}",
        ]
        return Help("\n\n".join(lines))
    fields = ("estimands", "treatments", "instrument", "supports", "use_when", "citation")
    rows = {name: [getattr(method, field) for field in fields] for name, method in sorted(REGISTRY.items())}
    return Catalogue(pd.DataFrame.from_dict(rows, orient="index", columns=fields).rename_axis("method"))
