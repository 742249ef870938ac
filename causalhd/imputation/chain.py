"""Chained equations: each incomplete column in turn is drawn from a regression on the rest.

Every imputation refits on a bootstrap sample, so it carries the uncertainty of the models. A gap takes an observed
value, from a row whose prediction is close to its own, so factors keep their levels and numbers their range.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from causalhd.arrays import Array

_ROUNDS = 8  # mice's five are commonly enough; a few more cost little
_NEIGHBOURS = 10  # donors to choose among, of which a bootstrap sample repeats about a third
_ROWS_PER_PREDICTOR = 5  # the fewest donors with which a model is fitted
_LEAST_PREDICTORS = 10  # a cell without the donors for so many does better to borrow those of the other cells
_MOST_PREDICTORS = 60  # the most relevant; every round of every imputation costs their square
_DIRECTIONS = 3  # of a factor's predicted levels that donors are matched on
_LEVELS = 30  # of a factor, the commonest, that serve as predictors and responses


@dataclass(frozen=True, eq=False)
class Incomplete:
    """A column, as each row's position among its sorted distinct values; -1 in a gap."""

    codes: Array
    values: Array | None  # those values, standardised, unless it is a factor, whose commonest level is coded 0

    @property
    def encoded(self) -> Array:
        """The columns that stand for each code."""
        if self.values is not None:
            return self.values[:, None]
        shares = np.bincount(self.codes[self.codes >= 0]) / np.count_nonzero(self.codes >= 0)
        width = max(min(len(shares) - 1, _LEVELS), 1)
        return np.eye(len(shares), width) / np.sqrt(shares[:width] * (1 - shares[:width]) + 1e-12)


@dataclass(frozen=True, eq=False)
class _Model:
    """Of one column's gaps in one cell of rows."""

    column: int
    gaps: Array
    donors: Array
    predictors: Array


class Chain:
    """Each cell of rows, such as an arm, has models of its own if it has the donors for them.

    `essential` predictors are in every model. `across` are added where a model must span the cells.
    """

    def __init__(
        self, incomplete: list[Incomplete], essential: Array, others: Array, across: Array, cell: Array, units: Array
    ) -> None:
        self._incomplete, self._units = incomplete, units
        self._encoded = [column.encoded for column in incomplete]
        # Until it is drawn, a gap holds the column's mean.
        current = [
            np.where(own.codes[:, None] >= 0, table[own.codes], table[own.codes[own.codes >= 0]].mean(axis=0))
            for own, table in zip(incomplete, self._encoded)
        ]
        blocks = [np.ones((len(cell), 1)), essential, across, others, *current]
        self._start = np.hstack(blocks)
        places = np.split(np.arange(self._start.shape[1]), np.cumsum([block.shape[1] for block in blocks])[:-1])
        intercept, of_essential, of_across, of_others, *self._places = places
        self._models = []
        for j, column in enumerate(incomplete):
            seen = column.codes >= 0
            optional = np.concatenate([of_others, *self._places[:j], *self._places[j + 1 :]])
            ranked = self._by_relevance(optional, j, seen, essential)
            for label in np.unique(cell[~seen]):
                in_cell = cell == label
                forced, donors = np.append(intercept, of_essential), np.flatnonzero(seen & in_cell)
                if len(donors) < _ROWS_PER_PREDICTOR * (len(forced) + min(len(ranked), _LEAST_PREDICTORS)):
                    forced, donors = np.append(forced, of_across), np.flatnonzero(seen)
                count = min(max(len(donors) // _ROWS_PER_PREDICTOR - len(forced), 0), _MOST_PREDICTORS)
                gaps = np.flatnonzero(~seen & in_cell)
                self._models.append(_Model(j, gaps, donors, np.append(forced, ranked[:count])))

    def _by_relevance(self, optional: Array, j: int, seen: Array, essential: Array) -> Array:
        """By their greatest correlation with the column, with its being missing, or with the outcome."""
        targets = np.column_stack([self._start[:, self._places[j]], seen, essential])
        candidates = self._start[:, optional]
        targets, candidates = ((own - own.mean(axis=0)) / (own.std(axis=0) + 1e-12) for own in (targets, candidates))
        return optional[np.argsort(-np.abs(targets.T @ candidates).max(axis=0).round(6), kind="stable")]

    def draw(self, rng: np.random.Generator) -> list[Array]:
        """The codes of each column, with every gap filled."""
        state, codes = self._start.copy(), [column.codes.copy() for column in self._incomplete]
        samples = [self._resampled(model.donors, rng) for model in self._models]
        for _ in range(_ROUNDS if len(codes) > 1 else 1):
            for model, donors in zip(self._models, samples):
                j = model.column
                codes[j][model.gaps] = drawn = self._drawn(model, donors, state, rng)
                state[model.gaps[:, None], self._places[j]] = self._encoded[j][drawn]
        return codes

    def _resampled(self, rows: Array, rng: np.random.Generator) -> Array:
        """Whole clusters, if there are any."""
        unit = np.unique(self._units[rows], return_inverse=True)[1]
        count = unit.max() + 1
        return np.repeat(rows, np.bincount(rng.integers(count, size=count), minlength=count)[unit])

    def _drawn(self, model: _Model, donors: Array, state: Array, rng: np.random.Generator) -> Array:
        column = self._incomplete[model.column]
        x = state[donors].take(model.predictors, axis=1)
        response = self._encoded[model.column][column.codes[donors]]
        # A tenth of a row's worth of ridge settles collinear columns, such as the levels of a factor.
        coef = np.linalg.solve(x.T @ x + 0.1 * np.eye(x.shape[1]), x.T @ response)
        of_donors, of_gaps = x @ coef, state[model.gaps].take(model.predictors, axis=1) @ coef
        chosen = _close_to(of_gaps, of_donors, rng)
        if column.values is None:
            return column.codes[donors[chosen]]
        # The donor's residual, not its value: rows with gaps may lie where donors are few.
        wanted = (response[chosen] + of_gaps - of_donors[chosen])[:, 0]
        return ((column.values[1:] + column.values[:-1]) / 2).searchsorted(wanted)  # the nearest observed value


def _close_to(gaps: Array, donors: Array, rng: np.random.Generator) -> Array:
    """For each prediction, one of the nearest among the donors'. A trace of noise breaks ties at random."""
    if donors.shape[1] > _DIRECTIONS:
        directions = np.linalg.eigh(np.cov(donors.T))[1][:, -_DIRECTIONS:]
        gaps, donors = gaps @ directions, donors @ directions
    gaps, donors = (points + rng.normal(0, 1e-6, points.shape) for points in (gaps, donors))
    count = min(_NEIGHBOURS, len(donors))
    pick = rng.integers(count, size=len(gaps))
    if donors.shape[1] > 1:
        return cKDTree(donors).query(gaps, np.arange(1, count + 1))[1][np.arange(len(gaps)), pick]
    order = donors[:, 0].argsort()
    return order[(donors[order, 0].searchsorted(gaps[:, 0]) - count // 2).clip(0, len(order) - count) + pick]
