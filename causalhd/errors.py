"""Refusals, and the phrases that they share."""

import difflib
import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real


class CausalError(ValueError):
    """The base of every refusal. The message names the cause and a remedy.

    `remedies` are changes to the arguments of `fit`, the best first, such as `{"trim": "auto"}`; None removes
    an argument. `fit` tries them, and ends the message with the first call that works.
    """

    def __init__(self, message: str, *remedies: Mapping[str, object]) -> None:
        super().__init__(message)
        self.remedies = remedies


class ConvergenceError(CausalError):
    """A solver stopped short of its optimality conditions."""


def nearest(name: object, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known name, or nothing."""
    folded = {candidate.strip().casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(str(name).strip().casefold(), folded, n=1, cutoff=0.5)
    return f" Did you mean {folded[matches[0]]!r}?" if matches else ""


def listing(names: Iterable[object], most: int = 6) -> str:
    """Names joined by commas, cut short after `most`."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, noun: str) -> str:
    """'1 row', '2,000 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require_between(option: str, value: object, low: float, high: float = math.inf) -> None:
    """Refuse anything but a number strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low < float(value) < high:
        wanted = f"above {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise CausalError(f"{option}= must be a number {wanted}, not {value!r}.")


def require_count(option: str, value: object, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise CausalError(f"{option}= must be a whole number of at least {least}, not {value!r}.")
