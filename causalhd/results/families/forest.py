"""What a causal forest says beyond the average: who gains most, and whether that can be believed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.sizes import require_enough
from causalhd.errors import CausalError, listing, nearest, require_between
from causalhd.forest.forest import Points
from causalhd.inference.variance import Sampling
from causalhd.methods.forests.conditional import EffectForest
from causalhd.parallel import generator, workers
from causalhd.results.conditional import ConditionalResults
from causalhd.results.effects import Effects
from causalhd.results.families.forest_tables import OneSided, Rate, regressors
from causalhd.results.prediction import Prediction, importance_by_term
from causalhd.scores.heterogeneity import projected, rank_weighted
from causalhd.scores.propensity import Arms, bounds

_DECILES = tuple(k / 10 for k in range(1, 10))


class ForestResults(ConditionalResults, methods=["causal_forest"]):
    """With several arms, `effect=` names the contrast that a verb is about; by default the first."""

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

    def _column(self, effect: str | None) -> int:
        """The position of one contrast, for a verb that gives intervals."""
        if self.estimate.weak is not None:
            raise CausalError("The first stage is too weak to say how the effect varies. Use a stronger instrument.")
        labels = list(self._labels)
        if effect is not None and effect not in labels:
            raise CausalError(f"There is no effect {effect!r}.{nearest(effect, labels)} They are: {listing(labels)}.")
        return 0 if effect is None else labels.index(effect)

    def predict(self, newdata: Any = None, *, n_jobs: int | None = None) -> pd.Series | pd.DataFrame:
        """The conditional effect of each new row, or out of bag that of each row of the fit."""
        with workers(n_jobs, None):
            return super().predict(newdata)

    def get_prediction(
        self, newdata: Any = None, *, effect: str | None = None, n_jobs: int | None = None
    ) -> Prediction:
        """`predict` with an interval for each row's conditional effect that allows for smoothing bias."""
        column, (x, positions, index) = self._column(effect), self._points(newdata)
        if self.design.p == 0 or len(positions) == 0:
            raise CausalError("Pointwise intervals need controls, and rows to predict. See conf_int() for the average.")
        with workers(n_jobs, None):
            pointwise = self._forest.pointwise(self.design, x)
        return Prediction(
            pointwise, column, positions, index, self.df_resid, self._possible(np.array([-np.inf, np.inf]))
        )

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
            effect: The contrast.
        """
        column, design = self._column(effect), self.design
        names, columns = regressors(design, on)
        estimate = projected(*self._score(column), columns, self._weights, design.clusters)
        shift = None if self.estimate.shift is None else np.append(self.estimate.shift[column], np.zeros(len(names)))
        estimate = replace(estimate, labels=["Intercept", *names], shift=shift)
        title = f"Best linear projection of the effect of {self._labels[column]}"
        return Effects(estimate, Sampling(self._weights, design.clusters), title, seed=self.seed)

    def calibration_test(self, *, effect: str | None = None) -> Effects:
        """Regress the outcome on the mean of the out-of-bag effects and on their deviations from it.

        Both coefficients are 1 if the forest is right. A positive second one shows that the effect varies.
        """
        column, centred, weights = self._column(effect), self._forest.centred, self._weights
        effects = self._forest(None)
        tau, d, z = effects[:, column], centred.d[:, column], centred.z[:, column]
        mean, y = np.mean(weights * tau), centred.residual(effects) + tau * d
        if np.ptp(tau) <= 1e-10 * abs(mean):
            raise CausalError(
                "Every row has the same predicted effect, so there is nothing to calibrate. Add controls."
            )
        leverage = weights * (z**2 + 1e-14 * z.var())
        estimate = projected(weights * z * y, weights * z * d, (tau - mean)[:, None], leverage, self.design.clusters)
        estimate = estimate.combined(np.diag([1 / mean, 1]), ["mean prediction", "differential prediction"])
        notes = [
            "Both are 1 if the forest is well calibrated. The p-values are one-sided; a small second one shows "
            "that the effect varies, and that test is conservative when it does not."
        ]
        return OneSided(
            estimate, Sampling(weights, self.design.clusters), "Calibration of the forest", notes, self.seed
        )

    def _scores(self, column: int) -> Array:
        if self.estimand == "late":
            bound = bounds(Arms.of(self.design, "late"), self.run.options.get("clip"))
            chance = (self.design.assignment.columns - self._forest.centred.z)[:, 0].clip(bound[1], 1 - bound[0])
            with workers(None, None):
                return self._forest.instrument_scores(chance, self.seed)
        if self.estimand != "ate" and not self._is_average_slope:
            raise CausalError(
                f"Scores are for the whole population, not the {self.estimand!r}. Fit the 'ate' or 'late'."
            )
        return np.divide(*self._score(column))

    def scores(self, *, effect: str | None = None) -> pd.Series:
        """Doubly robust scores, whose mean over any rows chosen by their controls estimates those rows' effect."""
        return self.design.on_index(self._scores(self._column(effect)), "score")

    def rank_average_effect(
        self, priority: Any = None, *, q: Sequence[float] = _DECILES, effect: str | None = None
    ) -> Rate:
        """The rank-weighted average treatment effect (RATE): how much more the rows ranked first gain.

        Args:
            priority: Higher is treated first: a variable of the formula, or values on the caller's index; or
                a dict of two, to compare them. It must not depend on these outcomes, as `predict()` does.
                By default a new forest on half of the rows, or clusters, ranks the other half.
            q: The shares of the population at which the curve is evaluated.
            effect: The contrast.
        """
        column, design, rng = self._column(effect), self.design, generator(self.seed, 7)
        shares = np.atleast_1d(q)
        for share in shares.tolist():
            require_between("q", share, 0, 1 + 1e-12)
        scores, units = self._scores(column), np.arange(design.n) if design.clusters is None else design.clusters
        rows, notes = np.ones(design.n, dtype=bool), []
        if priority is None:
            rows = (rng.permutation(units.max() + 1) <= units.max() // 2)[units]
            require_enough(design, rows, " in the half that is ranked")
            priorities = {"": self._ranked_by_the_rest(rows)[:, column]}
            notes.append(f"A forest grown on the other half ranked the {rows.sum():,} rows evaluated here.")
        else:
            given = priority if isinstance(priority, Mapping) else {"": priority}
            priorities = {str(name): self._priority(values, column) for name, values in given.items()}
        if not 0 < len(priorities) < 3 or any(np.ptp(values) == 0 for values in priorities.values()):
            raise CausalError("Give one priority, or a dict of two. Each must differ between rows.")
        units = np.unique(units[rows], return_inverse=True)[1]
        found, halves = rank_weighted(scores[rows], self._weights[rows], units, [*priorities.values()], shares, rng)
        df = np.inf if design.clusters is None else float(units.max())
        return Rate.of(list(priorities), found, halves, shares, df, notes, self.seed)

    def _ranked_by_the_rest(self, rows: Array) -> Array:
        whole = self._forest.fit.forest
        with workers(None, None):
            half = self._forest.grow(whole.training, whole.settings, (self.seed, 8), np.flatnonzero(~rows)).fit
            points = Points(np.asfortranarray(whole.training.codes[rows]), whole.training.units[:0])
            return half.solve(points).theta[:, half.moment.targets]

    def _priority(self, given: Any, column: int) -> Array:
        names, values = regressors(self.design, given)
        if len(names) != 1:
            raise CausalError(f"A priority is one number for each row, not {len(names)}.")
        if self._forest.grown is not None and np.array_equal(
            values[:, 0], self._possible(self._forest(None)[:, column])
        ):
            raise CausalError(
                "Out-of-bag predictions depend on the outcomes that would judge them. Leave priority= out."
            )
        return values[:, 0]
