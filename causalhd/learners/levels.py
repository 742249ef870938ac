"""A factor among the controls, as one label for each row."""

import numpy as np
from scipy.special import fdtrc

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.matrices import passes

_MATTERS = 0.01  # the p-value under which columns that no lasso chose enter all the same


class LevelMeans:
    """Least squares on the indicators `columns` of one factor, which needs no matrix."""

    def __init__(self, design: Design, columns: Array) -> None:
        controls, number = design.controls, np.arange(1.0, len(columns) + 1)
        # In their own units the indicators are 0 or 1, so this gives each row the number of its level.
        labels = passes.combine(design.x, columns, number * controls.scale[columns], number @ controls.centre[columns])
        self.labels = np.unique(labels.round(), return_inverse=True)[1]
        self.shares, self.rank = design.weights / design.n, int(self.labels.max()) + 1

    def fitted(self, values: Array) -> Array:
        return (np.bincount(self.labels, self.shares * values) / np.bincount(self.labels, self.shares))[self.labels]

    def residual(self, values: Array) -> Array:
        return values - self.fitted(values)


def predicts(fitted: Array, values: Array, shares: Array, rank: int) -> bool:
    """The F test of a fit with `rank` parameters, for values with mean 0."""
    r_squared = min(shares @ fitted**2 / max(shares @ values**2, 1e-300), 1 - 1e-12)
    model_df, residual_df = max(rank - 1, 1), len(shares) - rank
    statistic = r_squared / model_df / ((1 - r_squared) / residual_df)
    return bool(fdtrc(model_df, residual_df, statistic) < _MATTERS)
