"""What a causal forest says beyond the average: who gains most, and whether that can be believed."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.estimators.forests.conditional import EffectForest
from causalhd.forest.forest import Points
from causalhd.inference.estimate import Estimate, stacked
from causalhd.parallel import workers
from causalhd.results.conditional import ConditionalResults
from causalhd.results.effects import Effects
from causalhd.results.prediction import Prediction, importance_by_term
from causalhd.results.ranking_tables import OneSided, by_contrast
from causalhd.results.variation import contrasts_named
from causalhd.scores.heterogeneity import projected
from causalhd.scores.propensity import Arms, bounds


class ForestResults(ConditionalResults):
    """With several arms, a verb answers for every contrast by name, or for the one that `effect=` names."""

    @property
    def _forest(self) -> EffectForest:
        return cast(EffectForest, self.estimate.predict)

    @property
    def _weights(self) -> Array:
        """As the forest had them, which differs from the design's if clusters were equalized."""
        return self.design.weights if self._forest.grown is None else self._forest.fit.forest.training.weights

    @property
    def _is_average_slope(self) -> bool:
        return self.design.treatment.kind == "continuous" and not self.design.instrument and self.estimand != "overlap"

    def _what_was_estimated(self) -> str:
        design = self.design
        if design.treatment.kind == "continuous" and not design.instrument:
            weighted = "" if self._is_average_slope else ", weighted by the treatment's variance given them"
            what = f"an average slope: the mean over all rows of the slope at their controls{weighted}"
        elif design.instrument and self.estimand == "coefficient":
            what = "an average of the conditional effects, weighted by how far the instrument moves the treatment"
        else:
            return super()._what_was_estimated()
        return self._effect_is(what)

    def _own_predictions(self) -> Iterator[Array]:
        if self._forest.grown is not None:
            yield from super()._own_predictions()
        if self.estimand == "ate" or self._is_average_slope:
            yield from map(self._scores, range(len(self._labels)))

    @property
    def _ranks_honestly(self) -> bool:
        return self._forest.grown is not None and (self.estimand in ("ate", "late") or self._is_average_slope)

    def predict(self, newdata: Any = None, *, n_jobs: int | None = None) -> pd.Series | pd.DataFrame:
        """The conditional effect of each new row, or out of bag that of each row of the fit."""
        with workers(n_jobs, None):
            return super().predict(newdata)

    def get_prediction(
        self, newdata: Any = None, *, effect: str | None = None, n_jobs: int | None = None
    ) -> Prediction:
        """`predict` with an interval for each row's conditional effect that allows for smoothing bias."""
        columns, (x, positions, index) = contrasts_named(self, effect), self._points(newdata)
        if self.design.p == 0 or len(positions) == 0:
            raise CausalError(
                "Pointwise intervals need controls, and rows to predict. The average has an interval. "
                "Try: result.conf_int()"
            )
        with workers(n_jobs, None):
            pointwise = self._forest.pointwise(self.design, x)
        return Prediction(pointwise, columns, positions, index, self.df_resid, self._most_possible)

    def variable_importance(self) -> pd.Series:
        """Each term's share of the cuts near the roots. It describes the trees, and tests nothing."""
        return importance_by_term(self._forest.fit.forest.importance(), self.design.controls.terms)

    def calibration_test(self, *, effect: str | None = None) -> Effects:
        """Regress the outcome on the mean of the honest forest's out-of-bag effects and on their deviations from it.

        Both coefficients are 1 if the forest is right. A positive second one shows that the effect varies.
        """
        contrasts = contrasts_named(self, effect)
        labels = by_contrast(contrasts, ["mean prediction", "differential prediction"])
        estimate = replace(stacked([self._calibration(k) for k in contrasts.values()]), labels=labels)
        notes = [
            "Both are 1 if the forest is well calibrated. The p-values are one-sided; a small second one shows "
            "that the effect varies, and that test is conservative when it does not."
        ]
        title = f"Calibration of the forest for {', '.join(contrasts)}"
        return OneSided(
            estimate, replace(self.sampling, weights=self._weights, small_sample=True), title, notes, self.seed
        )

    def _calibration(self, column: int) -> Estimate:
        centred, weights, effects = self._forest.centred, self._weights, self._forest.honest
        tau, d, z = effects[:, column], centred.d[:, column], centred.z[:, column]
        mean, y = np.mean(weights * tau), centred.residual(effects) + tau * d
        if np.ptp(tau) <= 1e-10 * abs(mean):
            raise CausalError(
                "Every row has the same predicted effect, so there is nothing to calibrate. Add controls."
            )
        leverage = weights * (z**2 + 1e-14 * z.var())
        estimate = projected(weights * z * y, weights * z * d, (tau - mean)[:, None], leverage, self.design.clusters)
        return estimate.combined(np.diag([1 / mean, 1]))

    def _scores(self, column: int, verb: str = ".scores()") -> Array:
        if self.estimand == "late":
            bound = bounds(Arms.of(self.design, "late"), self.run.options.get("clip"))
            chance = (self.design.assignment.columns - self._forest.centred.z)[:, 0].clip(bound[1], 1 - bound[0])
            with workers(None, None):
                return self._forest.instrument_scores(chance, self.seed)
        return super()._scores(column, verb)

    def _ranked_by_the_rest(self, rows: Array) -> Array:
        whole = self._forest.fit.forest
        with workers(None, None):
            half = self._forest.grow(whole.training, whole.settings, (self.seed, 8), np.flatnonzero(~rows)).fit
            points = Points(np.asfortranarray(whole.training.codes[rows]), whole.training.units[:0])
            return half.solve(points).theta[:, half.moment.targets]
