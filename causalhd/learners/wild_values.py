"""Controls with a few values far from the rest: codes for "missing", slips of the pen, and very long tails.

Such values flatten the control's slope, which undoes the adjustment for every other row.
"""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.columns import standardise
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.solvers.sample import Sample

REACH = 7  # median absolute deviations; for normal data 4.7 standard deviations, as for Tukey's "far out"
_QUANTILES = 256  # place a median and its deviation to within a percent
_MOST_REPEATS = 25  # of those, so that a heap of zeros or of codes counts as a tenth of the rows at most
_MATERIAL = 0.1  # of a control's variance; far values that add less hardly move its slope
_GROSS = 0.5  # far values that add more are wild even where the outcome says nothing of them


@dataclass(frozen=True)
class Tail:
    """One control with far values. `values` are standardised, and `low` and `high` the last that are not far."""

    column: int
    values: Array
    low: float
    high: float
    share: float  # of the variance, which winsorising removes

    @property
    def winsorised(self) -> Array:
        return self.values.clip(self.low, self.high)

    def sides(self, design: Design) -> list[tuple[str, Array]]:
        """Each side that has far rows: its condition in the data's units, and those rows."""
        name, centre, scale = design.names[self.column], design.controls.centre, design.controls.scale
        unit = scale[self.column] if not design.absorbed.rank else design.unabsorbed(self.column).std()
        low, high = centre[self.column] + unit * np.array([self.low, self.high])
        low, high = np.round([low, high], 9 - int(np.log10(unit + abs(centre[self.column])))) + 0.0
        sides = [(f"{name} < {low:.6g}", self.values < self.low), (f"{name} > {high:.6g}", self.values > self.high)]
        return [(condition, rows) for condition, rows in sides if rows.any()]


def wild_tails(design: Design) -> list[Tail]:
    """The controls with far values, but for those along which the outcome keeps to its line."""
    return design.shared("wild tails", lambda: _off_the_line(design, _far_tails(design)))


def long_tailed(design: Design) -> dict[int, Array]:
    """The controls that may have far values, standardised, with any fixed effects still in them."""
    columns = np.flatnonzero(design.controls.long_tailed).tolist()
    if not design.absorbed.rank:
        return {j: design.x[:, j] for j in columns}
    return {j: (design.unabsorbed(j) - design.controls.centre[j]) / design.unabsorbed(j).std() for j in columns}


def quantiles_of(ordered: Array) -> Array:
    """Evenly spaced, and the same from either end."""
    half = np.linspace(0, (len(ordered) - 1) / 2, _QUANTILES // 2).astype(np.intp)
    return ordered[np.append(half, len(ordered) - 1 - half[::-1])]


def _far_tails(design: Design) -> list[Tail]:
    tails = []
    for j, values in long_tailed(design).items():
        low, high = _last_near_values(np.sort(values))
        share = 1 - values.clip(low, high).var() / values.var()
        if share > _MATERIAL and low < high:
            tails.append(Tail(j, values, low, high, share))
    return tails


def _last_near_values(ordered: Array) -> tuple[float, float]:
    quantiles = quantiles_of(ordered)
    quantiles = quantiles[np.arange(len(quantiles)) - quantiles.searchsorted(quantiles) < _MOST_REPEATS]
    median = _median(quantiles)
    deviations = np.sort(np.abs(quantiles[quantiles != median] - median))
    reach = REACH * (1 + 1e-6) * _median(deviations)  # rounding must not decide a value on the fence
    first, last = ordered.searchsorted([median - reach, median + reach])
    return float(ordered[first]), float(ordered[last - 1])


def _median(ordered: Array) -> float:
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def _off_the_line(design: Design, tails: list[Tail]) -> list[Tail]:
    """Fit the outcome with every tail cut off. A tail is put back if the fitted slope then predicts its rows better."""
    if not tails:
        return []
    x, columns = design.x.copy(order="F"), [tail.column for tail in tails]
    block = np.asfortranarray(np.column_stack([design.absorbed.remove(tail.winsorised) for tail in tails]))
    scales = standardise(block, design.weights).scale
    x[:, columns] = block
    fit = plug_in_lasso(Sample(x, design.weights, design.clusters), design.y, PlugIn(), kept=design.kept)
    slopes, residual = np.bincount(fit.selected, fit.coef, design.p)[columns], design.y - fit.fitted
    wild = []
    for tail, slope, scale in zip(tails, slopes, scales):
        if slope == 0:
            is_wild = tail.share > _GROSS
        else:
            further = design.absorbed.remove(tail.values - tail.winsorised) * slope / scale
            is_wild = design.weights @ (residual - further) ** 2 > design.weights @ residual**2
        if is_wild:
            wild.append(tail)
    return wild
