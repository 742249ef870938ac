"""Formula text to terms.

formulaic tokenises the text and builds the syntax tree. The tree is expanded here, because its own
expansion is quadratic in a long sum and cannot be stopped before a huge product is formed.
"""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultOperatorResolver
from formulaic.parser.algos import tokenize, tokens_to_ast
from formulaic.parser.types import Token

from causalhd.errors import CausalError, Edit, closest, listing, nearest
from causalhd.formula import expressions
from causalhd.formula.edits import dropping, replacing, written
from causalhd.formula.factors import Factor, lookup
from causalhd.formula.spelling import TILDE, from_stata, split, without_packages
from causalhd.limits import require_width

SHAPE = "Write 'outcome ~ treatment | controls', with instruments after a second bar."
MISTYPED = 0.8  # of its letters, a misspelt name shares this much with the right one

Term = tuple[Factor, ...]
_Terms = dict[frozenset[Factor], Term]  # ordered, and blind to the order of a term's factors


@dataclass(frozen=True)
class Roles:
    """The terms of each part of a formula."""

    outcome: Term
    treatments: tuple[Term, ...]
    controls: tuple[Term, ...]
    instruments: tuple[Term, ...]
    kept: tuple[Term, ...]
    swept: frozenset[str]  # columns that entered only through "."


def term_name(term: Term) -> str:
    return ":".join(factor.name for factor in term)


def term_text(term: Term) -> str:
    """As a formula spells it."""
    return ":".join(factor.text for factor in term)


def without_columns(names: Collection[str], terms: Iterable[Term]) -> Edit:
    """The edit that takes out of the controls every term that reads one of the columns."""
    return dropping(term_text(term) for term in terms if any(name in names for name in variables_of([term])))


def variables_of(terms: Iterable[Term]) -> list[str]:
    """The data columns that the terms read, in order of appearance."""
    return list(dict.fromkeys(name for term in terms for factor in term for name in factor.variables))


def require_columns(names: Iterable[str], columns: Sequence[str]) -> None:
    known = set(columns)
    for name in names:
        if name not in known:
            hint = nearest(name, columns) or f" The data have {listing(columns)}."
            # "x9" is one letter from "x1", so a call is offered only for what can be no other column.
            edits = [replacing(written(name), written(meant)) for meant in closest(name, columns, MISTYPED)]
            if re.match(r"[LFD]\d*\.", name) and name.partition(".")[2] in known:
                hint, edits = " Lags, leads and differences are not computed here: make the column first.", []
            elif len(columns) == 1 and name in columns[0]:
                hint = f" They have one column, {columns[0][:60]!r}: read the file again with its separator."
            elif sum(column.startswith(("Unnamed: ", "_duplicated_")) for column in columns) > len(columns) / 2:
                hint = " Most columns have no name: if a title stands above the header, skip it when reading."
            raise CausalError(f"There is no column {name!r} in the data.{hint}", edits=edits)


@lru_cache(maxsize=16)
def parse(
    formula: str, keep: str | None, columns: tuple[str, ...], reserved: tuple[str, ...], causal: bool = True
) -> Roles:
    """Read a formula. "." stands for the columns that have no other role and are not `reserved`.

    Unless it is `causal`, it is "y ~ x1 + x2" and has no treatment.
    """
    left, *right = _sides(formula, columns)
    if len(right) > 3:
        raise CausalError(f"The formula has {len(right)} parts after '~', and 3 is the most. {SHAPE}")
    if not causal and len(right) > 1:
        raise CausalError("This formula has no treatment, and so no '|'. Write it as 'y ~ x1 + x2'.")
    right = right if causal else [None, *right]
    outcomes, treatments = _expand(left, columns), _expand(right[0], columns) if causal else ()
    if len(outcomes) > 1:
        raise CausalError("Only fit() and compare() take several outcomes. Give one outcome here.")
    instruments = _expand(right[2], columns) if len(right) == 3 else ()
    if not outcomes or (causal and not treatments) or (len(right) == 3 and not instruments):
        raise CausalError(f"A formula needs one outcome, and no empty treatment or instrument part. {SHAPE}")

    roles = {"outcome": outcomes, "treatment": treatments, "instrument": instruments}
    taken = {*reserved, *variables_of(outcomes + treatments + instruments)}
    free = [name for name in columns if name not in taken]
    controls = _expand(right[1], columns, free) if len(right) > 1 else ()
    kept = _expand(_syntax_tree(keep, columns), columns, free) if keep else ()
    listed = {frozenset(term) for term in controls}
    controls += tuple(term for term in kept if frozenset(term) not in listed)
    _require_own_variables(roles, controls)
    swept = frozenset(name for name in variables_of(controls) if name not in formula or not name.strip())
    return Roles(outcomes[0], treatments, controls, instruments, kept, swept)


