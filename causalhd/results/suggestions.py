"""Calls of `fit` written out, to end a refusal with."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from causalhd.catalogue import find_method
from causalhd.errors import CausalError
from causalhd.registry import OPTIONAL_ARGUMENTS
from causalhd.results.fitted import Fitted

_DEFAULTS = {"method": "auto", "published": False, "seed": 0}


def refitting(result: Fitted, verb: str, *changes: Mapping[str, Any]) -> str:
    """The end of a verb's refusal: the fit with the first of the changes that suits its design, then the verb."""
    run, design = result.run, result.design
    for change in changes if run.arguments is not None else ():
        method = find_method(change.get("method", run.method))
        if method.name != run.method and not run.entry.unconfounded:
            continue  # another method would rest on another assumption
        options = {"published": run.published, **run.chosen} if method.name == run.method else {}
        options |= {k: design.sources.get(k, design.per_row[k]) for k in method.per_row if k in design.per_row}
        given = {"formula": run.formula, "method": method.name, **(run.arguments or {}), **options, **change}
        arguments = {name: value for name, value in given.items() if value is not None}
        try:
            method.require_features(k for k in OPTIONAL_ARGUMENTS if k in arguments)
        except CausalError:
            continue
        if not method.obstacle(design, arguments.get("estimand")):
            return f" Try: {written_call(arguments)}{verb}"
    return ""


def other_methods(result: Fitted, *names: str) -> list[dict[str, Any]]:
    """Changes to each of some methods: for the same estimand if one has it, else for their default."""
    return [{"method": name, "estimand": estimand} for estimand in (result.estimand, None) for name in names]


def doubly_robust_methods(result: Fitted) -> list[dict[str, Any]]:
    """Changes to the methods that have both weights and arms' means: for two arms, and for more."""
    return other_methods(result, "lasso_aipw", "farrell")


def written_call(arguments: dict[str, Any], function: str = "fit") -> str:
    shown = [repr(arguments.pop("formula")), "data", *_written_arguments(arguments, _DEFAULTS)]
    return f"chd.{function}({', '.join(shown)})"


def written_verb(verb: Callable[..., Any], **arguments: Any) -> str:
    """Such as ".policy(cost=2)", to follow a call."""
    defaults = {name: parameter.default for name, parameter in inspect.signature(verb).parameters.items()}
    return f".{verb.__name__}({', '.join(_written_arguments(arguments, defaults))})"


def _written_arguments(arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> list[str]:
    """Those that are not at their defaults. An object, such as a learner, stands under its own name."""
    shown = []
    for name, given in arguments.items():
        value = given.item() if isinstance(given, np.generic) else given
        if not _is_literal(value):
            shown.append(f"{name}={name}")
        elif name not in defaults or value != defaults[name]:
            shown.append(f"{name}={value!r}")
    return shown


def _is_literal(value: object) -> bool:
    if isinstance(value, dict):
        return _is_literal(list(value.items()))
    if isinstance(value, list | tuple):
        return len(value) <= 20 and all(map(_is_literal, value))
    return value is None or type(value) in (str, int, float, bool)
