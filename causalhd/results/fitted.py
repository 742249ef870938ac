"""What every result holds and says about itself. The verbs are written against this, and `Results` gathers them."""

from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError, listing
from causalhd.inference import Estimate
from causalhd.overlap import effective_sizes
from causalhd.parallel import workers
from causalhd.registry import ESTIMANDS, corrects_small_samples, run_method
from causalhd.results.balance import imbalance_notes
from causalhd.results.effects import Effects
from causalhd.results.run import Run

IN_SAMPLE = (
    "Intervals are for these rows, with their controls taken as given. They leave out how the effect would differ in "
    "other rows of the population."
)


class Fitted(Effects):
    """The effects of one fit, with its design and the record of its call."""

    def __init__(self, design: Design, estimate: Estimate, run: Run) -> None:
        self.design, self.run = design, run
        self.method, self.estimand, self.nobs = run.method, run.estimand, design.n
        self.estimate, self.details = estimate, dict(estimate.details)
        if run.overlap is not None:
            self.details["unmatched_share"] = run.overlap.unmatched
        labelled = replace(estimate, labels=design.treatment.labels if estimate.labels is None else estimate.labels)
        sampling = replace(design.sampling, small_sample=corrects_small_samples(run.options))
        notes = [self._what_was_estimated(), *estimate.notes, *design.notes, *run.notes]
        if self.target == "sample":
            notes.insert(1, IN_SAMPLE)
        has_errors = estimate.influence is not None or estimate.covariance is not None
        if not has_errors:
            notes.insert(1, "This estimator has no valid standard error or interval.")
        super().__init__(labelled, sampling, run.title, notes, run.seed)
        if not np.isfinite(estimate.params).all() or len(self._labels) != len(estimate.params):
            raise CausalError(f"{run.method} found no finite estimate for each effect. Try another method.")
        if has_errors and not (np.isfinite(self._errors).all() and (self._errors > 0).all()):
            raise CausalError(
                f"The standard error is zero or undefined: nothing in {design.outcome!r} is left unexplained. "
                "Remove controls that the outcome is computed from."
            )
        if self.has_weights:
            self.notes += imbalance_notes(design, estimate)

    @property
    def estimand_shown(self) -> str:
        """For a table beside other results."""
        return f"sample {self.estimand}" if self.target == "sample" else self.estimand

    @property
    def target(self) -> str | None:
        """Whether an average effect is the "population"'s or the "sample"'s."""
        return self.estimate.facts.get("Target", self.run.options.get("target"))

    def _what_was_estimated(self) -> str:
        design = self.design
        unit = " per unit" if design.treatment.kind == "continuous" and not design.absorbed.rank else ""
        what = ESTIMANDS[self.estimand]
        if self.target == "sample":
            what = what.replace(" in the whole population", "").replace("average effect", "sample's average effect")
        if self.run.trimmed:
            what = what.replace("the whole population", "the population that trimming leaves")
        if self.estimand == "coefficient" and design.instrument:
            what = "taken to be constant; if it varies, this is an average over the rows that the instrument moves"
        return self._effect_is(what, unit)

    def _effect_is(self, what: str, unit: str = "") -> str:
        effect = f"The effect{unit} of {self.design.treatment.name} on {self.design.outcome} is {what}."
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
    def has_weights(self) -> bool:
        """Whether there are arms whose weighted controls can be compared."""
        return self.estimate.weights is not None and self.design.p > 0 and bool(self.design.assignment.levels)

    @property
    def _ranks_honestly(self) -> bool:
        """Whether `rank_average_effect` needs no priority."""
        return False

    def _own_predictions(self) -> Iterator[Array]:
        """Row-wise numbers that this result hands out, and that depend on the outcomes."""
        yield from ()

    def unit_scores(self) -> tuple[Estimate, Sampling]:
        """The estimate with an influence value for each independent unit, and how those were sampled."""
        return self.estimate, self.sampling

    def refit(self, design: Design) -> "Fitted":
        """The same method, options and seed on other controls for the same rows."""
        for option, value in self.run.options.items():
            if value is NotImplemented:
                raise CausalError(
                    f"{option}= could not be saved with this result, so it cannot be refitted. Fit again."
                )
        with workers(None, None):
            estimate = run_method(self.run.entry, design, self.estimand, self.seed, self.run.options)
        return type(self)(design, estimate, self.run)

    @property
    def _weights(self) -> Array:
        """The sampling weights that the estimate used."""
        return self.design.weights

    def _facts(self) -> dict[str, str]:
        design, run = self.design, self.run
        continuous = " (continuous)" if design.treatment.kind == "continuous" and not design.absorbed.rank else ""
        facts = {"Outcome": design.outcome, "Treatment": design.treatment.name + continuous}
        if design.instrument:
            facts["Instrument"] = design.instrument.name
        facts |= {
            "Estimand": self.estimand if self.estimand in ("coefficient", "overlap") else self.estimand.upper(),
            **({"Target": self.target} if self.target else {}),
            "Method": self.method,
            "Settings": listing(["published" if run.published else "default", *map(_shown, run.chosen.items())]),
            "Std. errors": self._error_kind(),
            **self.sampling.described(design.sources)[1],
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
        if np.isnan(self._errors).all():
            return "none"
        kind = self.sampling.described(self.design.sources)[0]
        return kind if np.isinf(self.df_resid) else f"{kind}, {round(self.df_resid, 1):,g} df"


def _shown(option: tuple[str, object]) -> str:
    name, value = option
    return f"{name}={value}" if isinstance(value, str | int | float | None) else f"{name} given"
