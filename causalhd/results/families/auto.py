"""Results of the default method, which predict each row's effect."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.auto.effects import ConditionalEffects
from causalhd.inference import Estimate
from causalhd.parallel import workers
from causalhd.results.conditional import ConditionalResults
from causalhd.results.groups import GroupEffects
from causalhd.results.held_out import ranked_groups
from causalhd.results.prediction import RowIntervals
from causalhd.results.run import Run
from causalhd.results.suggestions import written_verb
from causalhd.results.variation import contrasts_named


class AutoResults(ConditionalResults):
    """Predictions need a treatment with arms, and no instrument. Their model is fitted when it is first needed."""

    def __init__(self, design: Design, estimate: Estimate, run: Run) -> None:
        super().__init__(design, estimate, run)
        if design.p and not design.instrument and run.estimand != "coefficient":
            self.estimate = replace(self.estimate, predict=ConditionalEffects(design))

    @property
    def _model(self) -> ConditionalEffects:
        return cast(ConditionalEffects, self.estimate.predict)

    @property
    def _read(self) -> Design:
        return self._model.read

    @property
    def _ranks_honestly(self) -> bool:
        return self.estimate.predict is not None and self.estimand == "ate"

    def get_prediction(self, newdata: Any = None, *, effect: str | None = None) -> RowIntervals:
        """`predict` with an interval for each row's conditional effect. They cover on average over rows."""
        self._require_model("get_prediction")
        columns, (x, positions, index) = contrasts_named(self, effect), self._points(newdata)
        effects, errors = np.zeros((2, len(positions), len(self.params)))
        if len(positions):
            with workers(None, None):
                effects, errors = self._model(x), self._model.errors(x)
        parts = effects, np.zeros_like(effects), errors
        return RowIntervals(parts, columns, positions, index, self.df_resid, self._most_possible)

    def ranked_groups(self, groups: int = 4, *, effect: str | None = None) -> GroupEffects:
        """The effect in equal groups from the lowest predicted effect to the highest, each ranked by other rows."""
        if self.estimate.predict is None:
            return super().ranked_groups(groups, effect=effect)
        scores = self._named_scores(effect, written_verb(self.ranked_groups, groups=groups, effect=effect))
        column = min(contrasts_named(self, effect).values())  # `ranked_groups` refuses more than one
        return ranked_groups(self, scores, groups, lambda training: self._learnt_from(training)[:, column])

    def _ranked_by_the_rest(self, rows: Array) -> Array:
        return super()._ranked_by_the_rest(rows) if self.estimate.predict is None else self._learnt_from(~rows)[rows]

    def _learnt_from(self, training: Array) -> Array:
        with workers(None, None):
            return self._model.learnt_from(training)

    def plot_kinds(self) -> list[str]:
        """The average stays the first, since it is what the summary reports."""
        return sorted(super().plot_kinds(), key=lambda kind: kind == "heterogeneity")
