"""The E-value of VanderWeele and Ding (2017)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.seen import seen_outcome
from causalhd.errors import CausalError, require_between
from causalhd.results.block import Block
from causalhd.results.effects import Effects
from causalhd.results.fitted import Fitted
from causalhd.results.ratios import ratio_labels, ratios
from causalhd.results.report import Shown, summarise
from causalhd.results.suggestions import doubly_robust_methods, refitting

if TYPE_CHECKING:
    from causalhd.results.summary import Summary

# A standardised difference d is a log odds ratio of 1.81 d, and a common event's log risk ratio is half that.
_LOG_RATIO_PER_SD = 0.91
_ROUNDING = 1e-9  # of the outcome's range, left by putting absorbed effects back


@dataclass(frozen=True, repr=False, eq=False)
class EValue(Shown):
    """The least risk ratio that a hidden confounder must have with both treatment and outcome to explain an effect.

    Attributes:
        frame: For each effect, its `risk_ratio` with `ci_lower` and `ci_upper`, then `e_value` and `e_value_ci`.
        null: The risk ratio that would overturn the finding.
    """

    frame: pd.DataFrame
    alpha: float
    null: float
    notes: tuple[str, ...]

    @property
    def estimate(self) -> float:
        """The E-value of the headline effect."""
        return float(self.frame["e_value"].iloc[0])

    @property
    def limit(self) -> float:
        """That of its confidence limit nearer to `null`; 1 if the interval holds `null`."""
        return float(self.frame["e_value_ci"].iloc[0])

    @property
    def statement(self) -> str:
        """The headline's finding in one sentence."""
        interval = f"{100 * (1 - self.alpha):g}% interval"
        reach = f"{self.limit:.2f} would bring the {interval} there"
        return (
            f"To bring the risk ratio for {self.frame.index[0]} to {self.null:g}, a hidden confounder would need a "
            f"risk ratio of {self.estimate:.2f} with both the treatment and the outcome, beyond the controls; "
            f"{reach if self.limit > 1 else f'the {interval} is there already'}."
        )

    def summary(self) -> "Summary":
        header = ["", "risk ratio", f"[{self.alpha / 2:g}", f"{1 - self.alpha / 2:g}]", "E-value", "for the limit"]
        rows = [[str(label), *(f"{value:.3f}" for value in values)] for label, *values in self.frame.itertuples()]
        return summarise("E-value", {}, [Block(header, rows)], [self.statement, *self.notes])


def e_value(
    fits: Sequence[Fitted], alpha: float, null: float, pooled: Callable[[Sequence[Effects]], Effects] = itemgetter(0)
) -> EValue:
    """Of one fit, or of those to several imputations, whose tables are then `pooled`."""
    require_between("null", null, 0)
    result = fits[0]
    design = result.design
    if design.instrument or not result.run.entry.unconfounded:
        raise CausalError(
            "An E-value asks whether the controls leave the treatment confounded, and this "
            f"{result.method} fit rests on another assumption."
        )
    if result.estimand == "qte":
        raise CausalError(
            "An E-value is for an average effect, and not for quantiles."
            + refitting(result, ".e_value()", {"estimand": "ate", "quantiles": None, "grid": None})
        )
    seen = seen_outcome(design)
    y, weights = seen[~np.isnan(seen)], design.weights[~np.isnan(seen)]
    if (np.minimum(y - y.min(), y.max() - y) <= _ROUNDING * np.ptp(y)).all():
        table = pooled([_risk_ratios(fit, y.min(), np.ptp(y)) for fit in fits])
        values = np.column_stack([table.params, table.conf_int(alpha)])
        notes = [f"The event is {design.outcome} = {y.max():g}."]
    else:
        effects = [Effects(fit.estimate, fit.sampling, fit.title) for fit in fits]
        table, spread = pooled(effects), float(np.sqrt(np.cov(y, aweights=weights)))
        values = np.exp(_LOG_RATIO_PER_SD * np.column_stack([table.params, table.conf_int(alpha)]) / spread)
        notes = [
            f"The outcome is not an event, so the risk ratio is the approximation exp({_LOG_RATIO_PER_SD} d), where "
            f"d is the effect in standard deviations of {design.outcome} ({spread:.4g})."
        ]
        if not design.treatment.levels:
            notes.append("It is for one unit of the treatment, so it depends on the units.")
    if np.isnan(values).any():
        raise CausalError(f"This {result.method} fit has no risk ratio with an interval. Use a method that has one.")
    ratio, lower, upper = values.T
    frame = pd.DataFrame(values, index=table.params.index, columns=["risk_ratio", "ci_lower", "ci_upper"])
    frame["e_value"], frame["e_value_ci"] = _needed(ratio / null), _needed(np.clip(null, lower, upper) / null)
    return EValue(frame, alpha, null, tuple(notes))


def _risk_ratios(result: Fitted, low: float, span: float) -> Effects:
    """Of the higher of the outcome's two values, however they are coded."""
    design, means = result.design, result.estimate.arm_means
    if means is None:
        raise CausalError(
            f"The E-value of an event needs each arm's risk, which this {result.method} fit does not estimate."
            + refitting(result, ".e_value()", *doubly_robust_methods(result))
        )
    scaled = means.combined(np.eye(len(means.params)) / span, design.treatment.levels)
    risks = Effects(replace(scaled, params=scaled.params - low / span), result.sampling, "")
    return ratios(risks, "risk", ratio_labels(design), True, result.details.get("effective_rows"))


def _needed(ratio: Array) -> Array:
    with np.errstate(divide="ignore"):  # an arm with no events
        above = np.maximum(ratio, 1 / ratio)
    return above + np.sqrt(above * (above - 1))
