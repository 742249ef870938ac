"""What a method sees of the data."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.columns import standardise
from causalhd.design.sampling import Sampling
from causalhd.design.table import Table
from causalhd.errors import CausalError
from causalhd.formula.columns import Column
from causalhd.formula.matrix import Encoder
from causalhd.formula.terms import require_columns, term_name, variables_of
from causalhd.matrices import Matrix, passes

T = TypeVar("T")
ABSORBED = 1e-7  # what fixed effects must leave of a column's standard deviation
Kind = Literal["binary", "categorical", "continuous", "several"]


@dataclass(frozen=True)
class Treatment:
    """The treatment part of a formula, or its instrument part."""

    name: str
    kind: Kind
    columns: Array  # n x k; for arms, the indicators of all but the first
    labels: tuple[str, ...]  # of the effects, one for each column
    levels: tuple[str, ...] = ()  # of the arms, the reference first; empty unless binary or categorical
    treated: int | None = None  # the treated arm, if 0/1 coding or the user says; of two arms, the second

    @property
    def arm(self) -> Array:
        """Each row's position in `levels`."""
        return (self.columns @ np.arange(1.0, len(self.labels) + 1)).astype(np.intp)


@dataclass(frozen=True)
class Controls:
    """Where the columns of `Design.x` came from."""

    encoder: Encoder
    positions: Array  # of each column among the encoder's, in formula order; negative for one that sums up many
    centre: Array
    scale: Array
    two_valued: Array
    of_factors: Array  # the column indicates a level of a factor, or of several crossed
    long_tailed: Array  # its moments leave room for wild values
    derived: Array  # it was made from the column at the same position, and is not in the formula
    code_rows: Array  # where it is not 0, if it is mostly zeros in a design with many rare columns; else 0

    def at(self, columns: Array) -> "Controls":
        return Controls(self.encoder, *(getattr(self, part.name)[columns] for part in fields(self)[1:]))

    @cached_property
    def _of_one_factor(self) -> Array:
        lone = np.array([len(term) == 1 for term in self.encoder.terms], dtype=bool)
        return lone[self.encoder.term_of][self.positions]

    @property
    def levels(self) -> Array:
        """Whether each column is a level of a factor or a 0/1 control, and no product."""
        return self.two_valued & self._of_one_factor

    @property
    def codes(self) -> Array:
        return self.code_rows > 0

    @property
    def groups(self) -> Array:
        """A label that the columns of one factor or spline share, as do a column and those derived from it."""
        encoder, term_of = self.encoder, np.array(self.encoder.term_of, dtype=np.intp)
        # The columns of a matrix have no more in common than those of a frame.
        belong = [len(term) == 1 and bool(term[0].code or term[0] in encoder.levels) for term in encoder.terms]
        first = np.where(np.array(belong, dtype=bool)[term_of], term_of.searchsorted(term_of), np.arange(len(term_of)))
        return np.where(self.positions < 0, len(term_of) - self.positions, first[self.positions])

    def in_own_units(self, column: int, value: Array) -> Array:
        """Standardised values as they stood in the data."""
        centre, scale = self.centre[column], self.scale[column]
        return np.round(centre + scale * value, 11 - int(np.log10(abs(centre) + scale))) + 0.0

    @property
    def terms(self) -> list[str]:
        """The formula term of each column."""
        names = [term_name(term) for term in self.encoder.terms]
        return [names[self.encoder.term_of[position]] for position in self.positions]

    def encode(self, data: Any) -> tuple[Array, pd.Index]:
        """New rows on the scale of `Design.x`, with NaN where a value is missing, and their labels."""
        table = Table(data)
        variables = variables_of(self.encoder.terms) or list(table.names[:1])
        require_columns(variables, table.names)
        compact = set(table.matrix_names(self.encoder.terms))
        columns = {name: table.matrix(name) if name in compact else table.column(name) for name in variables}
        assert table.index is not None
        x = self.encoder.matrix(columns, len(table.index), sparse=True)[:, self.positions]
        if len(infinite := self.positions[np.isinf(x).any(axis=0)]):
            raise CausalError(f"{self.encoder.names[infinite[0]]!r} has infinite values. Correct them.")
        x -= self.centre
        x /= self.scale
        return np.asfortranarray(x), table.index


