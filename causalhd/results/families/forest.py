"""What a causal forest says beyond the average: who gains most, and whether that can be believed."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling
from causalhd.design.sizes import require_enough
from causalhd.errors import CausalError, listing, nearest, require_between
from causalhd.estimators.forests.conditional import EffectForest
from causalhd.forest.forest import Points
from causalhd.inference.estimate import Estimate, stacked
from causalhd.parallel import generator, workers
from causalhd.results.conditional import ConditionalResults
from causalhd.results.effects import Effects
from causalhd.results.families.forest_tables import OneSided, Rate, by_contrast, is_terms, regressors
from causalhd.results.groups import refuse_own_predictions
from causalhd.results.prediction import Prediction, importance_by_term
from causalhd.results.suggestions import refitting
from causalhd.scores.heterogeneity import projected, rank_weighted
from causalhd.scores.propensity import Arms, bounds

_DECILES = tuple(k / 10 for k in range(1, 10))


class ForestResults(ConditionalResults, methods=["causal_forest"]):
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
        effect = f"The effect of {design.treatment.name} on {design.outcome} is {what}."
        return f"{effect} It assumes that {self._assumption()}."

    def _columns(self, effect: str | None) -> dict[Any, int]:
        """The position of one contrast, or of each, for a verb that gives intervals."""
        if self.estimate.weak is not None:
            raise CausalError(
                "The first stage is too weak to say how the effect varies. The average has an interval. "
                "Try: result.conf_int()"
            )
        labels = list(self._labels)
        if effect is not None and effect not in labels:
            raise CausalError(
                f"There is no effect {effect!r}.{nearest(effect, labels)} They are: {listing(labels)}. "
                "Leave effect= out for all."
            )
        return {label: k for k, label in enumerate(labels) if effect in (None, label)}

    def _own_predictions(self) -> Iterator[Array]:
        if self._forest.grown is not None:
            yield from super()._own_predictions()
        if self.estimand == "ate" or self._is_average_slope:
            yield from map(self._scores, range(len(self._labels)))

    def _honest_ranking(self) -> str:
        has_scores = self.estimand in ("ate", "late") or self._is_average_slope
        return " Try: result.rank_average_effect()" if has_scores and self._forest.grown else super()._honest_ranking()

    def _regressors(self, given: Any) -> tuple[list[str], Array]:
        names, columns = regressors(self.design, given)
        if not is_terms(given):
            for values in columns.T:
                refuse_own_predictions(self, values)
        return names, columns

    def predict(self, newdata: Any = None, *, n_jobs: int | None = None) -> pd.Series | pd.DataFrame:
        """The conditional effect of each new row, or out of bag that of each row of the fit."""
        with workers(n_jobs, None):
            return super().predict(newdata)

    def get_prediction(
        self, newdata: Any = None, *, effect: str | None = None, n_jobs: int | None = None
    ) -> Prediction:
        """`predict` with an interval for each row's conditional effect that allows for smoothing bias."""
        columns, (x, positions, index) = self._columns(effect), self._points(newdata)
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

    def _score(self, column: int) -> tuple[Array, Array]:
        """The estimate as the ratio of two sums over the rows."""
        estimate = self.estimate
        assert estimate.influence is not None and estimate.slope is not None
        slope, influence = estimate.slope.ravel() / estimate.slope.mean(), estimate.influence[:, column]
        return influence + slope * (estimate.params[column] - influence.mean()), slope

    def best_linear_projection(self, on: Any = None, *, effect: str | None = None) -> Effects:
        """The linear function of some variables that is closest to the conditional effect.

        It is over the population of the estimand: everyone, the treated, compliers and so on.

        Args:
            on: Terms in the formula's variables, as in "age + C(region)"; a list of them; or a Series or
                data frame on the caller's index.
            effect: One contrast; by default each.
        """
        contrasts, clusters, estimates = self._columns(effect), self.design.clusters, []
        names, columns = self._regressors(on)
        for k in contrasts.values():
            shift = None if self.estimate.shift is None else np.append(self.estimate.shift[k], np.zeros(len(names)))
            estimates.append(replace(projected(*self._score(k), columns, self._weights, clusters), shift=shift))
        estimate = replace(stacked(estimates), labels=by_contrast(contrasts, ["Intercept", *names]))
        title = f"Best linear projection of the effect of {', '.join(contrasts)}"
        return Effects(estimate, Sampling(self._weights, clusters), title, seed=self.seed)

    def calibration_test(self, *, effect: str | None = None) -> Effects:
        """Regress the outcome on the mean of the out-of-bag effects and on their deviations from it.

        Both coefficients are 1 if the forest is right. A positive second one shows that the effect varies.
        """
        contrasts = self._columns(effect)
        labels = by_contrast(contrasts, ["mean prediction", "differential prediction"])
        estimate = replace(stacked([self._calibration(k) for k in contrasts.values()]), labels=labels)
        notes = [
            "Both are 1 if the forest is well calibrated. The p-values are one-sided; a small second one shows "
            "that the effect varies, and that test is conservative when it does not."
        ]
        title = f"Calibration of the forest for {', '.join(contrasts)}"
        return OneSided(estimate, Sampling(self._weights, self.design.clusters), title, notes, self.seed)

    def _calibration(self, column: int) -> Estimate:
        centred, weights, effects = self._forest.centred, self._weights, self._forest(None)
        tau, d, z = effects[:, column], centred.d[:, column], centred.z[:, column]
        mean, y = np.mean(weights * tau), centred.residual(effects) + tau * d
        if np.ptp(tau) <= 1e-10 * abs(mean):
            raise CausalError(
                "Every row has the same predicted effect, so there is nothing to calibrate. Add controls."
            )
        leverage = weights * (z**2 + 1e-14 * z.var())
        estimate = projected(weights * z * y, weights * z * d, (tau - mean)[:, None], leverage, self.design.clusters)
        return estimate.combined(np.diag([1 / mean, 1]))

    def _scores(self, column: int) -> Array:
        if self.estimand == "late":
            bound = bounds(Arms.of(self.design, "late"), self.run.options.get("clip"))
            chance = (self.design.assignment.columns - self._forest.centred.z)[:, 0].clip(bound[1], 1 - bound[0])
            with workers(None, None):
                return self._forest.instrument_scores(chance, self.seed)
        if self.estimand != "ate" and not self._is_average_slope:
            raise CausalError(
                f"Scores are for the whole population, not the {self.estimand!r}. Fit the 'ate' or 'late'."
                + refitting(self, ".scores()", {"estimand": "ate"}, {"estimand": "late"})
            )
        return np.divide(*self._score(column))

    def scores(self, *, effect: str | None = None) -> pd.Series | pd.DataFrame:
        """Doubly robust scores, whose mean over any rows chosen by their controls estimates those rows' effect."""
        each = [self.design.on_index(self._scores(k), name) for name, k in self._columns(effect).items()]
        return pd.concat(each, axis=1) if len(each) > 1 else each[0].rename("score")

    def rank_average_effect(
        self, priority: Any = None, *, q: Sequence[float] = _DECILES, effect: str | None = None
    ) -> Rate:
        """The rank-weighted average treatment effect (RATE): how much more the rows ranked first gain.

        Args:
            priority: Higher is treated first: a variable of the formula, or values on the caller's index; or
                a dict of two, to compare them. It must not depend on these outcomes, as `predict()` does.
                By default a new forest on half of the rows, or clusters, ranks the other half.
            q: The shares of the population at which the curve is evaluated.
            effect: One contrast; by default each.
        """
        contrasts, design, rng = self._columns(effect), self.design, generator(self.seed, 7)
        shares = np.atleast_1d(q)
        for share in shares.tolist():
            require_between("q", share, 0, 1 + 1e-12)
        scores = {k: self._scores(k) for k in contrasts.values()}
        units = np.arange(design.n) if design.clusters is None else design.clusters
        rows, notes = np.ones(design.n, dtype=bool), []
        if priority is None:
            rows = (rng.permutation(units.max() + 1) <= units.max() // 2)[units]
            require_enough(design, rows, " in the half that is ranked")
            priorities = {"": self._ranked_by_the_rest(rows)}
            notes.append(f"A forest grown on the other half ranked the {rows.sum():,} rows evaluated here.")
        else:
            given = priority if isinstance(priority, Mapping) else {"": priority}
            priorities = {str(name): self._priority(values) for name, values in given.items()}
        if not 0 < len(priorities) < 3 or any(np.ptp(values) == 0 for values in priorities.values()):
            raise CausalError("Give one priority, or a dict of two. Each must differ between rows.")
        units = np.unique(units[rows], return_inverse=True)[1]
        answers = {}
        for name, k in contrasts.items():  # the same halves serve each, which gives the covariance between them
            ranks = [values[:, k] for values in priorities.values()]
            answers[name] = rank_weighted(
                scores[k][rows], self._weights[rows], units, ranks, shares, copy.deepcopy(rng)
            )
        df = np.inf if design.clusters is None else float(units.max())
        return Rate.of(list(priorities), answers, shares, df, notes, self.seed)

    def _ranked_by_the_rest(self, rows: Array) -> Array:
        whole = self._forest.fit.forest
        with workers(None, None):
            half = self._forest.grow(whole.training, whole.settings, (self.seed, 8), np.flatnonzero(~rows)).fit
            points = Points(np.asfortranarray(whole.training.codes[rows]), whole.training.units[:0])
            return half.solve(points).theta[:, half.moment.targets]

    def _priority(self, given: Any) -> Array:
        """The same column for each contrast."""
        names, values = self._regressors(given)
        if len(names) != 1:
            raise CausalError(f"A priority is one number for each row, not {len(names)}.")
        return values.repeat(len(self._labels), axis=1)
