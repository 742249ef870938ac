"""The result of one fit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.design import is_binary
from causalhd.design.seen import seen_outcome
from causalhd.errors import CausalError
from causalhd.results.balance import Balance, balance
from causalhd.results.curves import DoseResponse
from causalhd.results.dose_response import dose_response
from causalhd.results.e_value import EValue, e_value
from causalhd.results.effects import Effects
from causalhd.results.fitted import IN_SAMPLE, Fitted
from causalhd.results.groups import GroupEffects, group_effects, group_ratios
from causalhd.results.held_out import predicted_effects, ranked_groups
from causalhd.results.policy import Policy, policy
from causalhd.results.randomization import RandomizationTest, randomization_test
from causalhd.results.ranking_tables import Rate
from causalhd.results.ratios import ratio_labels, ratios
from causalhd.results.sensitivity import Sensitivity, has_sensitivity, sensitivity
from causalhd.results.suggestions import doubly_robust_methods, refitting, written_verb
from causalhd.results.table_one import TableOne, table_one
from causalhd.results.variation import (
    DECILES,
    best_linear_projection,
    contrasts_named,
    population_scores,
    rank_average_effect,
)


class Results(Fitted):
    """The effects of one fit, with statsmodels' names.

    Attributes:
        method: The method that ran.
        estimand: What it estimated.
        nobs: The rows used.
        notes: What the reader should know, as sentences.
        details: What the method chose and found, by name.
    """

    @property
    def weights(self) -> pd.Series:
        """Each row's weight on the caller's index, with mean 1 in each arm; NaN for rows left out."""
        if self.estimate.weights is None:
            raise CausalError(f"This {self.method} fit has no weights.{self._weighting('.weights')}")
        arm, weights = self.design.assignment.arm, self.estimate.weights
        return self.design.on_index(weights * (np.bincount(arm) / np.bincount(arm, weights))[arm], "weight")

    def balance(self) -> Balance:
        """A data frame of each control's standardised difference between the arms, before and after weighting."""
        if self.estimate.weights is None or not self.design.assignment.levels:
            raise CausalError(f"This fit has no weights, so it has no balance table.{self._weighting('.balance()')}")
        return balance(self.design, self.estimate, self.estimand)

    def table_one(self, *, labels: Mapping[str, str] | None = None, decimals: int | None = None) -> TableOne:
        """Each arm's controls in the data's units, with missing counts, before and after weighting.

        Args:
            labels: New names for variables, and for arms such as "d = 1".
            decimals: Of means and standard deviations; by default enough for three digits of the latter.
        """
        return table_one(self, labels or {}, decimals, self.design, self.estimate.weights if self.has_weights else None)

    def _weighting(self, verb: str) -> str:
        if not self.design.assignment.levels:
            return " Weights need a treatment with arms, and no absorbed effects."
        return refitting(self, verb, *doubly_robust_methods(self))

    def arm_means(self) -> Effects:
        """The mean outcome that the target population would have in each arm."""
        means, part = self.estimate.arm_means, self.design.treatment
        if means is None:
            changes = [] if self.design.instrument else doubly_robust_methods(self)
            raise CausalError(
                f"This {self.method} fit estimates no arm's mean.{refitting(self, '.arm_means()', *changes)}"
            )
        labelled = replace(means, labels=[f"{part.name} = {level}" for level in part.levels])
        title = f"Mean of {self.design.outcome} in each arm"
        return Effects(labelled, self.sampling, title, [IN_SAMPLE] if self.target == "sample" else [], self.seed)

    def ratio(self, kind: str = "risk") -> Effects:
        """The "risk" or "odds" ratio of each arm's mean to the reference arm's."""
        labels = ratio_labels(self.design)
        seen = seen_outcome(self.design)
        return ratios(
            self.arm_means(), kind, labels, is_binary(seen[~np.isnan(seen)]), self.details.get("effective_rows")
        )

    def group_effects(self, by: str | pd.Series, *, ratio: str | None = None) -> GroupEffects:
        """The effect in each group, with a joint band and a test that they are equal.

        Args:
            by: A control of the formula, or a Series on the caller's index. It must not depend on the
                treatment, nor on this fit's predictions. A number with more than 12 values is cut into quartiles.
            ratio: "risk" or "odds", for the ratio of the arms' means in each group in place of their difference.
        """
        return group_effects(self, by) if ratio is None else group_ratios(self, by, ratio, self.ratio(ratio))

    def scores(self, *, effect: str | None = None) -> pd.Series | pd.DataFrame:
        """Doubly robust scores, whose mean over any rows chosen by their controls estimates those rows' effect."""
        scores = self._named_scores(effect, written_verb(self.scores, effect=effect))
        each = [self.design.on_index(values, name) for name, values in scores.items()]
        return pd.concat(each, axis=1) if len(each) > 1 else each[0].rename("score")

    def _scores(self, column: int, verb: str = ".scores()") -> Array:
        """`verb` is what the user asked for, which a refusal suggests on another fit."""
        return population_scores(self, column, verb)

    def _named_scores(self, effect: str | None, verb: str) -> dict[str, Array]:
        return {name: self._scores(k, verb) for name, k in contrasts_named(self, effect).items()}

    def best_linear_projection(self, on: Any = None, *, effect: str | None = None) -> Effects:
        """The linear function of some variables that is closest to the conditional effect.

        It is over the population of the estimand: everyone, the treated, compliers and so on.

        Args:
            on: Terms in the formula's variables, as in "age + C(region)"; a list of them; or a Series or
                data frame on the caller's index.
            effect: One contrast; by default each.
        """
        return best_linear_projection(self, on, effect)

    def rank_average_effect(
        self, priority: Any = None, *, q: Sequence[float] = DECILES, effect: str | None = None
    ) -> Rate:
        """The rank-weighted average treatment effect (RATE): how much more the rows ranked first gain.

        Args:
            priority: Higher is treated first: a variable of the formula, or values on the caller's index; or
                a dict of two, to compare them. It must not depend on these outcomes, as `predict()` does.
                By default a new forest on half of the rows, or clusters, ranks the other half.
            q: The shares of the population at which the curve is evaluated.
            effect: One contrast; by default each.
        """
        verb = written_verb(self.rank_average_effect, priority=priority, q=q, effect=effect)
        scores_of = partial(self._scores, verb=verb)
        return rank_average_effect(self, priority, q, effect, scores_of, self._ranked_by_the_rest)

    def _ranked_by_the_rest(self, rows: Array) -> Array:
        each = [predicted_effects(self, self._scores(k), ~rows)[rows] for k in range(len(self.params))]
        return np.column_stack(each)

    def ranked_groups(self, groups: int = 4, *, effect: str | None = None) -> GroupEffects:
        """The effect in equal groups from the lowest predicted effect to the highest, each ranked by other rows."""
        scores = self._named_scores(effect, written_verb(self.ranked_groups, groups=groups, effect=effect))
        return ranked_groups(self, scores, groups)

    def policy(
        self,
        depth: int = 2,
        cost: float | Mapping[Any, float] = 0,
        *,
        on: str | Sequence[str] | None = None,
        maximize: bool = True,
        cuts: int | None = None,
    ) -> Policy:
        """The best tree for choosing each row's arm, with a cross-fitted estimate of what it gains.

        Args:
            depth: How many questions the rule may ask of a row: 1, 2 or 3.
            cost: Of treating one row, in the outcome's units; or a dict of each arm's cost.
            on: The controls that the rule may use; by default all.
            maximize: False if a lower outcome is better.
            cuts: The most thresholds to try in each number. By default all, or quantiles if that would be slow.
        """
        verb = written_verb(self.policy, depth=depth, cost=cost, on=on, maximize=maximize, cuts=cuts)
        return policy(self, partial(self._scores, verb=verb), depth, cost, on, maximize, cuts)

    def dose_response(self, doses: Sequence[float] | None = None) -> DoseResponse:
        """The mean outcome if everyone had each dose; by default over all the doses that the rows support."""
        return dose_response(self, doses)

    def sensitivity(
        self,
        cf_y: float = 0.03,
        cf_d: float = 0.03,
        rho: float = 1.0,
        level: float = 0.95,
        null: float = 0.0,
        benchmark: Sequence[str] | None = None,
    ) -> Sensitivity:
        """Bounds on the effect if a confounder is hidden, and how strong it must be to bring it to `null`.

        Args:
            cf_y: The share of the outcome's residual variance that it explains.
            cf_d: The like for the treatment; for an average effect, of the weights' second moment.
            rho: The correlation of the two parts that it explains; 1 is the worst case.
            level: Of the one-sided confidence bounds.
            null: The value of the effect that would overturn the finding.
            benchmark: Controls whose own strength is reported beside it, by refitting without them.
        """
        return sensitivity(self, cf_y, cf_d, rho, level, null, benchmark)

    def randomization_test(self, draws: int = 4999, seed: int | None = None) -> RandomizationTest:
        """For an experiment: test that the treatment changes no row's outcome, by assigning it afresh.

        Whole clusters are reassigned, within strata, absorbed groups and groups of equal known propensity.

        Args:
            draws: Random assignments to compare with the actual one. If there are no more others, all are used.
            seed: By default the fit's.
        """
        if np.isnan(seen_outcome(self.design)).any():
            raise CausalError(
                "Censored and missing outcomes are adjusted for within each arm, so they would change with every "
                "assignment and the test would not be exact. Try: result.wald_test()"
            )
        return randomization_test(self, draws, seed)

    def e_value(self, alpha: float = 0.05, null: float = 1.0) -> EValue:
        """The risk ratio, with both treatment and outcome, that a hidden confounder needs to explain the effect.

        Args:
            alpha: Of the interval, whose nearer limit has an E-value too.
            null: The risk ratio that would overturn the finding.
        """
        return e_value([self], alpha, null)

    def plot_kinds(self) -> list[str]:
        applies = {
            "quantiles": self.estimand in ("qte", "lqte"),
            "heterogeneity": self.estimate.predict is not None,
            "effects": True,
            "balance": self.has_weights,
            "overlap": self.run.overlap is not None,
            "weights": self.has_weights,
            "sensitivity": has_sensitivity(self),
        }
        return [kind for kind, offered in applies.items() if offered]
