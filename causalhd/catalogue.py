"""Finding a method by name, and describing them all."""

import inspect
from typing import Any

import pandas as pd

from causalhd.errors import CausalError, closest, listing, nearest
from causalhd.estimators import load_methods
from causalhd.registry import REGISTRY, Method
from causalhd.synonyms import method_pointer

_MISTYPED = 0.75  # of its letters, a misspelt name shares this much with the right one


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


class Help(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def methods(name: str | None = None) -> Any:
    """A data frame of every method; or, given a name, help on that method and its options."""
    load_methods()
    if name is not None:
        method = find_method(name)
        defaults = [k if v is inspect.Parameter.empty else f"{k}={v!r}" for k, v in method.options.items()]
        published = [f"{k}={v!r}" for k, v in method.preset.items()]
        lines = [
            f"{method.name}: {method.title}. {method.citation}",
            inspect.getdoc(method.function) or "",
            f"Defaults: {listing(defaults, 99) or 'no options'}",
            f"published=True sets: {listing(published, 99) or 'nothing'}",
        ]
        return Help("\n\n".join(lines))
    fields = ("estimands", "treatments", "instrument", "supports", "use_when", "citation")
    rows = {name: [getattr(method, field) for field in fields] for name, method in sorted(REGISTRY.items())}
    return pd.DataFrame.from_dict(rows, orient="index", columns=fields).rename_axis("method")
