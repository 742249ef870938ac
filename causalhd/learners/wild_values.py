"""Controls with a few values far from the rest: codes for "missing", slips of the pen, and very long tails.

Such values flatten the control's slope, which undoes the adjustment for every other row.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.learners.union import outcome_lasso
from causalhd.solvers.projection import Projection

REACH = 7  # median absolute deviations; for normal data 4.7 standard deviations, as for Tukey's "far out"
_QUANTILES = 256  # place a median and its deviation to within a percent
_MOST_REPEATS = 25  # of those, so that a heap of zeros or of codes counts as a tenth of the rows at most
_MATERIAL = 0.1  # of a control's variance; far values that add less hardly move its slope
_GROSS = 0.5  # far values that add more are wild even where the outcome says nothing of them
# Beside their indicator it does not matter where far rows are put. But an arm or a fold may lack so few rows, and at
# the edge they would then get extreme predictions.
_FEW = 20


@dataclass(frozen=True)
class Tail:
    """One control with far values. `values` are standardised, and `low` and `high` the last that are not far."""

    column: int
    values: Array
    low: float
    high: float
    share: float  # of the variance, which winsorising removes

    @cached_property
    def winsorised(self) -> Array:
        """Far values at the edge of the others; or in their middle, if they are few."""
        cut = self.values.clip(self.low, self.high)
        middle = self.values[cut == self.values].mean()
        for far in (self.values < self.low, self.values > self.high):
            if np.count_nonzero(far) < _FEW:
                cut[far] = middle
        return cut

    def sides(self, design: Design) -> list[tuple[str, Array]]:
        """Each side that has far rows: its condition in the data's units, and those rows."""
        name, sides = design.names[self.column], []
        for sign, edge, rows in (("<", self.low, self.values < self.low), (">", self.high, self.values > self.high)):
            if rows.any():
                last = design.in_own_units(self.column)[np.argmax(self.values == edge)]
                sides.append((f"{name} {sign} {last:.6g}", rows))
        return sides


def wild_tails(design: Design) -> list[Tail]:
    """The controls with far values, but for those along which the outcome keeps to its line."""
    return design.shared("wild tails", lambda: _off_the_line(design, _far_tails(design)))


def long_tailed(design: Design) -> dict[int, bool]:
    """The controls that may have far values, and for each whether the user has written a curve for its variable.

    Powers, products and splines have long tails by design, so they follow their variables and are not judged.
    """
    suspects, encoder = np.flatnonzero(design.controls.long_tailed).tolist(), design.controls.encoder
    if not suspects:
        return {}
    terms = [encoder.terms[k] for k in encoder.term_of]
    # Each column of a matrix is a variable of its own, so a matrix counts once.
    alone = [term[0] for term in terms if len(term) == 1 and term[0].code]
    alone += [term[0] for term in encoder.terms if len(term) == 1 and not term[0].code]
    columns_of, bare = Counter(factor.variables for factor in alone), {f.name for f in alone if not f.code}
    judged = {}
    for j in suspects:
        first, *others = terms[design.controls.positions[j]]
        is_lone = columns_of[first.variables] == 1 and bare.isdisjoint(first.variables)
        if not others and (not first.code or is_lone):
            judged[j] = columns_of[first.variables] > 1
    return judged


def followers(design: Design, tails: list[Tail]) -> dict[int, Array]:
    """The powers and products of wild controls, each held to the range that it has in the other rows."""
    far = {design.names[tail.column]: tail.values != tail.winsorised for tail in tails}
    encoder, wild, held = design.controls.encoder, {tail.column for tail in tails}, {}
    for j, position in enumerate(design.controls.positions.tolist()):
        rows = [far[v] for factor in encoder.terms[encoder.term_of[position]] for v in factor.variables if v in far]
        if not rows or j in wild:
            continue
        beyond, values = np.any(rows, axis=0), design.standardised(j)
        near = values[~beyond]
        if len(near) == 0 or np.ptp(near) == 0:
            continue
        if beyond.sum() < _FEW:
            held[j] = np.where(beyond, near.mean(), values)
        else:
            held[j] = values.clip(near.min(), near.max())
    return held


def quantiles_of(ordered: Array) -> Array:
    """Evenly spaced, and the same from either end."""
    half = np.linspace(0, (len(ordered) - 1) / 2, _QUANTILES // 2).astype(np.intp)
    return ordered[np.append(half, len(ordered) - 1 - half[::-1])]


def _far_tails(design: Design) -> list[Tail]:
    tails = []
    for j, has_curve in long_tailed(design).items():
        values = design.standardised(j)
        low, high = _last_near_values(np.sort(values))
        share = 1 - values.clip(low, high).var() / values.var()
        if share > (_GROSS if has_curve else _MATERIAL) and low < high:
            tails.append(Tail(j, values, low, high, share))
    return tails


def fences(ordered: Array) -> Array:
    """Beyond which a value is far."""
    quantiles = quantiles_of(ordered)
    quantiles = quantiles[np.arange(len(quantiles)) - quantiles.searchsorted(quantiles) < _MOST_REPEATS]
    median = _median(quantiles)
    deviations = np.sort(np.abs(quantiles[quantiles != median] - median))
    reach = REACH * (1 + 1e-6) * _median(deviations)  # rounding must not decide a value on the fence
    return np.array([median - reach, median + reach])


def _last_near_values(ordered: Array) -> tuple[float, float]:
    first, last = ordered.searchsorted(fences(ordered))
    return float(ordered[first]), float(ordered[last - 1])


def _median(ordered: Array) -> float:
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def _off_the_line(design: Design, tails: list[Tail]) -> list[Tail]:
    """A tail that matters for the outcome stays if the slope of the other rows predicts it better than a flat line."""
    if not tails:
        return []
    remove = design.absorbed.remove
    winsorised = {tail.column: remove(tail.winsorised) for tail in tails}
    cut = design.with_columns([], winsorised | {j: remove(values) for j, values in followers(design, tails).items()})
    selected = np.union1d(outcome_lasso(design).selected, outcome_lasso(cut).selected)
    tested = [tail for tail in tails if tail.column in selected]
    excess = np.reshape([remove(tail.values - tail.winsorised) for tail in tested], (len(tested), design.n)).T
    model = Projection(cut.x, design.weights, selected, excess)
    slopes = model.coefficients(design.y)[1]
    left = model.residual(design.y) + excess @ slopes[: len(tested)]  # by the lines of the rows that are not far
    own = [slopes[len(tested) + selected.searchsorted(tail.column)] / winsorised[tail.column].std() for tail in tested]
    lines = excess * own

    def misfit(kept: Array) -> float:
        return float(design.weights @ (left - lines @ kept) ** 2)

    none = misfit(np.zeros(len(tested)))
    kept = np.array([misfit(alone) < none for alone in np.eye(len(tested))], dtype=bool)
    # Two incomes may matter by their difference. Their tails then keep to the line together, though neither does alone.
    kept |= misfit(np.ones(len(tested))) < min(misfit(kept), none)
    on_the_line = {tail.column: stays for tail, stays in zip(tested, kept)}
    return [tail for tail in tails if not on_the_line.get(tail.column, tail.share <= _GROSS)]
