"""Refusals, and the phrases that they share."""

import difflib
import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real

MISTYPED_OPTION = 0.7  # of its letters, a misspelt option shares this much with the right one
Edit = Callable[[Mapping[str, str]], dict[str, str | None]]  # the formula, keep= and absorb=, to their new text


class CausalError(ValueError):
    """The base of every refusal. The message names the cause and a remedy.

    `remedies` are changes to the arguments of `fit`, the best first, such as `{"trim": "auto"}`; None removes
    an argument. `fit` tries them, and ends the message with the first call that works.

    Code that sees one term and not the whole formula gives `edits`, which `fit` turns into remedies.
    A refusal that passes out of a method, or of trimming, gains `last_resorts`, which are tried after both.
    """

    last_resorts: tuple[Mapping[str, object], ...] = ()

    def __init__(self, message: str, *remedies: Mapping[str, object], edits: Iterable[Edit] = ()) -> None:
        super().__init__(message)
        self.remedies = remedies
        self.edits = tuple(edits)


class ConvergenceError(CausalError):
    """A solver stopped short of its optimality conditions."""


class TooLarge(CausalError):
    """A fit would take too much memory. Its remedies are checked but not fitted, since they may be large too."""


def closest(name: object, known: Iterable[str], likeness: float = 0.5) -> list[str]:
    """The known name that is spelt most like this one, if any shares that much of it."""
    folded = {candidate.strip().casefold(): candidate for candidate in known}
    return [folded[match] for match in difflib.get_close_matches(str(name).strip().casefold(), folded, 1, likeness)]


def nearest(name: object, known: Iterable[str], likeness: float = 0.5) -> str:
    """A sentence that suggests the closest known name, or nothing."""
    return "".join(f" Did you mean {match!r}?" for match in closest(name, known, likeness))


def listing(names: Iterable[object], most: int = 6) -> str:
    """Names joined by commas, cut short after `most`."""
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def counted(count: int, noun: str) -> str:
    """'1 row', '2,000 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def require_between(option: str, value: object, low: float, high: float = math.inf, *, or_low: bool = False) -> None:
    """Refuse anything but a number strictly between `low` and `high`; with `or_low`, `low` itself will do."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not (low < float(value) < high or (or_low and value == low))
    ):
        wanted = f"between {low:g} and {high:g}"
        if high == math.inf:
            wanted = f"of at least {low:g}" if or_low else f"above {low:g}"
        raise CausalError(f"{option}= must be a number {wanted}, not {value!r}.", *_respelt(option, value))


def require_count(option: str, value: object, least: int = 1) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise CausalError(
            f"{option}= must be a whole number of at least {least}, not {value!r}.", *_respelt(option, value)
        )


def as_a_switch(option: str, value: object) -> list[dict[str, object]]:
    """The True or False that was meant by a word, and then the default. Leaving out top_up="no" would turn it on."""
    meant = {"true": True, "yes": True, "false": False, "no": False}.get(str(value).lower())
    return [{option: None}] if meant is None else [{option: meant}, {option: None}]


def _respelt(option: str, value: object) -> list[dict[str, object]]:
    """The number that was meant by "5" or 5.0, and then the default."""
    try:
        number = float(str(value))
    except ValueError:
        return [{option: None}]
    meant = int(number) if number.is_integer() else number
    return [{option: None}] if type(meant) is type(value) else [{option: meant}, {option: None}]
