"""The result of a fit to a censored outcome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.censoring.hazard_ratio import log_hazard_ratios
from causalhd.censoring.hazards import Hazards
from causalhd.censoring.horizon import arm_names
from causalhd.design import Design
from causalhd.design.follow_up import CENSORED, COMPETING, EVENT, SURVIVED, FollowUp
from causalhd.errors import CausalError, listing, nearest
from causalhd.inference import Estimate
from causalhd.results.e_value import EValue
from causalhd.results.effects import Effects
from causalhd.results.groups import GroupEffects
from causalhd.results.outcomes import SeveralOutcomes, joined, merged_notes
from causalhd.results.ratios import Ratios, ratio_labels
from causalhd.results.results import Results
from causalhd.results.suggestions import doubly_robust_methods, refitting
from causalhd.results.survival_curves import SurvivalCurves, survival_curves

_RARELY_FOLLOWED = 0.05  # a chance of being followed to the horizon under which the data say little of a row


class SurvivalResults(SeveralOutcomes):
    """The effects on restricted mean survival and on the risk by the horizon, with one covariance.

    `result["rmst"]` and `result["risk"]` are each one's own `Results`. A verb that is not listed here, such as
    `predict` or `balance`, is that of the restricted mean.

    Attributes:
        horizon: The time up to which the arms are compared.
    """

    def __init__(
        self,
        outcome: str,
        fits: Mapping[str, Results],
        follow_up: FollowUp,
        hazards: Hazards,
        horizon: float,
        *,
        is_default: bool,
    ) -> None:
        self.outcome, self.follow_up, self.hazards, self.horizon = outcome, follow_up, hazards, horizon
        self.results, first = dict(fits), fits["rmst"]
        self.method, self.estimand, self.nobs = first.method, first.estimand, first.nobs
        own_notes = {
            label: [note.replace(f" on {fit.design.outcome} is ", f" on {outcome} is ") for note in fit.notes]
            for label, fit in fits.items()
        }
        what, *others = merged_notes(own_notes)
        notes = [what, *self._explained(is_default), *others]
        if first.estimate.influence is None and first.estimate.covariance is not None:
            notes.append(f"{self.method} has no score, so the two effects' correlation is that of the outcomes.")
        Effects.__init__(self, _side_by_side(fits, first.design), first.sampling, first.title, notes, first.seed)

    def _explained(self, is_default: bool) -> list[str]:
        follow_up, until = self.follow_up, f"{self.follow_up.time_name} = {self.horizon:g}"
        mean = "time not lost to it" if follow_up.has_competing else "time free of it"
        risk = "its cumulative incidence" if follow_up.has_competing else "the chance of it"
        notes = [f"{follow_up.notes[0]} Up to {until}, rmst is the effect on the mean {mean}, and risk on {risk}."]
        if is_default:
            notes.append(
                f"No horizon was given, so it is {self.horizon:g}, the last time at which every arm has a fair number "
                "of rows. Choose your own before seeing the results."
            )
        if not (follow_up.status == CENSORED).any():
            return [*notes, "No row is censored before the horizon."]
        given = listing([self.design.treatment.name, *self.hazards.predictors], 9)
        notes.append(
            f"Censoring is adjusted for by Cox models of it and of the event, on {given}. This assumes that it tells "
            "nothing more of the event than the treatment and the controls do."
        )
        end = np.array([self.horizon])
        rare = sum(
            int((arm.censoring.relative * arm.censoring.baseline.before(end) > -np.log(_RARELY_FOLLOWED)).sum())
            for arm in self.hazards.arms
        )
        if rare > _RARELY_FOLLOWED * self.nobs:
            notes.append(
                f"{rare / self.nobs:.0%} of the rows have a chance under {_RARELY_FOLLOWED:.0%} of being followed to "
                "the horizon, so they rest on the model of the event. An earlier horizon is safer."
            )
        return notes

    @property
    def design(self) -> Design:
        """The rows and controls that were used."""
        return replace(self["rmst"].design, outcome=self.outcome)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "results" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        found = getattr(self["rmst"], name)
        return self._naming_the_outcome(found) if name in dir(type(self["rmst"])) and callable(found) else found

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *(name for name in dir(self["rmst"]) if not name.startswith("_"))})

    def _naming_the_outcome(self, verb: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(verb)
        def named(*arguments: Any, **options: Any) -> Any:
            answer = verb(*arguments, **options)
            if isinstance(answer, Effects):
                outcome = self["rmst"].design.outcome
                answer.notes.append(f"The outcome is the {outcome}. For the risk, use result['risk'].{verb.__name__}.")
            return answer

        return named

    def arm_means(self) -> Effects:
        """The restricted mean, and then the risk, that the target population would have in each arm."""
        means = {label: fit.arm_means() for label, fit in self.results.items()}
        title = f"Restricted mean and risk in each arm, to {self.follow_up.time_name} = {self.horizon:g}"
        return Effects(_side_by_side(means, self.design), self.sampling, title, seed=self.seed)

    def ratio(self, kind: str = "risk") -> Effects:
        """Each arm against the reference arm, up to the horizon.

        Args:
            kind: "risk" or "odds" of the event; "rmst"; or "hazard", from a Cox model under the fit's weights.
        """
        if kind == "hazard":
            return self._hazard_ratios()
        if kind not in (kinds := ("risk", "odds", "rmst")):
            raise CausalError(
                f"A ratio is 'risk', 'odds', 'rmst' or 'hazard', not {kind!r}.{nearest(kind, [*kinds, 'hazard'])} "
                "Try: result.ratio('risk')"
            )
        fit = self["rmst" if kind == "rmst" else "risk"]
        table = fit.ratio("risk" if kind == "rmst" else kind)
        table.notes.append(f"The outcome is the {fit.design.outcome}.")
        return table

    def _hazard_ratios(self) -> Ratios:
        fit, design = self["rmst"], self["rmst"].design
        weights = fit.estimate.weights
        if weights is None or weights.min() < 0 or design.instrument or not design.treatment.levels:
            changes = [] if design.instrument else doubly_robust_methods(fit)
            raise CausalError(
                f"A hazard ratio needs positive weights on the arms of the treatment, and this {self.method} fit has "
                "none." + refitting(fit, ".ratio('hazard')", *changes)
            )
        arm, weights = design.treatment.arm, fit.weights.to_numpy()[design.rows]
        events = np.bincount(arm, weights * (self.follow_up.status == EVENT))
        if not events.all():
            raise CausalError(
                f"No event occurs in {arm_names(design)[events.argmin()]} by the horizon, so there is no hazard "
                "ratio. Try: result.arm_means()"
            )
        coef, influence = log_hazard_ratios(self.hazards, weights)
        df = None if design.clusters is None else fit._df
        estimate = Estimate(np.exp(coef), influence * np.exp(coef), ratio_labels(design), df=df)
        notes = [
            f"From a Cox model on the arms alone, with follow-up cut at {self.horizon:g}, under the weights of "
            f"{self.method}{' and weights for censoring' if self.hazards.informative else ''}. The error takes the "
            "weights as known, which is on the safe side. Tests are against a ratio of 1, on the log scale.",
            "If the hazards are not proportional it is an average over time, which depends on the censoring.",
        ]
        title = "Cause-specific hazard ratio" if self.follow_up.has_competing else "Marginal hazard ratio"
        return Ratios(estimate, self.sampling, title, notes, self.seed)

    def survival_curves(self, times: Sequence[float] | None = None) -> SurvivalCurves:
        """Each arm's survival in the target population; with competing events, its cumulative incidence.

        The method is run again for each time, so this takes about ten times as long as the fit.

        Args:
            times: Up to the horizon, which is always among them. By default 20 quantiles of the events' times.
        """
        return survival_curves(self["risk"], self.follow_up, self.hazards, self.horizon, times)

    def group_effects(self, by: str | pd.Series, *, ratio: str | None = None) -> GroupEffects:
        """The effect on the restricted mean in each group; or with `ratio`, the "risk" or "odds" ratio there."""
        if ratio is None:
            return self._naming_the_outcome(self["rmst"].group_effects)(by)
        table = self["risk"].group_effects(by, ratio=ratio)
        table.notes.append(f"The outcome is the {self['risk'].design.outcome}.")
        return table

    def e_value(self, alpha: float = 0.05, null: float = 1.0) -> EValue:
        """That of the risk ratio at the horizon."""
        note = f"The risk is that of {self.follow_up.event_name} by {self.follow_up.time_name} = {self.horizon:g}."
        return replace(self["risk"].e_value(alpha, null), notes=(note,))

    def plot_kinds(self) -> list[str]:
        has_curves = self["risk"].estimate.arm_means is not None
        return ["survival", *self["rmst"].plot_kinds()] if has_curves else self["rmst"].plot_kinds()

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """By default the curves. The other kinds are those of the restricted mean."""
        if (kind or self.plot_kinds()[0]) == "survival":
            return self.survival_curves().plot(None, ax, **options)
        return self["rmst"].plot(kind, ax, **options)

    def _facts(self) -> dict[str, str]:
        shared = {label: value for label, value in super()._facts().items() if label != "Outcomes"}
        counts = {"Events": EVENT, "Competing events": COMPETING, "Censored": CENSORED, "Past the horizon": SURVIVED}
        if not self.follow_up.has_competing:
            del counts["Competing events"]
        facts = {
            label: " / ".join(f"{(arm.status == status).sum():,}" for arm in self.hazards.arms)
            for label, status in counts.items()
        }
        return {"Outcome": self.outcome, "Horizon": f"{self.horizon:g}"} | shared | facts


def _side_by_side(tables: Mapping[str, Effects], design: Design) -> Estimate:
    """Of estimates on the same rows. The influence values stay, for a covariance with further outcomes."""
    rows = np.arange(design.n)
    scores = [_score(table, design) for table in tables.values()]
    estimate = joined(tables, [(rows, score) for score in scores], next(iter(tables.values())).sampling)
    has_scores = all(table.estimate.influence is not None for table in tables.values())
    return replace(estimate, influence=np.hstack(scores) if has_scores else None)


def _score(table: Effects, design: Design) -> Array:
    if table.estimate.influence is not None:
        return table.estimate.inflated
    y, arm = getattr(table, "design", design).y, design.treatment.arm
    centred = (y - (np.bincount(arm, y) / np.bincount(arm))[arm]) / np.bincount(arm)[arm]
    return np.repeat(centred[:, None], len(table.params), axis=1)
