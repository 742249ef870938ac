"""Results that also give the effect for each row."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.inference import Estimate
from causalhd.results.prediction import clipped_notes
from causalhd.results.results import Results
from causalhd.results.run import Run
from causalhd.results.suggestions import other_methods, refitting


class ConditionalResults(Results):
    """The base of families whose `Estimate` has `predict`."""

    def __init__(self, design: Design, estimate: Estimate, run: Run) -> None:
        super().__init__(design, estimate, run)
        if estimate.predict is not None and np.isfinite(self._most_possible):
            self.notes += clipped_notes(self._count_clipped(estimate.predict(None)), self._most_possible)

    def predict(self, newdata: Any = None) -> pd.Series | pd.DataFrame:
        """The conditional effect of each row, on the caller's index; a column for each of several effects.

        Without `newdata` the rows are those of the fit, and a row that was left out has NaN. A new row
        with a missing control has NaN unless the method takes missing controls. For a two-valued outcome,
        effects are clipped to what is possible, and `.attrs["clipped"]` counts those that were.
        """
        predict = self._require_model("predict")
        x, positions, index = self._points(newdata)
        labels = self.design.treatment.labels
        effects = np.full((len(index), len(labels)), np.nan)
        if len(positions):
            effects[positions] = predict(x).reshape(len(positions), -1)
        frame = pd.DataFrame(effects.clip(-self._most_possible, self._most_possible), index=index, columns=labels)
        predictions = frame if len(labels) > 1 else frame.iloc[:, 0]
        predictions.attrs["clipped"] = self._count_clipped(effects)
        return predictions

    @property
    def _read(self) -> Design:
        """With the controls that the model takes."""
        return self.design

    def _require_model(self, verb: str) -> Callable[[Array | None], Array]:
        if self.estimate.predict is not None:
            return self.estimate.predict
        if self.design.p == 0:
            raise CausalError("Without controls every row has the same predicted effect. Try: result.conf_int()")
        cause = " It takes the effect to be constant." if self.estimand == "coefficient" else ""
        instead = refitting(
            self, f".{verb}()", {"method": "auto", "estimand": "ate"}, *other_methods(self, "causal_forest")
        )
        instead = instead or " Try: result.conf_int()"
        raise CausalError(
            f"This {self.method} fit has no model of the conditional effect to predict from.{cause}{instead}"
        )

    def _own_predictions(self) -> Iterator[Array]:
        """Each contrast of two arms, as `predict()` gives it and as it does for the same rows as new data."""
        if self.estimate.predict is None or self.design.p == 0:
            return
        design = self._read
        for x in (None, design.x if design.missing is None else np.where(design.missing, np.nan, design.x)):
            effects = self.estimate.predict(x).reshape(design.n, -1).T
            yield from effects
            yield from (one - other for one, other in itertools.combinations(effects, 2))

    def _points(self, newdata: Any) -> tuple[Array | None, Array, pd.Index]:
        """The rows that can be predicted (None for the fit's own), their positions, and every row's label."""
        if newdata is None:
            return None, self.design.rows, self.design.index
        x, index = self._read.controls.encode(newdata)
        if "missing controls" in self.run.entry.supports:
            return x, np.arange(len(x)), index
        complete = np.flatnonzero(~np.isnan(x).any(axis=1))
        return np.asfortranarray(x[complete]), complete, index

    @property
    def _most_possible(self) -> float:
        """No effect on a two-valued outcome exceeds the gap between its values."""
        return float(np.ptp(self.design.y)) if self.design.treatment.levels and self.design.binary_outcome else np.inf

    def _count_clipped(self, effects: Array) -> int:
        return int((np.abs(effects) > self._most_possible).sum())
