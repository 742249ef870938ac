"""The result of one fit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import ClassVar

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.design import is_binary
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError, listing
from causalhd.inference import Estimate
from causalhd.overlap import effective_sizes
from causalhd.parallel import workers
from causalhd.registry import ESTIMANDS
from causalhd.results import families
from causalhd.results.balance import Balance, balance, imbalance_notes
from causalhd.results.effects import Effects
from causalhd.results.groups import GroupEffects, group_effects
from causalhd.results.ratios import ratios
from causalhd.results.run import Run
from causalhd.results.sensitivity import Sensitivity, has_sensitivity, sensitivity
from causalhd.results.suggestions import other_methods, refitting


class Results(Effects):
    """The effects of one fit, with statsmodels' names.

    Attributes:
        method: The method that ran.
        estimand: What it estimated.
        nobs: The rows used.
        notes: What the reader should know, as sentences.
        details: What the method chose and found, by name.
    """

    _by_method: ClassVar[dict[str, type["Results"]]] = {}

    def __init_subclass__(cls, methods: Sequence[str] = ()) -> None:
        """`class Special(Results, methods=[...])` becomes the result of those methods."""
        Results._by_method.update(dict.fromkeys(methods, cls))

    @staticmethod
    def of(design: Design, estimate: Estimate, run: Run) -> "Results":
        families.load()
        return Results._by_method.get(run.method, Results)(design, estimate, run)

    def __init__(self, design: Design, estimate: Estimate, run: Run) -> None:
        self.design, self.run = design, run
        self.method, self.estimand, self.nobs = run.method, run.estimand, design.n
        self.details = dict(estimate.details)
        if run.overlap is not None:
            self.details["unmatched_share"] = run.overlap.unmatched
        labelled = replace(estimate, labels=design.treatment.labels if estimate.labels is None else estimate.labels)
        sampling = replace(design.sampling, small_sample=run.options.get("small_sample", True))
        notes = [self._what_was_estimated(), *estimate.notes, *design.notes, *run.notes]
        if estimate.influence is None and estimate.covariance is None:
            notes.insert(1, "This estimator has no valid standard error or interval.")
        super().__init__(labelled, sampling, run.title, notes, run.seed)
        if not np.isfinite(estimate.params).all() or len(self._labels) != len(estimate.params):
            raise CausalError(f"{run.method} found no finite estimate for each effect. Try another method.")
        if (estimate.influence is not None or estimate.covariance is not None) and not (
            np.isfinite(self._errors).all() and (self._errors > 0).all()
        ):
            raise CausalError(
                f"The standard error is zero or undefined: nothing in {design.outcome!r} is left unexplained. "
                "Remove controls that the outcome is computed from."
            )
        if self.has_weights:
            self.notes += imbalance_notes(design, estimate)

    def _what_was_estimated(self) -> str:
        design = self.design
        unit = " per unit" if design.treatment.kind == "continuous" and not design.absorbed.rank else ""
        what = ESTIMANDS[self.estimand]
        if self.run.trimmed:
            what = what.replace("the whole population", "the population that trimming leaves")
        if self.estimand == "coefficient" and design.instrument:
            what = "taken to be constant; if it varies, this is an average over the rows that the instrument moves"
        effect = f"The effect{unit} of {design.treatment.name} on {design.outcome} is {what}."
        return f"{effect} It assumes that {self._assumption()}."

    def _assumption(self) -> str:
        design = self.design
        given = " given the controls" if design.p or design.absorbed.rank else ""
        only = f", and moves {design.outcome} only through {design.treatment.name}" if design.instrument else ""
        return f"{design.assignment.name} is as good as random{given}{only}"

    @property
    def model(self) -> SimpleNamespace:
        """The names that statsmodels' `summary_col` reads."""
        return SimpleNamespace(endog_names=self.design.outcome, exog_names=list(self._labels))

    @property
    def weights(self) -> pd.Series:
        """Each row's weight on the caller's index, with mean 1 in each arm; NaN for rows left out."""
        if self.estimate.weights is None:
            raise CausalError(f"This {self.method} fit has no weights.{self._weighting('.weights')}")
        arm, weights = self.design.assignment.arm, self.estimate.weights
        return self.design.on_index(weights * (np.bincount(arm) / np.bincount(arm, weights))[arm], "weight")

    @property
    def has_weights(self) -> bool:
        """Whether there are arms whose weighted controls can be compared."""
        return self.estimate.weights is not None and self.design.p > 0 and bool(self.design.assignment.levels)

    def balance(self) -> Balance:
        """A data frame of each control's standardised difference between the arms, before and after weighting."""
        if self.estimate.weights is None or not self.design.assignment.levels:
            raise CausalError(f"This fit has no weights, so it has no balance table.{self._weighting('.balance()')}")
        return balance(self.design, self.estimate, self.estimand)

    def _weighting(self, verb: str) -> str:
        if not self.design.assignment.levels:
            return " Weights need a treatment with arms, and no absorbed effects."
        return refitting(self, verb, *other_methods(self, "lasso_aipw", "farrell"))

    def arm_means(self) -> Effects:
        """The mean outcome that the target population would have in each arm."""
        means, part = self.estimate.arm_means, self.design.treatment
        if means is None:
            changes = [] if self.design.instrument else other_methods(self, "lasso_aipw", "farrell")
            raise CausalError(
                f"This {self.method} fit estimates no arm's mean.{refitting(self, '.arm_means()', *changes)}"
            )
        labelled = replace(means, labels=[f"{part.name} = {level}" for level in part.levels])
        return Effects(labelled, self.sampling, f"Mean of {self.design.outcome} in each arm", seed=self.seed)

    def ratio(self, kind: str = "risk") -> Effects:
        """The "risk" or "odds" ratio of each arm's mean to the reference arm's."""
        labels = [label.replace(" - ", " / ") for label in self.design.treatment.labels]
        return ratios(self.arm_means(), kind, labels, is_binary(self.design.y))

    def group_effects(self, by: str | pd.Series) -> GroupEffects:
        """The effect in each group, with a joint band and a test that they are equal.

        Args:
            by: A control of the formula, or a Series on the caller's index. It must not depend on the
                treatment, nor on this fit's predictions. A number with more than 12 values is cut into quartiles.
        """
        return group_effects(self, by)

    def _own_predictions(self) -> Iterator[Array]:
        """Row-wise numbers that this result hands out, and that depend on the outcomes."""
        yield from ()

    def _honest_ranking(self) -> str:
        """The call that says whether those predicted to gain most do, as the end of a refusal."""
        forests = ({"method": "causal_forest", "estimand": to, "tau_hat": None} for to in ("ate", "late"))
        return refitting(self, ".rank_average_effect()", *forests)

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

    def unit_scores(self) -> tuple[Estimate, Sampling]:
        """The estimate with an influence value for each independent unit, and how those were sampled."""
        return self.estimate, self.sampling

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

    def refit(self, design: Design) -> "Results":
        """The same method, options and seed on other controls for the same rows."""
        for option, value in self.run.options.items():
            if value is NotImplemented:
                raise CausalError(
                    f"{option}= could not be saved with this result, so it cannot be refitted. Fit again."
                )
        with workers(None, None):
            estimate = self.run.entry.run(design, self.estimand, self.seed, self.run.options)
        return Results.of(design, estimate, self.run)

    def _facts(self) -> dict[str, str]:
        design, run = self.design, self.run
        continuous = " (continuous)" if design.treatment.kind == "continuous" and not design.absorbed.rank else ""
        facts = {"Outcome": design.outcome, "Treatment": design.treatment.name + continuous}
        if design.instrument:
            facts["Instrument"] = design.instrument.name
        facts |= {
            "Estimand": self.estimand if self.estimand in ("coefficient", "overlap") else self.estimand.upper(),
            "Method": self.method,
            "Settings": listing(["published" if run.published else "default", *map(_shown, run.chosen.items())]),
            "Std. errors": self._error_kind(),
            "Rows": f"{design.n:,}",
        }
        if "weights" in design.sources:
            facts["Sampling weights"] = design.sources["weights"]
        if run.overlap is not None:
            arm = design.assignment.arm
            weights = design.weights if self.estimate.weights is None else self.estimate.weights
            facts["Rows by arm"] = " / ".join(f"{size:,}" for size in np.bincount(arm))
            if self.estimate.weights is not None or "weights" in design.sources:
                facts["Effective rows"] = " / ".join(f"{size:,.0f}" for size in effective_sizes(arm, weights))
            facts["Outside overlap"] = f"{run.overlap.unmatched:.1%}"
        return facts | {"Controls": f"{design.p:,}"} | self.estimate.facts

    def _error_kind(self) -> str:
        clusters = self.design.clusters
        if np.isnan(self._errors).all():
            return "none"
        return "robust" if clusters is None else f"{clusters.max() + 1:,} clusters ({self.design.sources['cluster']})"


def _shown(option: tuple[str, object]) -> str:
    name, value = option
    return f"{name}={value}" if isinstance(value, str | int | float | None) else f"{name} given"
