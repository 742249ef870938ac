"""Users' text, kept as text in LaTeX and in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line break it would start an optional argument
    "*": "{*}",
}


def latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in one_line(text))


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text)


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_number = re.fullmatch(r"-?(inf|[\d.,]+(e[-+]\d+)?)", cell)
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) and not is_number else cell


def as_csv(rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_inert(one_line(cell)) for cell in row] for row in rows)
    return text.getvalue()