@lru_cache(maxsize=16)
def outcome_terms(formula: str, columns: tuple[str, ...]) -> tuple[Term, ...]:
    """Those on the left of a formula."""
    if not (terms := _expand(_sides(formula, columns)[0], columns)):
        raise CausalError(f"A formula needs one outcome, or several joined by '+'. {SHAPE}")
    return terms


@lru_cache(maxsize=1)
def _sides(formula: str, columns: tuple[str, ...]) -> tuple[Any, ...]:
    """The syntax trees of the left side, and of each part of the right."""
    _refuse_instruments_of_fixest(formula)
    tree = _syntax_tree(formula, columns)
    if _symbol(tree) != "~" or len(tree.args) != 2:
        raise CausalError(f"The formula {formula!r} has no outcome. {SHAPE}")
    return tree.args[0], *_parts(tree.args[1])


def _refuse_instruments_of_fixest(formula: str) -> None:
    """fixest writes 'y ~ controls | fixed effects | treatment ~ instruments'."""
    if formula.count("~") < 2 or len(sides := split(formula, TILDE)) != 3:
        return
    outcome, middle, instruments = sides
    *others, treatment = split(middle, r"\|")
    if others:
        remedy = {"formula": f"{outcome} ~ {treatment} | {others[0]} | {instruments}"}
        effects = {"absorb": others[1]} if len(others) > 1 else {}
        raise CausalError(f"A formula has one '~', and fixed effects go in absorb=. {SHAPE}", remedy | effects)


def _require_own_variables(roles: dict[str, tuple[Term, ...]], controls: tuple[Term, ...]) -> None:
    """Roles may share a variable, as in 'I(after - before) ~ d | before', but each term needs one of its own."""
    used = {role: set(variables_of(terms)) for role, terms in (roles | {"controls": controls}).items()}
    for role, terms in roles.items():
        others = {other: names for other, names in used.items() if other != role}
        for names in (variables_of([term]) for term in terms):
            if not all(any(name in theirs for theirs in others.values()) for name in names):
                continue
            other = next(other for other, theirs in others.items() if names[0] in theirs)
            if other != "controls":
                raise CausalError(f"{names[0]!r} is both the {role} and the {other}. Give it one role.")
            raise CausalError(
                f"{names[0]!r} is the {role} and also appears among the controls. Remove it there. "
                "For effects that vary with a control, use group_effects() or method='causal_forest'.",
                edits=[without_columns(names, controls)],
            )


def parse_terms(text: str, columns: Sequence[str]) -> tuple[Term, ...]:
    """The terms of one formula part, such as 'x1 + C(year)'."""
    return _expand(_syntax_tree(text, columns), columns, columns)


def _syntax_tree(text: str, columns: Sequence[str]) -> Any:
    if not isinstance(text, str) or not text.strip():
        raise CausalError(f"A formula is a piece of text, not {text!r}. {SHAPE}")
    try:
        tokens = list(tokenize(from_stata(without_packages(text), columns)))
        for token in tokens:
            if token.token == ".":
                token.kind = Token.Kind.OPERATOR
        tree = tokens_to_ast(tokens, DefaultOperatorResolver())
    except (FormulaicError, AttributeError, IndexError) as error:  # the last two: unbalanced brackets
        cause = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split("\n")[0]
        raise CausalError(
            f"Cannot read the formula {text[:200]!r}: {cause} {SHAPE} Put odd names in backticks."
        ) from None
    if tree is None:
        raise CausalError(f"The formula {text!r} is empty. {SHAPE}")
    return tree