@dataclass(frozen=True)
class Absorbed:
    """Fixed effects that have been taken out of the outcome, treatments, instruments and controls."""

    rank: int = 0  # parameters beyond the intercept
    leverage: Array | float = 0.0  # of each row, beyond the intercept's
    unnested_rank: int = 0  # the parameters that clusters do not already account for
    unnested_leverage: Array | float = 0.0
    names: tuple[str, ...] = ()  # of the absorbed factors
    factors: tuple[Array, ...] = ()  # the codes of those that hold no other
    treated: Array | None = None  # the treated rows, if the treatment had two arms
    effects: Any = None  # the `FixedEffects`, whose rows are in the caller's order
    order: Array | None = None  # the position there of each of the design's rows
    outcome: Array | float = 0.0  # what they took from the outcome

    def remove(self, values: Array) -> Array:
        """What the fixed effects leave of any other column."""
        if self.effects is None:
            return values
        unordered = np.empty(len(values))
        unordered[self.order] = values - values.mean()
        left = self.effects.remove(unordered)[self.order]
        return left if left.std() > ABSORBED * values.std() else np.zeros(len(values))


@dataclass(frozen=True, eq=False)
class Design:
    """Checked float64 arrays with no missing value. Methods read them and never write to them.

    Rows and controls are in an order that depends on their values, and not on the caller's order. Only ties
    between controls are broken by name.
    """

    outcome: str
    y: Array
    treatment: Treatment
    instrument: Treatment | None
    x: Matrix  # n x p, column-major or sparse, each column with weighted mean 0 and standard deviation 1
    names: tuple[str, ...]  # of the columns of x
    kept: Array  # the columns that are never penalised or dropped
    missing: Array | None  # where x holds 0 for a missing value; only for methods that accept those
    controls: Controls
    sampling: Sampling
    propensity: Array | None  # a known probability of treatment (of the instrument, if there is one)
    absorbed: Absorbed
    per_row: dict[str, Any]  # a method's row-wise options, such as unit and time
    sources: dict[str, str]  # the column behind weights, cluster and each row-wise option
    variables: dict[str, Column]  # formula variables that are not simply a column of x
    rows: Array  # each row's position in the caller's data
    index: pd.Index  # the caller's row labels, dropped rows included
    notes: tuple[str, ...]
    recorded: pd.DataFrame | None = None  # a panel's unit, time and d, in the rows that were dropped too
    missing_counts: dict[str, int] | None = None  # for each formula variable with gaps, in all the caller's rows
    as_given: bool = False  # the controls are neither prepared nor completed, as in a result of format 1
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def n(self) -> int:
        return len(self.y)

    @property
    def p(self) -> int:
        return self.x.shape[1]

    @property
    def weights(self) -> Array:
        """Sampling weights with mean 1."""
        return self.sampling.weights

    @property
    def clusters(self) -> Array | None:
        """0, 1, ... in order of first appearance."""
        return self.sampling.clusters

    @property
    def d(self) -> Array:
        """The treatment, where it is one column. For two arms, 1 is treated."""
        return self.treatment.columns[:, 0]

    @property
    def assignment(self) -> Treatment:
        """What is as good as random given the controls: the instrument if any, else the treatment."""
        return self.instrument or self.treatment

    @property
    def responses(self) -> dict[str, Array]:
        """All that is regressed on the controls, by name: the outcome, then each treatment and instrument column."""
        responses = {self.outcome: self.y}
        for part in filter(None, [self.treatment, self.instrument]):
            responses |= dict(zip(part.labels, part.columns.T))
        return responses

    @property
    def binary_outcome(self) -> bool:
        return is_binary(self.events)

    @property
    def summaries(self) -> Array:
        """The controls that are fits on many others. Each holds a little of its own row's outcome or treatment, so
        only a line in it is safe."""
        return (self.controls.positions < 0) & self.kept

    @cached_property
    def events(self) -> Array:
        """A two-valued outcome as 0 and 1, however it is coded; any other as it is."""
        high = self.y == self.y.max()
        return high * 1.0 if (high | (self.y == self.y.min())).all() else self.y

    def outcome_at(self, chance: Array) -> Array:
        """The mean of a two-valued outcome, from the chance of its higher value."""
        return self.y.min() + np.ptp(self.y) * chance

    def named(self, columns: Iterable[int]) -> list[str]:
        """The names of some columns of x, in the order of the formula."""
        return [self.names[j] for j in sorted(columns, key=self.controls.positions.__getitem__)]

    def correcting(self, *, small_sample: bool, leverage_correction: bool) -> "Design":
        """With other switches for inference. What was computed from the rows stays shared."""
        sampling = self.sampling
        if (sampling.small_sample, sampling.leverage_correction) == (small_sample, leverage_correction):
            return self
        design = replace(
            self, sampling=replace(sampling, small_sample=small_sample, leverage_correction=leverage_correction)
        )
        design._shared.update({key: value for key, value in self._shared.items() if key != "prepared"})
        return design

    def dense(self) -> "Design":
        """With x as an array, and codes as controls like any other."""
        if not (passes.is_sparse(self.x) or self.controls.code_rows.any()):
            return self
        return replace(self, x=np.asarray(self.x), controls=replace(self.controls, code_rows=np.zeros(self.p, np.intp)))

    def narrowed(self, columns: Array) -> "Design":
        """With these controls alone, as an array."""
        return (self if len(columns) == self.p else self.without(~np.isin(np.arange(self.p), columns))).dense()

    def without(self, dropped: Array) -> "Design":
        """The same rows, less the controls where `dropped` is true."""
        left = np.flatnonzero(~dropped)
        return replace(
            self,
            x=passes.assembled(self.x, left),
            names=tuple(self.names[j] for j in left),
            kept=self.kept[left],
            missing=None if self.missing is None else self.missing[:, left],
            controls=self.controls.at(left),
        )

    def with_columns(
        self, added: Sequence[tuple[int | None, str, Array]], changed: Mapping[int, Array] = {}, *, kept: bool = True
    ) -> "Design":
        """Some columns of x `changed`, and more `added`: each the column that it comes from, a name and values.

        One that sums up many comes from None. With `kept`, what comes from a kept column is kept too.
        """
        source = np.array([*range(self.p), *(j or 0 for j, _, _ in added)], dtype=np.intp)
        controls, is_new = self.controls.at(source), np.arange(len(source)) >= self.p
        new_values = {**changed, **{self.p + k: values for k, (_, _, values) in enumerate(added)}}
        made = np.empty((self.n, len(new_values)), order="F")
        picked = np.arange(len(source))  # where each column comes from, among those of x and then those `made`
        for k, (j, values) in enumerate(new_values.items()):
            made[:, k], picked[j] = values, self.p + k
            moments = standardise(made[:, k : k + 1], self.weights)
            centre, scale = (0.0, 1.0) if is_new[j] else (controls.centre[j], controls.scale[j])
            controls.centre[j], controls.scale[j] = centre + scale * moments.centre[0], scale * moments.scale[0]
            controls.two_valued[j], controls.derived[j] = moments.two_valued[0], is_new[j]
            controls.of_factors[j] = controls.long_tailed[j] = False
            controls.code_rows[j] = 0
        sums = self.p + np.flatnonzero([j is None for j, _, _ in added])
        controls.positions[sums] = controls.positions.min(initial=0) - 1 - np.arange(len(sums))
        return replace(
            self,
            x=passes.assembled(self.x, picked, made),
            names=(*self.names, *(name for _, name, _ in added)),
            kept=self.kept[source] & (kept | ~is_new),
            missing=None if self.missing is None else self.missing[:, source] & ~is_new,
            controls=controls,
        )

    def in_own_units(self, column: int) -> Array:
        """A control as it stood in the data, with any fixed effects still in it."""
        if not self.absorbed.rank:
            return self.controls.in_own_units(column, self.x[:, column])
        matrix = self.shared("unabsorbed", lambda: self.controls.encoder.matrix(self.variables, self.n))
        return matrix[:, self.controls.positions[column]]

    def standardised(self, column: int) -> Array:
        """The same with mean 0 and variance 1."""
        if not self.absorbed.rank:
            return self.x[:, column]
        values = self.in_own_units(column)
        return (values - self.controls.centre[column]) / values.std()

    def on_index(self, values: Array, name: str | None = None) -> pd.Series:
        """Row-wise values on the caller's index, NaN for rows that were left out."""
        spread = np.full(len(self.index), np.nan)
        spread[self.rows] = values
        return pd.Series(spread, index=self.index, name=name)

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute once what the overlap check and several methods would each compute."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_shared": {}}


def is_binary(values: Array) -> bool:
    return bool(((values == 0) | (values == 1)).all())
