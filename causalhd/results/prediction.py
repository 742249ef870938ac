"""A forest's predictions with their intervals, under statsmodels' names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.inference.variance import critical_value
from causalhd.learners.pointwise import Pointwise


class Prediction:
    """Pointwise estimates and intervals. An interval is centred on `predicted_mean - bias`.

    Attributes:
        predicted_mean: What `predict` gives.
        bias: The estimated bias that comes from averaging over neighbours.
        se_mean: The error behind the intervals, which allows for that bias and for correcting it.
        forest_se: The error of `predicted_mean` about its own expectation, as grf reports it. Intervals
            from it alone miss the truth too often wherever the truth varies.
    """

    def __init__(
        self,
        pointwise: Pointwise,
        column: int,
        positions: Array,
        index: pd.Index,
        df: float,
        limits: Sequence[float] = (-np.inf, np.inf),
    ) -> None:
        table = np.full((4, len(index)), np.nan)
        parts = pointwise.estimate, pointwise.bias, pointwise.error, np.sqrt(pointwise.variance)
        table[:, positions] = [part[:, column] for part in parts]
        names = "mean", "bias", "mean_se", "forest_se"
        mean, self.bias, self.se_mean, self.forest_se = (
            pd.Series(*part) for part in zip(table, [index] * 4, [float] * 4, names)
        )
        self.predicted_mean = mean.clip(*limits)
        self._centre, self._df, self._limits = table[0] - table[1], df, limits

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Lower and upper limits in columns 0 and 1."""
        reach = np.outer(self.se_mean, [-1, 1]) * critical_value(alpha, self._df)
        return pd.DataFrame(np.clip(self._centre[:, None] + reach, *self._limits), index=self.bias.index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        limits = self.conf_int(alpha).set_axis(["mean_ci_lower", "mean_ci_upper"], axis=1)
        return pd.concat([self.predicted_mean, self.se_mean, limits, self.bias, self.forest_se], axis=1)

    def __repr__(self) -> str:
        return repr(self.summary_frame())


def importance_by_term(importance: Array, terms: Sequence[str]) -> pd.Series:
    """The shares of each term's columns added up, the largest first."""
    shares = pd.Series(importance, index=pd.Index(terms, name="term"), name="importance")
    return shares.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
