"""The effects on several outcomes, with one covariance."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError, listing, nearest
from causalhd.formula.constraints import linear_constraints
from causalhd.inference import Estimate
from causalhd.inference.across_fits import covariance_across
from causalhd.results.effects import Effects
from causalhd.results.results import Results


class OfOneOutcome(CausalError, AttributeError):
    """A verb that only one outcome's own result has."""


class SeveralOutcomes(Effects):
    """The effects on every outcome in one table; `result["y1"]` is that outcome's own `Results`.

    Attributes:
        results: Each outcome's fit, by name.
        method: The method that ran.
        estimand: What it estimated.
        nobs: The rows that any outcome used.
    """

    def __init__(self, results: Mapping[str, Results], rows: Array, sampling: Sampling) -> None:
        """`rows` are the sorted positions in the caller's data of all that were used, and `sampling` is theirs."""
        self.results, each = dict(results), list(results.values())
        first = each[0]
        self.method, self.estimand, self.nobs = first.method, first.estimand, len(rows)
        sampling = replace(sampling, small_sample=first.sampling.small_sample)
        scores = [(rows.searchsorted(own.design.rows), own.estimate.inflated) for own in each]
        estimate = joined(results, scores, sampling)
        notes = merged_notes({name: own.notes for name, own in results.items()})
        if any(own.nobs < self.nobs for own in each):
            notes.insert(0, "The outcomes use different rows, so their effects may be those of different populations.")
        super().__init__(estimate, sampling, first.title, notes, first.seed)

    def __getitem__(self, outcome: str) -> Results:
        if outcome not in self.results:
            hint = nearest(outcome, self.results) or f" It has {listing(self.results)}."
            raise CausalError(f"The result has no outcome {outcome!r}.{hint}")
        return self.results[outcome]

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and any(name in dir(own) for own in vars(self).get("results", {}).values()):
            raise self._of_one_outcome(name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _of_one_outcome(self, name: str) -> OfOneOutcome:
        outcome, own = next((outcome, own) for outcome, own in self.results.items() if name in dir(own))
        verb = f"{name}()" if callable(getattr(type(own), name, None)) else name
        return OfOneOutcome(f"{name} belongs to one outcome's fit. Try: result[{outcome!r}].{verb}")

    @property
    def _weak(self) -> Array:
        """The effects whose test is not Wald's, so that the covariance says nothing of how the tests move together."""
        return np.array([own.estimate.weak is not None for own in self.results.values() for _ in own._labels])

    @property
    def tvalues(self) -> pd.Series:
        """Each outcome's own."""
        return self._series(np.concatenate([own.tvalues for own in self.results.values()]))

    def _limits(self, alpha: float, simultaneous: bool) -> Array:
        if simultaneous and not self._weak.any():
            return super()._limits(alpha, simultaneous)
        level = alpha / len(self._labels) if simultaneous else alpha  # Bonferroni's
        return np.vstack([own._limits(level, False) for own in self.results.values()])

    def adjusted_pvalues(self) -> pd.Series:
        """Romano-Wolf p-values, which allow for testing every row; Holm's if a first stage is weak."""
        if not self._weak.any():
            return super().adjusted_pvalues()
        ordered = self.pvalues.sort_values()
        return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)[self._labels]

    def _restricted(self, hypotheses: Any) -> Estimate:
        weak = self._weak & linear_constraints(hypotheses, list(self._labels))[0].any(axis=0)
        if weak.any():
            outcome = next(name for name, own in self.results.items() if own.estimate.weak is not None)
            raise CausalError(
                "With a weak first stage the covariance misleads, so test one outcome at a time, use "
                f"adjusted_pvalues(), or fit a difference as the outcome. Try: result[{outcome!r}].wald_test()"
            )
        return super()._restricted(hypotheses)

    def weak_notes(self, alpha: float = 0.05) -> list[str]:
        notes = merged_notes({name: own.weak_notes(alpha) for name, own in self.results.items()})
        return [*notes, "Joint bands are then Bonferroni's, and adjusted p-values Holm's."] if notes else []

    def _facts(self) -> dict[str, str]:
        each, facts = {name: own._facts() for name, own in self.results.items()}, {}
        for label, value in next(iter(each.values())).items():
            values = [own.get(label) for own in each.values()]
            if label == "Outcome":
                facts["Outcomes"] = listing(each)
            elif len(set(values)) == 1:
                facts[label] = value
            elif label in ("Rows", "Std. errors"):
                facts[label] = "; ".join(f"{own} ({name})" for name, own in zip(each, values))
        return facts


def joined(tables: Mapping[str, Effects], scores: Sequence[tuple[Array, Array]], sampling: Sampling) -> Estimate:
    """Several tables as one, correlated as their `scores` are. If they have no errors, neither has it."""
    each = list(tables.values())
    has_contrasts = len({label for own in each for label in own._labels}) > 1
    covariances = [own._covariance for own in each]
    has_errors = all(np.isfinite(own).all() for own in covariances)
    return Estimate(
        np.concatenate([own.estimate.params for own in each]),
        labels=[f"{name}: {k}" if has_contrasts else name for name, own in tables.items() for k in own._labels],
        covariance=covariance_across(scores, covariances, sampling) if has_errors else None,
        df=np.concatenate([own._df for own in each]),
        tilt=np.concatenate([own._tilt for own in each]),
    )


def merged_notes(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """Each note once. One that is not true of every outcome starts with those that it is true of."""
    true_of = defaultdict(list)
    for outcome, own in notes.items():
        for note in own:
            true_of[note.replace(f" on {outcome} is ", " on the outcome is ")].append(outcome)
    return [note if len(of) == len(notes) else f"{', '.join(of)}: {note}" for note, of in true_of.items()]
