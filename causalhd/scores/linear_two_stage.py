"""The two stages of a linear model with instruments, and the tests of those instruments."""

from dataclasses import dataclass, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, counted
from causalhd.inference import Estimate
from causalhd.inference.anderson_rubin import AndersonRubin
from causalhd.inference.sup_score import SupScore
from causalhd.inference.variance import wald
from causalhd.scores.checks import REPRODUCED
from causalhd.scores.linear_model import Errors, LinearModel, independent
from causalhd.solvers.projection import Projection


@dataclass(frozen=True)
class TwoStages:
    reduced_form: LinearModel
    second: LinearModel
    instruments: list[str]  # those that add to the controls and to each other
    partialled: Array  # their residuals on the controls
    treatments: Array  # likewise

    @classmethod
    def of(cls, design: Design, variance: Errors | None) -> "TwoStages":
        part, d = design.assignment, design.treatment.columns
        controls = Projection(design.x, design.weights)
        partialled = _residuals(controls, part.columns)
        used = independent(partialled / np.maximum(part.columns.std(axis=0), 1e-300), design.weights)
        _require_instruments(design, int(used.sum()))
        first = LinearModel.on(design, part.columns[:, used], variance, part.name)
        predicted = d - _residuals(first.fit.projection, d)
        if not independent(_residuals(controls, predicted) / d.std(axis=0), design.weights).all():
            raise CausalError(
                f"Given the controls, the instruments do not move {design.treatment.name} at all, or move the "
                "treatments only together. Use other instruments."
            )
        second = LinearModel.on(design, predicted, variance)
        params = (design.y - design.y.mean()) @ second.fit.weights
        structural = replace(second.fit, residual=controls.residual(design.y - d @ params))
        labels = [label for label, is_used in zip(part.labels, used) if is_used]
        return cls(first, replace(second, fit=structural), labels, partialled[:, used], _residuals(controls, d))

    def effects(self) -> Estimate:
        slope = self.second.design.n * self.second.fit.weights * self.treatments
        return replace(
            self.second.effects(), slope=slope if slope.shape[1] == 1 else None, riesz=None, tilt=None, residuals=None
        )

    def strength(self, values: Array, lost: int = 0) -> float:
        """The F statistic of the instruments for some values, in which `lost` of their directions play no part."""
        model = self.reduced_form.explaining(values)
        if model.fit.residual.var() <= REPRODUCED * values.var():
            return np.inf
        estimate = model.effects()
        assert estimate.covariance is not None
        return wald(estimate.params, estimate.covariance, np.inf)[0] / (len(self.instruments) - lost)

    def conditional_strengths(self) -> list[float]:
        """For each treatment, given what the instruments predict of the others (Sanderson and Windmeijer 2016)."""
        design = self.second.design
        d, predicted = design.treatment.columns, self.second.regressors
        if (count := d.shape[1]) == 1:
            return [self.strength(design.d)]
        strengths = []
        for k in range(count):
            others = Projection(design.x, design.weights, before=np.delete(predicted, k, axis=1))
            slopes = others.coefficients(d[:, k])[1][: count - 1]
            strengths.append(self.strength(d[:, k] - np.delete(d, k, axis=1) @ slopes, count - 1))
        return strengths

    def robust_test(self, effect: Estimate, strength: float) -> AndersonRubin | SupScore:
        """Of one treatment's effect, however weak the instruments are."""
        design = self.second.design
        weights = design.weights[:, None] * self.partialled / (design.weights @ self.partialled**2)
        # The variance of y + s d is quadratic in s, so three of them give the covariance under any kind of errors.
        s = design.y.std() / design.d.std()
        y, d, both = (
            self.reduced_form.explaining(values).sums(weights)
            for values in (design.y, design.d, design.y + s * design.d)
        )
        of_y, of_d, of_both = (np.diagonal(np.asarray(own.covariance)) for own in (y, d, both))
        shared = (of_both - of_y - s**2 * of_d) / (2 * s)
        shared = np.clip(shared, -np.sqrt(of_y * of_d), np.sqrt(of_y * of_d))  # two-way variances have a floor
        each = [
            AndersonRubin(y.params[j], d.params[j], np.array([[of_y[j], shared[j]], [shared[j], of_d[j]]]))
            for j in range(len(shared))
        ]
        assert effect.covariance is not None
        error = float(np.sqrt(effect.covariance[0, 0]))
        return each[0] if len(each) == 1 else SupScore(each, effect.params[0], error, strength)

    def overidentifying(self) -> Estimate:
        """The structural residual's covariances with what the second stage leaves of the instruments."""
        second, weights = self.second, self.second.design.weights
        spare = _residuals(second.fit.projection, self.partialled) / self.partialled.std(axis=0)
        model = replace(second, fit=replace(second.fit, y=second.fit.residual))
        # Any basis of that space gives the same test; its leading directions are the best conditioned.
        directions = np.linalg.eigh((spare.T * weights) @ spare)[1][:, second.regressors.shape[1] :]
        return model.sums(weights[:, None] * (spare @ directions))


def _residuals(projection: Projection, columns: Array) -> Array:
    return np.array([projection.residual(column) for column in columns.T]).T


def _require_instruments(design: Design, count: int) -> None:
    if count < (needed := len(design.treatment.labels)):
        raise CausalError(
            f"{design.treatment.name} needs {counted(needed, 'instrument')} beyond the controls, and "
            f"{design.assignment.name} gives {count}. Add instruments, or move exogenous treatments to the controls."
        )
    if design.clusters is not None and count >= (clusters := design.clusters.max() + 1):
        raise CausalError(
            f"{count:,} instruments are too many for the {clusters:,} clusters of {design.sources['cluster']!r}, "
            "which cannot show whether they are strong. Use fewer."
        )
