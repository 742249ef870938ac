"""What the sample's design made of its rows, made again of any others."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.formula.columns import Column
from causalhd.formula.matrix import Encoder, UnseenLevel
from causalhd.formula.terms import Term as FormulaTerm
from causalhd.learners.search.columns import Columns
from causalhd.learners.search.terms import Term
from causalhd.learners.wild_values import fences, followers, quantiles_of, wild_tails
from causalhd.partitions.reading import Reader
from causalhd.solvers.projection import Projection

_BLOCK = 2**21  # cells that are evaluated at a time: 16 MB


@dataclass(frozen=True)
class Block:
    y: Array  # from 0 to 1 if it has two values, and otherwise standardised
    arm: Array  # 0 throughout, if the treatment has no arms
    z: Array  # a column of ones, the treatments, the controls, a propensity or zeros, and any terms
    weights: Array  # with mean 1 in the whole frame
    clusters: list[Array]
    strata: Array


@dataclass(frozen=True)
class _Line:
    """Some linear functions of a matrix's columns."""

    intercept: Array
    slopes: Array

    @classmethod
    def through(cls, x: Array, values: Array) -> "_Line":
        fit = Projection(np.asfortranarray(x), np.ones(len(x)))
        intercepts, slopes = zip(*map(fit.coefficients, values.T))
        return cls(np.array(intercepts), np.column_stack(slopes))

    def __call__(self, x: Array) -> Array:
        return self.intercept + x @ self.slopes


class _Role:
    """The outcome or the treatments as the design coded them, which is linear in their terms' columns."""

    def __init__(self, terms: Sequence[FormulaTerm], columns: Mapping[str, Column], coded: Array) -> None:
        self.encoder = Encoder(terms)
        self.line = _Line.through(self.encoder.matrix(columns, len(coded)), coded)
        if learnt := self.encoder.learnt():
            raise CausalError(
                f"The term {next(iter(learnt)).name} depends on the other rows, and a sample of them would change "
                "what is estimated. Compute it as a column of the Dask frame."
            )

    def __call__(self, columns: Mapping[str, Column], rows: int) -> Array:
        return self.line(self.encoder.matrix(columns, rows))


class Controls:
    """From the encoder's columns to those of the prepared design, and then those that the sample found idle.

    A column that is constant or a duplicate in the sample need not be in the whole frame.
    """

    def __init__(self, given: Design, ready: Design, encoded: Array) -> None:
        own, self.encoder = ready.controls, ready.controls.encoder
        idle = np.setdiff1d(np.arange(encoded.shape[1]), own.positions)
        self.positions = np.append(own.positions, idle)
        self.centre = np.append(own.centre, encoded[:, idle].mean(axis=0))
        spread = np.ptp(encoded[:, idle], axis=0)
        self.scale = np.append(own.scale, np.where(spread > 0, spread, 1))
        self.count, self.prepared = len(self.positions), ready.p
        # A two-valued column steps by 1, so that one ridge and one tolerance suit rare and common levels.
        self.unit = np.append(np.where(own.two_valued, 1 / np.ptp(ready.x, axis=0), 1), np.ones(len(idle)))

        tails = wild_tails(given) if ready is not given else []
        self.limits = {j: (ready.x[:, j].min(), ready.x[:, j].max()) for j in followers(given, tails)} if tails else {}
        # Other rows may lie between the sample's last near value and the fence, and are not far.
        near = {tail.column: fences(np.sort(encoded[:, own.positions[tail.column]])) for tail in tails}
        self.limits |= {j: tuple((ends - own.centre[j]) / own.scale[j]) for j, ends in near.items()}
        self.sides, self.ranks, parts = {}, {}, []
        for j in np.flatnonzero(own.derived).tolist():
            source, values = int(np.argmax(own.positions == own.positions[j])), ready.x[:, j]
            if ready.names[j].startswith("["):
                low, high = near[source]
                self.sides[j] = (-np.inf, high) if encoded[values.argmax(), own.positions[j]] > high else (low, np.inf)
            elif ready.names[j].startswith("rank("):
                rows = quantiles_of(np.argsort(ready.x[:, source]))
                self.ranks[j] = source, ready.x[rows, source], values[rows]
            else:
                parts.append(j)
        self.parts, self.plain = parts, np.flatnonzero(~own.derived)
        self.of_parts = _Line.through(ready.x[:, self.plain], ready.x[:, parts]) if parts else None

    def standardised(self, encoded: Array) -> Array:
        x = np.asfortranarray(encoded.T[self.positions].T)
        for j, (low, high) in self.sides.items():
            x[:, j] = (x[:, j] < low) | (x[:, j] > high)
        x -= self.centre
        x /= self.scale
        for j, (low, high) in self.limits.items():
            x[:, j] = x[:, j].clip(low, high)
        for j, (source, knots, ranks) in self.ranks.items():
            x[:, j] = np.interp(x[:, source], knots, ranks)
        if self.of_parts is not None:
            x[:, self.parts] = self.of_parts(x[:, self.plain])
        return x


class Found:
    """The terms of `auto`'s search, without the rows that it searched."""

    def __init__(self, columns: Columns, linear: Array) -> None:
        x, indices = columns.sample.x, columns.added[:, : columns.first_arm - columns.p]
        self.linear, self.indices = linear, _Line.through(x[:, linear], indices) if indices.size else None
        self.columns = columns.at(x[:1].copy(), indices[:1].copy())
        self.columns.codes = np.empty(0)

    def matrix(self, terms: Sequence[Term], x: Array) -> Array:
        indices = np.empty((len(x), 0)) if self.indices is None else self.indices(x[:, self.linear])
        return self.columns.at(x, indices).matrix(terms)


