"""A regression that keeps every control, and the errors of any linear function of its outcome."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.inference import Estimate
from causalhd.inference.corrections import corrected
from causalhd.inference.textbook import residual_df, textbook
from causalhd.scores.linear import Regression, regress, weighted_sum
from causalhd.solvers.projection import Projection

Errors = Literal["hc3", "hc1", "fixest"]
_ALIASED = 1e-8  # of a standardised column's length: what rounding leaves of one that others reproduce


@dataclass(frozen=True)
class LinearModel:
    """`fit` is on the `regressors` and the controls. In a second stage its residuals are the structural ones."""

    design: Design
    regressors: Array
    fit: Regression
    variance: Errors

    @classmethod
    def on(cls, design: Design, regressors: Array, variance: Errors | None, name: str | None = None) -> "LinearModel":
        variance = variance or ("hc3" if design.sampling.small_sample else "hc1")
        return cls(design, regressors, regress(design, regressors, np.arange(design.p), name=name), variance)

    @classmethod
    def ordinary(cls, design: Design, variance: Errors | None) -> "LinearModel":
        return cls.on(design, design.treatment.columns, variance)

    def explaining(self, values: Array) -> "LinearModel":
        """The same regressors for another outcome."""
        return replace(self, fit=replace(self.fit, y=values, residual=self.fit.projection.residual(values)))

    def sums(self, weights: Array) -> Estimate:
        """`weights.T @ y` with its covariance, for weights that sum to zero."""
        design, fit = self.design, self.fit
        estimate = weighted_sum(design, fit, weights, "hc3", shifted=False)
        if self.variance == "hc3":
            return corrected(estimate, replace(design.sampling, leverage_correction=True))
        return textbook(estimate, design, fit.projection.rank, equal_variances=self.has_equal_variances)

    @property
    def has_equal_variances(self) -> bool:
        sampling = self.design.sampling
        return self.variance == "fixest" and sampling.clusters is None and sampling.strata is None

    def effects(self) -> Estimate:
        """The coefficients of the regressors."""
        estimate, count = self.sums(self.fit.weights), self.regressors.shape[1]
        if self.variance != "hc3" and self.design.sampling.crossed is not None:
            # fixest mends a two-way covariance as a whole, so the controls' rows move those of the treatments.
            whole = self.coefficients([""] * count).covariance
            assert whole is not None
            estimate = replace(estimate, covariance=whole[:count, :count])
        return estimate

    def coefficients(self, labels: list[str]) -> Estimate:
        """Of the regressors, then of the controls in their own units, then the intercept unless it is absorbed."""
        design, columns = self.design, _identified_controls(self.design)
        projection = Projection(design.x, design.weights, columns, self.regressors)
        names, centres, scales = _as_written(design, columns)
        scales = np.concatenate([np.ones(len(labels)), scales])
        weights, labels = projection.slope_weights(len(scales))[0] / scales, labels + names
        has_intercept = not design.absorbed.rank
        if has_intercept:
            means = np.concatenate([projection.shares @ self.regressors, centres])
            weights, labels = np.column_stack([weights, projection.shares - weights @ means]), [*labels, "Intercept"]
        estimate = self.sums(weights)
        params = estimate.params.copy()
        if has_intercept:  # the sums are of the centred outcome
            params[-1] += self.fit.y.mean()
        return Estimate(params, labels=labels, covariance=estimate.covariance, df=estimate.df, tilt=estimate.tilt)

    def r_squared(self, *, within: bool = False, adjusted: bool = False) -> float:
        """`within` leaves the fixed effects' share out of the outcome's variance."""
        design, shares = self.design, self.fit.projection.shares
        outcome = design.y if within else design.y + design.absorbed.outcome
        left = shares @ self.fit.residual**2 / (shares @ (outcome - shares @ outcome) ** 2)
        return float(1 - left * ((design.n - 1) / residual_df(design, self.fit.projection.rank) if adjusted else 1))

    def facts(self) -> dict[str, str]:
        facts = {"R-squared": f"{self.r_squared():.3f}"}
        if self.design.absorbed.rank:
            facts["Within R-squared"] = f"{self.r_squared(within=True):.3f}"
        if self.has_equal_variances:
            facts["Std. errors"] = "equal variances"
        return facts


def require_no_corrections(variance: Errors | None, small_sample: bool | None) -> None:
    if small_sample and variance not in (None, "hc3"):
        raise CausalError(
            f"The errors {variance!r} are a fixed formula, which takes no small-sample correction.",
            {"variance": "hc3"},
        )


def independent(columns: Array, weights: Array) -> Array:
    """Whether each column adds to those before it. They are centred, and had variance 1 before any partialling."""
    left = np.linalg.qr(np.sqrt(weights / weights.sum())[:, None] * columns, mode="r")
    adds = np.zeros(columns.shape[1], dtype=bool)
    for j in range(len(adds)):
        if (length := np.linalg.norm(left[:, j])) > _ALIASED:
            adds[j], direction = True, left[:, j] / length
            left -= np.outer(direction, direction @ left)
    return adds


def _as_written(design: Design, columns: Array) -> tuple[list[str], Array, Array]:
    """Names, centres and scales. Of a factor with two levels the design holds the first, and a table the second."""
    controls = design.controls.at(columns)
    groups, term_of = controls.groups, np.array(controls.encoder.term_of, dtype=np.intp)
    has_two = np.bincount(term_of)[term_of[controls.positions]] == 2
    turned = controls.of_factors & controls.levels & has_two & (groups == controls.positions)
    names = [controls.encoder.names[position] for position in controls.positions + turned]
    return names, np.where(turned, 1 - controls.centre, controls.centre), np.where(turned, -1, 1) * controls.scale


def _identified_controls(design: Design) -> Array:
    """In the formula's order, less those that earlier ones reproduce. A factor loses its first level."""
    controls = design.controls
    term_of = np.array(controls.encoder.term_of, dtype=np.intp)
    terms = term_of[controls.positions]
    is_reference = controls.of_factors & (controls.positions == term_of.searchsorted(terms))
    order = np.lexsort((controls.positions, is_reference, terms))
    kept = order[independent(design.x[:, order], design.weights)]
    return kept[np.argsort(controls.positions[kept])]
