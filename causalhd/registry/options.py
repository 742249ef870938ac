"""The options that a user gives a method: their checks, and the values to run with."""

import inspect
from collections.abc import Mapping
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from causalhd.errors import MISTYPED_OPTION, CausalError, as_a_switch, closest, listing, nearest
from causalhd.registry.method import REGISTRY, Method, by_methods
from causalhd.registry.vocabulary import ARGUMENTS_OF_FIT
from causalhd.synonyms import argument_named


def check_options(method: Method, options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if name not in method.options:
            raise _no_option(method, name, value)
        _check_choice(name, value, method.annotations.get(name))


def _no_option(method: Method, name: str, value: object) -> CausalError:
    others = [other.name for other in REGISTRY.values() if name in other.options]
    remedies: list[dict[str, object]]
    if name == "target" and not method.unconfounded:  # another method would rest on another assumption
        hint, remedies = " Its interval has no part for how effects differ between rows.", [{name: None}]
    elif name == "target":
        hint, remedies = " It estimates a coefficient, not an average effect.", [{"method": "auto"}, {name: None}]
    elif others:
        likeliest = sorted(others, key=lambda other: other != "dml")  # folds and learners are its habits
        hint, remedies = f" It belongs to {listing(others)}.", [*by_methods(likeliest), {name: None}]
    else:
        ours = argument_named(name)
        meant = [ours] if ours else closest(name, [*method.options, *ARGUMENTS_OF_FIT], MISTYPED_OPTION)
        hint, remedies = nearest(name, meant, 0), [{name: None, other: value} for other in meant]
        remedies = remedies or [{name: None}]
    return CausalError(
        f"{method.name} has no option {name!r}.{hint} Its options are: {listing(method.options, 99) or 'none'}.",
        *remedies,
    )


def settings(method: Method, options: Mapping[str, Any], published: bool) -> dict[str, Any]:
    """The options to run with. An explicit one overrides the published value."""
    check_options(method, options)
    for name, default in method.options.items():
        if default is inspect.Parameter.empty and options.get(name) is None:
            raise CausalError(f"{method.name} needs {name}=. See methods({method.name!r}).")
    return (method.preset if published else {}) | dict(options)


def corrects_small_samples(options: Mapping[str, Any]) -> bool:
    return options.get("small_sample") in (True, None)


def _check_choice(name: str, value: object, hint: Any) -> None:
    """Enforce the annotations that list every allowed value: `bool`, `Literal` and None."""
    choices: list[object] = []
    for part in get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,):
        if part is bool:
            choices += [True, False]
        elif part is type(None):
            choices.append(None)
        elif get_origin(part) is Literal:
            choices += get_args(part)
        else:
            return
    if not (value is None or np.isscalar(value)) or value not in choices:
        meant = closest(value, [choice for choice in choices if isinstance(choice, str)])
        raise CausalError(
            f"{name}= must be one of {listing(map(repr, choices), 99)}, not {value!r}.{nearest(value, meant, 0)}",
            *({name: choice} for choice in meant),
            *as_a_switch(name, value),
        )