def _symbol(node: Any) -> str | None:
    return None if isinstance(node, Token) else node.operator.symbol


def _parts(node: Any) -> list[Any]:
    return [part for side in node.args for part in _parts(side)] if _symbol(node) == "|" else [node]


def _expand(tree: Any, columns: Sequence[str], dot: Sequence[str] | None = None) -> tuple[Term, ...]:
    """Evaluate the tree with an explicit stack, since a sum of 5,000 terms is 5,000 levels deep."""
    known = set(columns)
    pending, values, factors = [(tree, False)], list[_Terms](), []
    while pending:
        node, ready = pending.pop()
        symbol = _symbol(node)
        if symbol is None:
            term = _leaf(node, known)
            factors.append(term)
            values.append(_collect([term]))
        elif symbol == ".":
            if dot is None:
                raise CausalError(f"'.' can stand only among the controls. {SHAPE}")
            values.append(_collect((lookup(name),) for name in dot))
        elif not ready:
            operands = node.args[:1] if symbol in ("**", "^") else node.args
            pending += [(node, True), *((operand, False) for operand in reversed(operands))]
        elif symbol in ("**", "^"):
            values.append(_power(values.pop(), node.args[1]))
        elif len(node.args) == 1 and symbol in "+-":
            values[-1] = values[-1] if symbol == "+" else {}
        elif len(node.args) == 2 and symbol not in "~|":
            right = values.pop()
            values.append(_combine(symbol, values.pop(), right))
        else:
            raise CausalError(f"'{symbol}' is out of place in the formula. {SHAPE}")
        require_width(len(values[-1]) if values else 0)
    require_columns(variables_of(factors), columns)
    return tuple(sorted(filter(None, values[0].values()), key=len))


def _leaf(token: Any, columns: Collection[str]) -> Term:
    if token.kind is Token.Kind.NAME:
        return (lookup(token.token),)
    if token.kind is Token.Kind.PYTHON:
        return (Factor(*expressions.read(token.token, columns)),)
    if token.token in ("0", "1"):
        return ()  # every model has an intercept
    raise CausalError(
        f"{token.token} is a constant, not a term. Put a column's name in backticks and arithmetic in I()."
    )


def _collect(terms: Iterable[Term]) -> _Terms:
    collected: _Terms = {}
    for term in terms:
        collected.setdefault(frozenset(term), term)
    return collected


def _product(terms: Iterable[Term]) -> Term:
    return tuple(dict.fromkeys(itertools.chain(*terms)))


def _crossed(left: _Terms, right: _Terms) -> Iterator[Term]:
    require_width(len(left) * len(right) - math.comb(len(left.keys() & right.keys()), 2))
    return map(_product, itertools.product(left.values(), right.values()))


def _combine(symbol: str, left: _Terms, right: _Terms) -> _Terms:
    if symbol == "+":
        left.update((key, term) for key, term in right.items() if key not in left)
        return left
    if symbol == "-":
        for key in right:
            left.pop(key, None)
        return left
    if symbol == ":":
        return _collect(_crossed(left, right))
    if symbol == "*":
        return _collect([*left.values(), *right.values(), *_crossed(left, right)])
    outer, nested = (left, right) if symbol == "/" else (right, left)
    return _collect([*outer.values(), *_crossed(_collect([_product(outer.values())]), nested)])


def _power(base: _Terms, exponent: Any) -> _Terms:
    if _symbol(exponent) is not None or not exponent.token.isdecimal() or int(exponent.token) < 1:
        raise CausalError("The power of a sum of terms must be a positive whole number. For arithmetic use I().")
    degree, terms = int(exponent.token), [term for term in base.values() if term]
    if len(terms) == 1 and degree > 1:
        name = term_name(terms[0])
        power = f"{term_text(terms[0])}**{degree}"
        raise CausalError(
            f"In a formula {name}**{degree} is just {name}. Write I({power}).", edits=[replacing(power, f"I({power})")]
        )
    orders = range(1, min(degree, len(terms)) + 1)
    for count in itertools.accumulate(math.comb(len(terms), order) for order in orders):
        require_width(count)
    return _collect(_product(chosen) for order in orders for chosen in itertools.combinations(terms, order))
