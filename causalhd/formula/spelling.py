"""The spellings of R, fixest and Stata, put into this grammar before it is parsed."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection

QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
TILDE = "~(?!=)"  # in Stata, ~= means "is not"
DOT = r"(?<![\w.])\.(?![\w.])"  # the one that stands for all other columns
_ATOM = r"[\w.]+"  # in blanked text, also a quoted name or a whole call
_STATA_PREFIX = re.compile(r"(i|c|i?b(\d+))\.(.+)")
_R_INFIX = {"%in%": "inlist({}, {})", "%%": "({} % {})", "%/%": "({} // {})"}
_R_OPERAND = rf"{_ATOM}(?:\s*\^\s*-?{_ATOM})*"
_R_LOGIC = {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "!": " not ", "~=": "!=", "^": "**"}


def _blank(pattern: str, text: str) -> str:
    return re.sub(pattern, lambda match: "_" * len(match[0]), text)


def blanked(text: str, *, groups: bool = False) -> str:
    """The text with underscores for what is quoted or a call's arguments, and if asked for all in parentheses."""
    text = _blank(r"\{[^{}]*\}", _blank(QUOTED, text))
    letters, opened = list(text), []
    for bracket in re.finditer(r"[()]", text):
        if bracket[0] == "(":
            opened.append(bracket.start())
        elif opened:
            start = opened.pop()
            if groups or re.fullmatch(r"[\w.]", text[start - 1 : start]):
                letters[start : bracket.end()] = "_" * (bracket.end() - start)
    return "".join(letters)


def split(text: str, separator: str) -> list[str]:
    """The pieces between separators that are in no quotes or parentheses."""
    cuts = [0, *(at for match in re.finditer(separator, blanked(text, groups=True)) for at in match.span()), len(text)]
    return [text[start:end].strip() for start, end in zip(cuts[::2], cuts[1::2])]


def _rewritten(pattern: str, rewrite: Callable[[str], str], text: str) -> str:
    """Like `re.sub`, but blind to what is quoted or inside a call."""
    for match in reversed(list(re.finditer(pattern, blanked(text)))):
        text = text[: match.start()] + rewrite(text[match.start() : match.end()]) + text[match.end() :]
    return text


def without_packages(text: str) -> str:
    """R's `splines::ns(x, 3)` is `ns(x, 3)`."""
    return re.sub(rf"({QUOTED})|\w+::(?=[\w.]+\()", lambda match: match[1] or "", text) if "::" in text else text


def from_stata(text: str, columns: Collection[str]) -> str:
    """Factor variables: `i.k`, `ib2.k`, `c.x`, `a#b` and `a##b`. A column that has such a name stays itself."""
    if not re.search(r"#|\b(i|c|i?b\d+)\.", text):
        return text

    def factor(atom: str) -> str:
        prefixed = None if atom in columns else _STATA_PREFIX.fullmatch(atom)
        if prefixed is None:
            return f"C({atom})"
        kind, base, name = prefixed.groups()
        if kind == "c":
            return name
        return f"C({name}, Treatment({base}))" if base else f"C({name})"

    def product(factors: tuple[list[str], ...]) -> str:
        powers = Counter(itertools.chain(*factors))
        return ":".join(f if k == 1 or f.startswith("C(") else f"I({f}**{k})" for f, k in powers.items())

    def terms(chain: str) -> str:
        if len(split(chain, "#")) == 1:
            return factor(chain) if chain not in columns and _STATA_PREFIX.fullmatch(chain) else chain
        parts = [[factor(atom) for atom in split(part, "#")] for part in split(chain, "##")]
        subsets = (chosen for size in range(len(parts)) for chosen in itertools.combinations(parts, size + 1))
        return f"({' + '.join(map(product, subsets))})"

    return _rewritten(rf"{_ATOM}(?:\s*##?\s*{_ATOM})*", terms, text)


def from_fixest(text: str) -> str:
    """Fixed effects: `a^b` crosses two factors, `g[x]` adds a slope in each group, and `g[[x]]` is the slope alone."""

    def terms(chain: str) -> str:
        crossed, *slopes = (piece for piece in split(chain, r"[\[\],]+") if piece)
        factors = split(crossed, r"\^")
        if len(factors) == 1 and not slopes:
            return chain
        group = ":".join(f if f.startswith("C(") else f"C({f})" for f in factors)
        levels = [] if "[[" in chain else [group]
        return f"({' + '.join([*levels, *(f'{group}:({slope})' for slope in slopes)])})"

    chain = rf"{_ATOM}(?:\s*\^\s*(?!\d){_ATOM})*(?:\[\[?[^\[\]]+\]\]?)?"
    summed = _rewritten(chain, terms, text.strip().lstrip("~"))
    return _rewritten(r"(?<=[\w)])[\s,]+(?=[\w(])", lambda _: " + ", summed)  # Stata lists them with spaces


def from_r(text: str) -> str:
    """An expression without quotes, in Python's spelling and with R's precedence: `&` binds less than `>`."""
    text = re.sub(r"\b(as|is|na|include)\.(?=[a-z])", r"\1_", text)
    if not re.search(r"[\[{]", text):  # there a colon is Python's
        text = re.sub(r"(?<![\w.])(-?\d+):(-?\d+)\b", _sequence, text)
    while infix := re.search("|".join(_R_INFIX), text):
        before, after = text[: infix.start()], text[infix.end() :]
        left = re.search(rf"((?<=[(,=<>&|])\s*-)?{_R_OPERAND}\s*$", blanked(before, groups=True))
        right = re.match(rf"\s*(\[[^\]]*\]|-?{_R_OPERAND})", blanked(after, groups=True))
        if left is None or right is None:
            raise SyntaxError(f"{infix[0]} needs a value on each side")
        joined = _R_INFIX[infix[0]].format(before[left.start() :], after[: right.end()])
        text = before[: left.start()] + joined + after[right.end() :]
    return re.sub(r"&&?|\|\|?|!(?!=)|~=|\^", lambda match: _R_LOGIC[match[0]], text)


def _sequence(ends: re.Match[str]) -> str:
    low, high = sorted(map(int, ends.groups()))
    return f"range({low}, {high + 1})"
