"""A forest's predictions with their intervals, under statsmodels' names."""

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


class Prediction(Stored):
    """Pointwise estimates and intervals. An interval is centred on `predicted_mean - bias`.

    With several effects or targets, each has its own column or columns, under its name.

    Attributes:
        predicted_mean: What `predict` gives.
        bias: The estimated bias that comes from averaging over neighbours.
        se_mean: The error behind the intervals, which allows for that bias and for correcting it.
        forest_se: The error of the honest forest about its own expectation, as grf reports it. Intervals
            from it alone miss the truth too often wherever the truth varies.
        clipped: How many predictions were moved to the limits of what is possible.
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
        self._table = np.full((4, len(index), len(columns)), np.nan)
        shown = pointwise.prediction
        parts = shown, shown - pointwise.centre, pointwise.error, np.sqrt(pointwise.variance)
        self._table[:, positions] = [part[:, list(columns.values())] for part in parts]
        self._index, self._names, self._df, self._most = index, list(columns), df, most
        mean, bias, error, forest_error = self._table
        self.clipped = int((np.abs(mean) > most).sum())
        self.predicted_mean = self._labelled(mean.clip(-most, most), "mean")
        self.bias, self.se_mean = self._labelled(bias, "bias"), self._labelled(error, "mean_se")
        self.forest_se = self._labelled(forest_error, "forest_se")

    def _labelled(self, values: Array, name: str) -> pd.Series | pd.DataFrame:
        frame = pd.DataFrame(values, self._index, self._names)
        return frame if len(self._names) > 1 else frame.iloc[:, 0].rename(name)

    def _frame(self, parts: Sequence[Any], names: Sequence[Hashable]) -> pd.DataFrame:
        values = np.dstack([np.reshape(np.asarray(part), (len(self._index), -1)) for part in parts])
        columns = pd.MultiIndex.from_product([self._names, names]) if len(self._names) > 1 else names
        return pd.DataFrame(values.reshape(len(values), -1), self._index, columns)

    def _limits(self, alpha: float) -> list[Array]:
        mean, bias, error, _ = self._table
        reach = error * critical_value(alpha, self._df)
        return [np.clip(mean - bias + side * reach, -self._most, self._most) for side in (-1, 1)]

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower and upper limits in columns 0 and 1."""
        return self._frame(self._limits(alpha), [0, 1])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        parts = self.predicted_mean, self.se_mean, *self._limits(alpha), self.bias, self.forest_se
        return self._frame(parts, ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper", "bias", "forest_se"])

    def __repr__(self) -> str:
        return "\n".join([repr(self.summary_frame()), *clipped_notes(self.clipped, self._most)])


def importance_by_term(importance: Array, terms: Sequence[str]) -> pd.Series:
    """The shares of each term's columns added up, the largest first."""
    shares = pd.Series(importance, index=pd.Index(terms, name="term"), name="importance")
    return shares.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
