"""Predictions with their intervals, under statsmodels' names."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import counted
from causalhd.inference.variance import critical_value
from causalhd.learners.pointwise import Pointwise
from causalhd.storage import Stored


def clipped_notes(count: int, most: float) -> list[str]:
    """For `count` predicted effects that were larger in size than `most`."""
    note = f"{counted(count, 'predicted effect')} lay beyond ±{most:g}, the most that is possible, and got that limit."
    return [note] if count else []


class RowIntervals(Stored):
    """Pointwise estimates and intervals.

    With several effects or targets, each has its own column or columns, under its name.

    Attributes:
        predicted_mean: What `predict` gives.
        se_mean: The error behind the intervals.
        clipped: How many predictions were moved to the limits of what is possible.
    """

    def __init__(
        self,
        parts: Sequence[Array],
        columns: Mapping[Hashable, int],
        positions: Array,
        index: pd.Index,
        df: float,
        most: float = np.inf,
    ) -> None:
        """`parts` start with the estimate, its bias and its error, each for the rows at `positions`."""
        self._table = np.full((len(parts), len(index), len(columns)), np.nan)
        self._table[:, positions] = [part[:, list(columns.values())] for part in parts]
        self._index, self._names, self._df, self._most = index, list(columns), df, most
        mean, _, error = self._table[:3]
        self.clipped = int((np.abs(mean) > most).sum())
        self.predicted_mean = self._labelled(mean.clip(-most, most), "mean")
        self.se_mean = self._labelled(error, "mean_se")

    def _labelled(self, values: Array, name: str) -> pd.Series | pd.DataFrame:
        frame = pd.DataFrame(values, self._index, self._names)
        return frame if len(self._names) > 1 else frame.iloc[:, 0].rename(name)

    def _frame(self, parts: Sequence[Any], names: Sequence[Hashable]) -> pd.DataFrame:
        values = np.dstack([np.reshape(np.asarray(part), (len(self._index), -1)) for part in parts])
        columns = pd.MultiIndex.from_product([self._names, names]) if len(self._names) > 1 else names
        return pd.DataFrame(values.reshape(len(values), -1), self._index, columns)

    def _limits(self, alpha: float) -> list[Array]:
        mean, bias, error = self._table[:3]
        reach = error * critical_value(alpha, self._df)
        return [np.clip(mean - bias + side * reach, -self._most, self._most) for side in (-1, 1)]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower and upper limits in columns 0 and 1."""
        return self._frame(self._limits(alpha), [0, 1])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each row's prediction, error and limits as a data frame."""
        parts = self._parts(alpha)
        return self._frame(list(parts.values()), list(parts))

    def _parts(self, alpha: float) -> dict[str, Any]:
        lower, upper = self._limits(alpha)
        return {"mean": self.predicted_mean, "mean_se": self.se_mean, "mean_ci_lower": lower, "mean_ci_upper": upper}

    def __repr__(self) -> str:
        return "\n".join([repr(self.summary_frame()), *clipped_notes(self.clipped, self._most)])


class Prediction(RowIntervals):
    """A forest's. An interval is centred on `predicted_mean - bias`, and `se_mean` allows for correcting that bias.

    Attributes:
        bias: The estimated bias that comes from averaging over neighbours.
        forest_se: The error of the honest forest about its own expectation, as grf reports it. Intervals
            from it alone miss the truth too often wherever the truth varies.
    """

    def __init__(
        self,
        pointwise: Pointwise,
        columns: Mapping[Hashable, int],
        positions: Array,
        index: pd.Index,
        df: float,
        most: float = np.inf,
    ) -> None:
        shown = pointwise.prediction
        parts = shown, shown - pointwise.centre, pointwise.error, np.sqrt(pointwise.variance)
        super().__init__(parts, columns, positions, index, df, most)
        self.bias, self.forest_se = self._labelled(self._table[1], "bias"), self._labelled(self._table[3], "forest_se")

    def _parts(self, alpha: float) -> dict[str, Any]:
        return super()._parts(alpha) | {"bias": self.bias, "forest_se": self.forest_se}


def importance_by_term(importance: Array, terms: Sequence[str]) -> pd.Series:
    """The shares of each term's columns added up, the largest first."""
    shares = pd.Series(importance, index=pd.Index(terms, name="term"), name="importance")
    return shares.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
