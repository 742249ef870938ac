"""The terms of `absorb=`, read as groups and as slopes within groups."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.absorb import Slope
from causalhd.design.design import is_binary
from causalhd.design.table import Table, as_labels
from causalhd.errors import CausalError
from causalhd.formula.columns import Column
from causalhd.formula.edits import replacing
from causalhd.formula.factors import Factor, Value, evaluate, lookup
from causalhd.formula.matrix import Encoder
from causalhd.formula.spelling import from_fixest, split
from causalhd.formula.terms import Term, parse_terms, term_name, term_text, variables_of


@dataclass
class Effects:
    """Codes and slopes for every row of the data; they mean something only in the rows that they were read on."""

    factors: list[Array] = field(default_factory=list)
    slopes: list[Slope] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class AbsorbedTerms:
    """`labels` are the columns read as ids, and `columns` those read as a formula would."""

    def __init__(self, text: str | None, table: Table) -> None:
        self.terms = parse_terms(from_fixest(text), table.names) if text else ()
        self._table = table
        self._main_effects = _main_effects(text, table.names) if text else set()
        plain = [factor for term in self.terms for factor in term if _is_column(factor)]
        self.computed = [factor for term in self.terms for factor in term if not _is_column(factor)]
        self.labels = {name: as_labels(table.raw(name), name) for name in variables_of([tuple(plain)])}
        self.columns = {name: table.column(name) for name in variables_of([tuple(self.computed)])}

    @property
    def whole(self) -> list[str]:
        """The columns of which nothing is left."""
        return [term[0].variables[0] for term in self.terms if len(term) == 1 and _is_column(term[0])]

    def read(self, used: Array) -> Effects:
        effects = Effects()
        if not self.terms:
            return effects
        columns = {name: values[used] for name, values in self.columns.items()}
        quantities: set[Factor] = set()
        for term in sorted(self.terms, key=len, reverse=True):
            if len(term) == 1 and term[0] in quantities & self._main_effects:
                continue  # the slopes of 'C(g)*x' add up to the one on x
            values = {factor: evaluate(factor, columns, {}) for factor in term if factor in self.computed}
            sloped = self._sloped(term, values, used, effects.notes)
            groups = [factor for factor in term if factor not in sloped]
            codes = np.zeros(len(used), dtype=np.int64)
            codes[used] = _crossed([self._codes(factor, values, used) for factor in groups])
            if not sloped:
                effects.factors.append(codes)
                continue
            quantities.update(sloped)
            inputs = {name: self._table.column(name)[used] for name in variables_of([sloped])}
            for column in Encoder([sloped]).matrix(inputs, int(used.sum())).T:
                if not np.isfinite(column).all():
                    raise CausalError(f"{term_name(sloped)!r} in absorb= has infinite values. Correct them.")
                effects.slopes.append(Slope(codes, np.zeros(len(used))))
                effects.slopes[-1].values[used] = column
            note = f"Each group of {_fixest(groups)} has its own slope on {term_name(sloped)}."
            if not any(factor.code or _has_fractions(inputs[factor.name]) for factor in sloped):
                note += f" For a group for each combination write {_fixest(term)}."
            effects.notes.append(note)
        return effects

    def _codes(self, factor: Factor, values: Mapping[Factor, Value], used: Array) -> Array:
        value = values[factor] if factor in values else self.labels[factor.variables[0]][used]
        if isinstance(value, pd.Categorical):
            return value.codes
        if len(value) > 1:
            raise CausalError(f"{factor.name} has several columns and no groups to absorb. Put it in keep=.")
        return pd.factorize(*value.values())[0]

    def _sloped(self, term: Term, values: Mapping[Factor, Value], used: Array, notes: list[str]) -> Term:
        """The factors of a product that are quantities. As in a formula, a number beside `C()` is one."""
        if len(term) == 1:
            return ()
        bare = tuple(factor for factor in term if not factor.code and self._holds_numbers(factor.name))
        computed = [factor for factor, value in values.items() if not _is_levels(value)]
        marked = any(factor.code.startswith(("C(", "i(")) for factor in term)
        fractional = [factor for factor in bare if _has_fractions(self._table.column(factor.name)[used])]
        sloped = tuple(factor for factor in term if factor in computed or factor in (bare if marked else fractional))
        if len(sloped) == len(term):
            return ()
        if marked or computed or not bare:
            return sloped
        numbers = sloped or bare[-1:]
        groups = [factor for factor in term if factor not in numbers]
        slope, crossed = f"{_fixest(groups)}[{term_text(numbers)}]", _fixest(term)
        if not sloped:
            notes.append(f"{term_name(term)} is a group for each combination. For slopes write {slope}.")
        elif all(len(self.labels[factor.name].categories) <= used.sum() / 2 for factor in sloped):
            raise CausalError(
                f"In absorb=, {term_name(term)} could mean a slope in each group or a group for each combination, "
                f"since {sloped[0].name!r} has fractions that repeat. Write {slope} or {crossed}.",
                edits=[replacing(term_text(term), new) for new in (slope, crossed)],
            )
        return sloped

    def _holds_numbers(self, name: str) -> bool:
        raw = self._table.raw(name)
        return raw.dtype != "category" and pd.api.types.infer_dtype(raw) in ("integer", "floating", "decimal")


def _main_effects(text: str, columns: Sequence[str]) -> set[Factor]:
    """The factors that stand alone only because a product such as 'a*b' implies them."""
    implied, alone = set[Factor](), set[Factor]()
    for piece in split(from_fixest(text), r"\+"):
        if re.fullmatch(r"c\.\w+", piece) and piece not in columns:
            raise CausalError(f"{piece} has no groups to absorb. Put it in keep=, or among the controls.")
        terms = parse_terms(piece, columns) if piece else ()
        (implied if any(len(term) > 1 for term in terms) else alone).update(t[0] for t in terms if len(t) == 1)
    return implied - alone


def _is_column(factor: Factor) -> bool:
    return factor.code in ("", "C(_0)")


def _is_levels(value: Value) -> bool:
    """A condition has two levels."""
    return isinstance(value, pd.Categorical) or (len(value) == 1 and is_binary(*value.values()))


def _has_fractions(values: Column) -> bool:
    return bool((np.round(values.astype(float)) != values.astype(float)).any())


def _fixest(factors: Sequence[Factor]) -> str:
    return "^".join((lookup(factor.variables[0]) if _is_column(factor) else factor).text for factor in factors)


def _crossed(factors: Sequence[Array]) -> Array:
    codes = factors[0].astype(np.int64)
    for factor in factors[1:]:
        codes = pd.factorize(codes * (int(factor.max()) + 1) + factor)[0]
    return codes
