"""The outcome `Surv(time, event)`, read into its parts."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

from causalhd.errors import CausalError
from causalhd.formula.columns import code_name
from causalhd.formula.edits import replacing
from causalhd.formula.factors import Factor, lookup
from causalhd.formula.spelling import split
from causalhd.formula.terms import Term, parse_terms

_SHAPE = "Write Surv(time, event), and if need be name the code for censoring, as in Surv(time, event, censored=1)."


@dataclass(frozen=True)
class Surv:
    """`censored` holds the names of the event's codes that mean censoring, if the formula gives them."""

    text: str
    time: Factor
    event: Factor
    censored: tuple[str, ...] | None

    def censoring(self, code: object) -> str:
        """Its text with this code for censoring."""
        return f"Surv({self.time.text}, {self.event.text}, censored={code!r})"


def is_survival(term: Term) -> bool:
    return len(term) == 1 and term[0].code.startswith("Surv(")


def read_survival(term: Term, columns: Sequence[str]) -> Surv:
    text, unnamed, named = term[0].text, [], {}
    for argument in split(text.partition("(")[2].rpartition(")")[0], ","):
        if keyword := re.fullmatch(r"(\w+)\s*=(?!=)\s*(.*)", argument, re.DOTALL):
            named[keyword[1]] = keyword[2]
        else:
            unnamed.append(argument)
    if len(unnamed) == 3:
        start, stop, event = unnamed
        raise CausalError(
            f"{text} has delayed entry or several rows for a subject, and neither is supported. With one row for "
            "each subject, and a clock that starts on entry, give the time since then.",
            edits=[replacing(text, f"Surv({stop} - {start}, {event})")],
        )
    wanted = [role for role in ("time", "event") if role not in named]
    if len(wanted) != len(unnamed) or named.keys() - {"time", "event", "censored"}:
        raise CausalError(f"Cannot read the outcome {text}. Only right-censored times are supported. {_SHAPE}")
    named |= dict(zip(wanted, unnamed))
    censored = _codes(named["censored"]) if "censored" in named else None
    return Surv(text, _factor(named["time"], columns), _factor(named["event"], columns), censored)


def _factor(text: str, columns: Sequence[str]) -> Factor:
    return lookup(text.strip("`")) if text.strip("`") in columns else parse_terms(f"I({text})", columns)[0][0]


def _codes(text: str) -> tuple[str, ...]:
    try:
        codes = ast.literal_eval(text.removeprefix("c"))
    except (ValueError, SyntaxError):
        raise CausalError(f"censored= takes a code of the event or a list of them, not {text}. {_SHAPE}") from None
    return tuple(map(code_name, codes if isinstance(codes, list | tuple) else [codes]))
