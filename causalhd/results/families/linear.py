"""Results of least squares and two-stage least squares. What they add is worked out on request."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalhd.design import Design
from causalhd.errors import CausalError, counted, listing
from causalhd.inference import Estimate
from causalhd.inference.corrections import degrees_of_freedom
from causalhd.inference.textbook import residual_df
from causalhd.inference.variance import critical_value
from causalhd.results.effects import Effects, WaldTest
from causalhd.results.results import Results
from causalhd.scores.linear_model import LinearModel
from causalhd.scores.linear_two_stage import TwoStages


class LinearResults(Results):
    """Adds R-squared, residuals and the controls' coefficients."""

    @property
    def _as_fitted(self) -> Design:
        small_sample = self.sampling.small_sample
        return self.design.correcting(small_sample=small_sample, leverage_correction=small_sample)

    def _model(self) -> LinearModel:
        return LinearModel.ordinary(self._as_fitted, self.run.options.get("variance"))

    @property
    def rsquared(self) -> float:
        """Of the whole model, fixed effects included."""
        return self._model().r_squared()

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for the number of parameters."""
        return self._model().r_squared(adjusted=True)

    @property
    def rsquared_within(self) -> float:
        """Of what the fixed effects leave of the outcome."""
        return self._model().r_squared(within=True)

    @property
    def resid(self) -> pd.Series:
        """On the caller's index; NaN for rows left out."""
        return self.design.on_index(self._model().fit.residual, "residual")

    @property
    def fittedvalues(self) -> pd.Series:
        """The outcome less its residual, so with any fixed effects."""
        design = self.design
        return design.on_index(design.y + design.absorbed.outcome - self._model().fit.residual, "fitted")

    def coefficients(self) -> Effects:
        """The whole regression. Controls that earlier ones reproduce, such as a factor's first level, are left out."""
        note = "The controls' coefficients describe the fit. They are not the effects of those controls."
        estimate = self._model().coefficients(list(self._labels))
        return Effects(estimate, self.sampling, f"Coefficients for {self.design.outcome}", [note], self.seed)


class TwoStageResults(LinearResults):
    """Adds the first stage, the reduced form, and tests of the instruments."""

    def _stages(self) -> TwoStages:
        return TwoStages.of(self._as_fitted, self.run.options.get("variance"))

    def _model(self) -> LinearModel:
        return self._stages().second

    def first_stage(self, treatment: str | None = None) -> Effects:
        """The instruments' coefficients for one treatment, which must be named if there are several."""
        labels = list(self._labels)
        if treatment not in labels and (treatment is not None or len(labels) > 1):
            raise CausalError(f"Name one of {listing(labels, 99)}. Try: result.first_stage({labels[0]!r})")
        stages, treatment = self._stages(), treatment or labels[0]
        values = self.design.treatment.columns[:, labels.index(treatment)]
        note = f"The instruments' F statistic is {stages.strength(values):,.1f}."
        estimate = replace(stages.reduced_form.explaining(values).effects(), labels=stages.instruments)
        return Effects(estimate, self.sampling, f"First stage for {treatment}", [note], self.seed)

    def reduced_form(self) -> Effects:
        """The instruments' coefficients for the outcome."""
        stages = self._stages()
        estimate = replace(stages.reduced_form.effects(), labels=stages.instruments)
        return Effects(estimate, self.sampling, f"Reduced form for {self.design.outcome}", seed=self.seed)

    def overidentification_test(self) -> WaldTest:
        """Whether the instruments agree on the effect: Hansen's J, or Sargan's test if variances are taken as equal."""
        stages = self._stages()
        if len(stages.instruments) == len(self._labels):
            raise CausalError(
                f"With {counted(len(self._labels), 'instrument')} for as many treatments, there is nothing to test. "
                "The test needs more instruments than treatments."
            )
        moments, second = stages.overidentifying(), stages.second
        assert moments.covariance is not None
        if second.has_equal_variances:  # Sargan divides the squared residuals by the rows
            share = residual_df(self.design, second.fit.projection.rank) / self.nobs
            return WaldTest.of(moments.params, moments.covariance * share, np.inf)
        # Its covariance is taken under the null, which keeps it from rejecting too often without Hotelling's F.
        return WaldTest.of(moments.params, moments.covariance, np.inf)

    def anderson_rubin_test(self, effects: Any = 0.0) -> WaldTest:
        """That the treatments have these effects, one number or one for each. It holds with weak instruments."""
        design, count = self.design, len(self._labels)
        values = np.atleast_1d(effects.reindex(self._labels) if isinstance(effects, pd.Series) else effects)
        if values.dtype.kind not in "iuf" or values.shape not in ((1,), (count,)) or not np.isfinite(values).all():
            raise CausalError(f"Give one number, or one for each of {listing(self._labels, 99)}.")
        left = design.y - design.treatment.columns @ np.broadcast_to(values, count)
        return self._all_zero(self._stages().reduced_form.explaining(left).effects())

    def _all_zero(self, estimate: Estimate) -> WaldTest:
        assert estimate.covariance is not None
        df = float(degrees_of_freedom(estimate, self.sampling).min())
        return WaldTest.of(estimate.params, estimate.covariance, df)

    def weak_instrument_set(self, alpha: float = 0.05) -> list[tuple[float, float]]:
        """The intervals of effects that are not rejected however weak the instruments are. They may be unbounded."""
        if len(self._labels) > 1:
            raise CausalError("With several treatments the set is no interval. Try: result.anderson_rubin_test(0)")
        test = self._stages().robust_test(self.estimate, self.details["first_stage_f"])
        return test.accepted(critical_value(alpha, self.df_resid))
