"""Changes to the text of a call, which refusals offer as remedies."""

import keyword
import re
from collections.abc import Iterable, Mapping
from functools import partial

from causalhd.errors import Edit
from causalhd.formula.spelling import DOT, QUOTED, split

Texts = Mapping[str, str]  # the formula, and keep= and absorb= if given


def written(name: str) -> str:
    """A column's name as a formula spells it."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def replacing(old: str, new: str) -> Edit:
    """Write `new` for the column or term `old`, also where "." brought it in."""
    return partial(_replace, old, new)


def dropping(terms: Iterable[str]) -> Edit:
    """Take some terms out of the controls."""
    return partial(_drop, tuple(terms))


def _replace(old: str, new: str, texts: Texts) -> dict[str, str | None]:
    spaced = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", old))).replace(r"\*\s*\*", r"(?:\*\*|\^)")
    pattern = re.compile(rf"(`{re.escape(old.strip('`'))}`|(?<![\w.]){spaced}(?![\w(]))|{QUOTED}")
    changed = {role: pattern.sub(lambda found: new if found[1] else found[0], text) for role, text in texts.items()}
    parts = split(texts["formula"], r"\|")
    if changed == texts and len(parts) > 1:
        parts[1] += f" - {old} + {new}"
        changed["formula"] = " | ".join(parts)
    return {**changed}


def _drop(terms: tuple[str, ...], texts: Texts) -> dict[str, str | None]:
    head, *rest = split(texts["formula"], r"\|")
    controls = _without(terms, rest[0]) if rest else ""
    parts = [head, controls or "1", *rest[1:]] if controls or rest[1:] else [head]
    return {"formula": " | ".join(parts), "keep": _without(terms, texts.get("keep", "")) or None}


def _without(terms: tuple[str, ...], text: str) -> str:
    """A term that is not spelt out, as in "." or "a*b", is subtracted."""
    unwanted = {"".join(term.split()): term for term in terms}
    pieces = {"".join(piece.split()): piece for piece in split(text, r"\+")}
    left = " + ".join(piece for key, piece in pieces.items() if key not in unwanted)
    if not re.search(rf"[*^/#]|{DOT}", left):
        return left
    return " - ".join([left, *(term for key, term in unwanted.items() if key not in pieces)])
