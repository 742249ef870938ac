"""Average effects from a forest's out-of-bag predictions: always a doubly robust score, never their plain mean.

With `top_up`, the residuals are also regressed on the controls that the plug-in lasso selects and the
weights are topped up, as in `lasso_aipw`. Out-of-bag fits are shrunken, and with many controls the
product of their errors is otherwise not small.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.forests.centering import Centred
from causalhd.inference import Estimate
from causalhd.inference.corrections import corrected
from causalhd.inference.residuals import Explained
from causalhd.learners.completion import Choice
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.refit import Fit
from causalhd.learners.samples import whole_sample
from causalhd.learners.union import capped_union, response_lassos, union_of_controls
from causalhd.scores.doubly_robust import Nuisances
from causalhd.scores.instrument import instrumented
from causalhd.scores.linear import coefficients, regress
from causalhd.scores.outcomes import OutcomeModels, outcome_models
from causalhd.scores.propensity import Arms, inverse_probability

_COMFORTABLE = 0.05  # a propensity below it deserves a note


@dataclass(frozen=True, eq=False)
class Averages:
    design: Design
    centred: Centred
    clip: float | None
    top_up: bool

    @cached_property
    def propensity(self) -> Array:
        """n x arms."""
        others = self.design.assignment.columns - self.centred.z
        return np.column_stack([1 - others.sum(axis=1), others])

    @cached_property
    def _selected(self) -> Array:
        design, rule, part = self.design, PlugIn(), self.design.assignment
        if not self.top_up:
            return np.empty(0, dtype=np.intp)
        if part.levels:
            return union_of_controls(design, rule).columns
        sample = whole_sample(design)
        roles = [design.d, part.columns[:, 0]] if design.instrument else [design.d]

        def select(rule: PlugIn) -> Iterator[Fit]:
            yield from response_lassos(sample, [], design.events, None, rule, design.kept)
            yield from (plug_in_lasso(sample, values, rule, kept=design.kept) for values in roles)

        return Choice.of(design, capped_union(select, rule, design.kept, sample.n)).columns

    def by_arm(self, estimand: str, y: Array, centred: Array, effects: Array) -> Estimate:
        """The assignment's effects on `y`, from its conditional `effects` and the `centred` y."""
        design, arms = self.design, Arms.of(self.design, estimand)
        baseline = y - centred - (self.propensity[:, 1:] * effects).sum(axis=1)
        means = np.column_stack([baseline, baseline[:, None] + effects])
        fitted, residual = dict(enumerate(means.T)), y - means[np.arange(design.n), arms.arm]
        weighting = inverse_probability(arms, self.propensity, self.clip)
        weights = weighting.weights if arms.target is None and not self.top_up else arms.normalised(weighting.weights)
        chance = self.propensity[:, 1] if arms.count == 2 else None
        if self.top_up:
            outcomes = outcome_models(design, arms, self._selected, y=residual).added_to(y, fitted)
            estimate = Nuisances(arms, outcomes, weights, chance, self.clip).topped_up(design).effects()
        else:
            estimate = Nuisances(arms, OutcomeModels(y, fitted), weights, chance, self.clip).effects()
            estimate = self._as_grf(estimate, arms, weights * residual)
        return estimate.described(weighting.notes + self._overlap_notes(arms))

    def _as_grf(self, estimate: Estimate, arms: Arms, weighted_residual: Array) -> Estimate:
        """With a factor n / (n - 1); and in one arm's population, no covariance of effects and residuals."""
        n, influence = self.design.n, estimate.influence
        assert influence is not None
        sampling = self.design.sampling
        if sampling.clusters is not None or not sampling.is_simple or sampling.in_sample:
            return estimate
        if arms.target is None or arms.count > 2:
            return replace(estimate, covariance=influence.T @ influence / (n * (n - 1)))
        noise = (2 * arms.arm - 1) * weighted_residual
        effects = influence[:, 0] / n - noise
        effects -= arms.target_shares * effects.sum()
        return replace(estimate, covariance=effects @ effects + noise @ noise * n / (n - 1))

    def _overlap_notes(self, arms: Arms) -> list[str]:
        least = self.propensity[:, arms.modelled].min()
        if arms.known or arms.count > 2 or least >= _COMFORTABLE or self.design.instrument:
            return []
        return [
            f"Some rows have a chance of only {least:.3f} of being in an arm. estimand='overlap' leans on them less."
        ]

    def for_compliers(self, on_y: Array, on_d: Array) -> Estimate:
        """The ratio of the instrument's average effects, from its conditional ones."""
        design, centred = self.design, self.centred
        reduced_form = self.by_arm("late", design.y, centred.y, on_y)
        first_stage = self.by_arm("late", design.d, centred.d[:, 0], on_d)
        ratio = instrumented(reduced_form, first_stage, self.design.sampling)
        return replace(ratio, weights=reduced_form.weights, notes=reduced_form.notes)

    def coefficient(self) -> Estimate:
        """The slope of residual on residual: effects weighted by the variance of the treatment, or its first stage."""
        weights, centred = self.design.weights, self.centred
        reduced_form = self._slope(centred.y, weights)
        if self.design.instrument is None:
            return reduced_form
        return instrumented(reduced_form, self._slope(centred.d[:, 0], weights), self.design.sampling)

    def overlap(self, effects: Array, variance: Array) -> Estimate:
        """`coefficient`, as the mean of the `effects` weighted by the treatment's `variance` given the controls."""
        weights, tau = self.design.weights, effects[:, 0]
        shares = weights * variance / np.mean(weights * variance)
        return self._slope(self.centred.y, weights, Explained((shares * (tau - np.mean(shares * tau)))[:, None]))

    def average_slope(self, effects: Array, variance: Array) -> Estimate:
        """The mean slope in a continuous treatment, whose `variance` given the controls weights the residuals."""
        weights, tau = self.design.weights, effects[:, 0]
        correction = self._slope(self.centred.residual(effects), weights / variance / np.mean(weights / variance))
        correction = corrected(correction, self.design.sampling)
        assert correction.influence is not None
        mean = np.mean(weights * tau)
        between = (weights * (tau - mean))[:, None]
        estimate = replace(
            correction,
            params=mean + correction.params,
            influence=correction.influence + between,
            between=between if self.design.sampling.in_sample else None,
            slope=weights,
            riesz=None,
        )
        return replace(estimate, covariance=self.design.sampling.sandwich(estimate.inflated))

    def _slope(self, response: Array, weights: Array, explained: Explained | None = None) -> Estimate:
        design = replace(self.design, y=response, sampling=replace(self.design.sampling, weights=weights))
        sampling, fit = design.sampling, regress(design, self.centred.z, self._selected)
        if self.top_up or sampling.small_sample:
            return replace(coefficients(design, fit, "hc3", top_up=self.top_up), explained=explained)
        if design.clusters is not None:  # grf's own errors: HC1 by cluster, and otherwise HC3
            return replace(coefficients(design, fit, "hc1", top_up=False), explained=explained)
        estimate = replace(coefficients(design, fit, "hc3", top_up=False), explained=explained)
        return corrected(estimate, replace(sampling, leverage_correction=True))
