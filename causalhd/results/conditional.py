"""Results that also give the effect for each row."""

from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.results.results import Results


class ConditionalResults(Results):
    """The base of families whose `Estimate` has `predict`."""

    def predict(self, newdata: Any = None) -> pd.Series | pd.DataFrame:
        """The conditional effect of each row, on the caller's index; a column for each of several effects.

        Without `newdata` the rows are those of the fit, and a row that was left out has NaN. A new row
        with a missing control has NaN unless the method takes missing controls.
        """
        if self.estimate.predict is None:
            raise CausalError(f"This {self.method} fit has no model of the conditional effect to predict from.")
        x, positions, index = self._points(newdata)
        labels = self.design.treatment.labels
        effects = np.full((len(index), len(labels)), np.nan)
        if len(positions):
            effects[positions] = self._possible(self.estimate.predict(x)).reshape(len(positions), -1)
        frame = pd.DataFrame(effects, index=index, columns=labels)
        return frame if len(labels) > 1 else frame.iloc[:, 0]

    def _points(self, newdata: Any) -> tuple[Array | None, Array, pd.Index]:
        """The rows that can be predicted (None for the fit's own), their positions, and every row's label."""
        if newdata is None:
            return None, self.design.rows, self.design.index
        x, index = self.design.controls.encode(newdata)
        if "missing controls" in self.run.entry.supports:
            return x, np.arange(len(x)), index
        complete = np.flatnonzero(~np.isnan(x).any(axis=1))
        return np.asfortranarray(x[complete]), complete, index

    def _possible(self, effects: Array) -> Array:
        """No effect on a two-valued outcome exceeds the gap between its values."""
        most = np.ptp(self.design.y)
        return np.clip(effects, -most, most) if self.design.binary_outcome and self.design.treatment.levels else effects