class Regressors:
    """Turns a partition into `Block`s."""

    def __init__(self, reader: Reader, sample: pd.DataFrame, given: Design, ready: Design, mean_weight: float) -> None:
        self.reader, self.mean_weight, self.has_arms = reader, mean_weight, bool(given.treatment.levels)
        columns = {name: values[given.rows] for name, values in reader.columns(sample).items()}
        y, encoder = given.y, given.controls.encoder
        self.origin, self.unit = (y.min(), np.ptp(y)) if given.binary_outcome else (y.mean(), y.std())
        self.is_binary = given.binary_outcome
        self.outcome = _Role([reader.roles.outcome], columns, (y[:, None] - self.origin) / self.unit)
        self.treatments = _Role(reader.roles.treatments, columns, given.treatment.columns)
        d = given.treatment.columns
        self.d_centre, self.d_unit = d.mean(axis=0), np.ones(d.shape[1]) if self.has_arms else d.std(axis=0)
        _refuse_summaries_by_group(encoder)
        self.controls = Controls(given, ready, encoder.matrix(columns, given.n))
        self.first_control = 1 + d.shape[1]
        self.of_chance = self.first_control + self.controls.count
        self.first_term = self.of_chance + 1
        self.chance: Callable[[Block], Array] | None = None
        self.found: Found | None = None
        self.terms: list[Term] = []

        # A term such as C(year, ref=2000) needs its levels to be there, so each block is lent a row of each.
        lent = [
            np.unique(own.evaluate(factor, columns).codes, return_index=True)[1]  # type: ignore[union-attr]
            for own in (self.outcome.encoder, self.treatments.encoder, encoder)
            for factor in own.levels
            if factor.code
        ]
        self.lent = {name: values[np.unique(np.concatenate(lent))] for name, values in columns.items()} if lent else {}

    def with_terms(self, found: Found | None, terms: Sequence[Term]) -> "Regressors":
        other = copy.copy(self)
        other.found, other.terms = found, list(terms)
        return other

    def with_chance(self, chance: Callable[[Block], Array]) -> "Regressors":
        other = copy.copy(self)
        other.chance = chance
        return other

    def column_of(self, term: Term) -> int:
        return self.first_term + self.terms.index(term) if term else 0

    @property
    def width(self) -> int:
        return self.first_term + len(self.terms)

    def blocks(self, part: pd.DataFrame, stands_for: Array | None = None) -> Iterator[Block]:
        rows, step = self.reader.rows(part), max(_BLOCK // self.width, 1024)
        weights = rows.weights / self.mean_weight * (1 if stands_for is None else stands_for[rows.positions])
        for start in range(0, len(weights), step):
            own = slice(start, start + step)
            y, d, encoded = self._encoded({name: values[own] for name, values in rows.columns.items()})
            used = ~np.isnan(y + d.sum(axis=1) + encoded.sum(axis=1))
            if used.any():
                used = slice(None) if used.all() else used
                clusters = [keys[own][used] for keys in rows.clusters]
                yield self._block(y[used], d[used], encoded[used], weights[own][used], clusters, rows.strata[own][used])

    def _encoded(self, columns: Mapping[str, Column]) -> tuple[Array, Array, Array]:
        count = len(next(iter(columns.values())))
        if self.lent:
            columns = {name: _followed_by(values, self.lent[name]) for name, values in columns.items()}
        rows = len(next(iter(columns.values())))
        try:
            y, d = self.outcome(columns, rows), self.treatments(columns, rows)
            return y[:count, 0], d[:count], self.controls.encoder.matrix(columns, rows)[:count]
        except UnseenLevel as error:
            raise CausalError(
                f"{error} Or, since the sample lacks it only for being rare, compute the term as a column of the Dask "
                "frame, whose levels are all found."
            ) from None

    def _block(self, y: Array, d: Array, encoded: Array, weights: Array, clusters: list[Array], strata: Array) -> Block:
        d, x = d.round() if self.has_arms else d, self.controls.standardised(encoded)
        z = np.empty((len(y), self.width), order="F")
        z[:, 0], z[:, 1 : self.first_control] = 1, (d - self.d_centre) / self.d_unit
        np.multiply(x, self.controls.unit, out=z[:, self.first_control : self.of_chance])
        z[:, self.of_chance] = 0
        if self.found is not None and self.terms:
            z[:, self.first_term :] = self.found.matrix(self.terms, x[:, : self.controls.prepared])
        arm = (d @ np.arange(1, d.shape[1] + 1)).astype(np.intp) if self.has_arms else np.zeros(len(y), np.intp)
        block = Block(y.round() if self.is_binary else y, arm, z, weights, clusters, strata)
        if self.chance is not None:
            z[:, [self.of_chance]] = self.chance(block)
        return block


def _refuse_summaries_by_group(encoder: Encoder) -> None:
    for factor, state in encoder.learnt().items():
        if any(step.startswith("by group") for step in state):
            raise CausalError(
                f"The term {factor.name} sums up groups, of which the sample holds only some rows. Compute it as a "
                "column of the Dask frame."
            )


def _followed_by(values: Column, others: Column) -> Column:
    if isinstance(values, pd.Categorical):
        return pd.Categorical.from_codes(np.append(values.codes, others.codes), dtype=values.dtype)
    return np.append(values, others)
