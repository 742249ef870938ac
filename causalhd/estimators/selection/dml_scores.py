"""The two models of `dml`, partially linear and interactive, from out-of-fold predictions to an effect."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError
from causalhd.estimators.selection.shared_controls import LinearOnSharedControls, OnSharedControls
from causalhd.inference import Estimate
from causalhd.learners.completion import Choice
from causalhd.learners.crossfit import Learner, Nuisance, Separately, Split, cross_fit
from causalhd.learners.named import PostLasso
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.refit import projection_on
from causalhd.learners.samples import arm_sample, whole_sample
from causalhd.learners.union import linear_union, union_of_controls
from causalhd.overlap import propensities
from causalhd.scores.checks import REPRODUCED, arm_name, require_room
from causalhd.scores.cross_fitted import ArmModels, by_arm, membership, pooled
from causalhd.scores.doubly_robust import Nuisances
from causalhd.scores.instrument import both_effects, complier_effect, ratio_gradient, ratio_of
from causalhd.scores.linear import regress, residual_slopes, topped_up, weighted_sum
from causalhd.scores.linear_instrument import best_index, residual_effects, topped_up_effects, with_joint_strength
from causalhd.scores.outcomes import OutcomeModels
from causalhd.scores.propensity import Arms, bounded_notes, inverse_probability
from causalhd.scores.reporting import propensity_table, target_notes
from causalhd.scores.sample_target import with_target_arm


@dataclass(frozen=True)
class CrossFitting:
    """What every model is fitted with."""

    outcome_learner: Learner
    propensity_learner: Learner
    partitions: list[Array]
    seed: int
    rule: PlugIn
    top_up: bool

    @property
    def lassos(self) -> bool:
        return isinstance(self.outcome_learner, PostLasso) and isinstance(self.propensity_learner, PostLasso)

    def predictions(self, design: Design, predict: Callable[[Split], Array]) -> list[Array]:
        if design.p == 0:  # a mean cannot overfit, and folds would only add noise
            return [predict(Split(whole_sample(design), np.arange(design.n), self.seed))]
        return cross_fit(whole_sample(design), self.partitions, predict, self.seed)


def partially_linear(design: Design, plan: CrossFitting) -> Estimate:
    treatment, instrument = design.treatment, design.instrument
    parts = [treatment, instrument] if instrument else [treatment]
    observed = np.column_stack([design.y, *(part.columns for part in parts)])
    learnt = parts if design.propensity is None else parts[:-1]  # a known propensity is the mean of the last
    labels = [label for part in learnt for label in part.labels]
    nuisances = [Nuisance(design.outcome, design.y, plan.outcome_learner)]
    nuisances += [Nuisance(label, values, plan.propensity_learner) for label, values in zip(labels, observed.T[1:])]
    shared = LinearOnSharedControls(observed[:, : len(nuisances)], plan.rule, design.kept)
    predictions = plan.predictions(design, shared if plan.lassos and plan.top_up else Separately(nuisances))
    known = [] if design.propensity is None else [propensities(design)[:, 1:]]
    residuals = [observed - np.column_stack([own, *known]) for own in predictions]
    for nuisance, left in zip(nuisances, residuals[0].T):
        if left.var() <= REPRODUCED * nuisance.y.var():
            raise CausalError(f"The controls predict {nuisance.name!r} exactly. Remove those that it is computed from.")
    base = None
    if plan.top_up:
        base = Choice.of(design, linear_union(whole_sample(design), list(observed.T), plan.rule, design.kept)).columns
    if instrument is None:
        each = [_slopes(design, own[:, 0], own[:, 1:], base) for own in residuals]
        effect = pooled(each, design.sampling, np.ones(1) if len(treatment.labels) == 1 else None)
    else:
        each = [_stages(design, own[:, 0], own[:, 1], own[:, 2:], base) for own in residuals]
        effect = ratio_of(_pooled_stages(each, design.sampling), design.sampling)
        if len(instrument.labels) > 1:
            mean = np.mean(residuals, axis=0)
            effect = with_joint_strength(effect, mean[:, 0], mean[:, 1], mean[:, 2:], mean[:, 2:], design.sampling)
    return _with_quality(effect, design, nuisances, predictions)


def _slopes(design: Design, u: Array, v: Array, base: Array | None) -> Estimate:
    """With a top-up, the controls in `base` are balanced exactly, which unmasks the confounders behind them."""
    fit = regress(design, v, np.empty(0, np.intp) if base is None else base, y=u)  # refuses collinear treatments
    if base is None:
        return residual_slopes(design, u, v)
    return weighted_sum(design, fit, topped_up(design, fit), "hc3", shifted=True)


def _stages(design: Design, u: Array, v: Array, instruments: Array, base: Array | None) -> Estimate:
    index = best_index(design, instruments, v)
    return residual_effects(design, u, v, index) if base is None else topped_up_effects(design, u, v, index, base)


def _pooled_stages(each: list[Estimate], sampling: Sampling) -> Estimate:
    return pooled(each, sampling, ratio_gradient(np.mean([both.params for both in each], axis=0)))


def interactive(design: Design, plan: CrossFitting, arms: Arms, clip: float | None) -> Estimate:
    part = design.assignment
    for k in arms.modelled:
        require_room(design, int(design.kept.sum()) + 1, arm_sample(design, k).n, arm_name(design, k))
    # A sensitivity analysis needs the target arm's fit as well.
    among = range(arms.count) if arms.count == 2 and not design.instrument else arms.modelled
    responses = [by_arm(arms, design.outcome, design.events, plan.outcome_learner, design.binary_outcome, among)]
    if design.instrument:
        responses.append(by_arm(arms, design.treatment.name, design.d, plan.propensity_learner, True, among))
    models = ArmModels(arms, responses, membership(arms, part.name, plan.propensity_learner))
    if plan.lassos:
        predict: Callable[[Split], Array] = OnSharedControls(models, plan.rule, design.kept, design.controls.positions)
    else:
        predict = Separately(models.nuisances)
    predictions = plan.predictions(design, predict)
    base = union_of_controls(design, plan.rule).columns if plan.top_up else np.empty(0, np.intp)
    projections = {k: projection_on(arm_sample(design, k), base) for k in range(arms.count)}
    each, chances, bounded = [], [], np.zeros(design.n, dtype=bool)
    for own in predictions:
        fitted, chance = models.unpack(own)
        if design.binary_outcome:
            fitted[0] = {k: design.outcome_at(events) for k, events in fitted[0].items()}
        fitted = [with_target_arm(design, arms, y, fits) for y, fits in zip((design.y, design.d), fitted)]
        if design.propensity is not None:
            chance = design.propensity
        chances.append(chance)
        weighting = inverse_probability(arms, chance, clip)
        nuisances = Nuisances(arms, OutcomeModels(design.y, fitted[0]), weighting.weights, chance, clip)
        nuisances = nuisances.topped_up(design, projections) if plan.top_up else nuisances
        effect = nuisances.effects()
        if design.instrument:
            take_up = replace(nuisances, outcomes=OutcomeModels(design.d, fitted[1]))
            effect = both_effects(effect, take_up.effects(), design.sampling)
        each.append(effect)
        bounded |= weighting.bounded
    if design.instrument:
        effect = complier_effect(_pooled_stages(each, design.sampling), arms, design.sampling)
    else:
        effect = pooled(each, design.sampling, np.ones(1) if arms.count == 2 else None)
    where = [f"{part.name} = {level}" for level in part.levels]
    names = [f"{nuisance.name} given {where[k]}" for own in responses for k, nuisance in own.items()]
    names += [part.name] if len(models.assignment) == 1 else where[: len(models.assignment)]
    named = [replace(nuisance, name=name) for nuisance, name in zip(models.nuisances, names)]
    propensity = propensity_table(design, np.mean(chances, axis=0))
    effect = effect.described([*bounded_notes(bounded), *target_notes(design, arms.target)], propensity=propensity)
    return _with_quality(effect, design, named, predictions)


def _with_quality(effect: Estimate, design: Design, nuisances: list[Nuisance], predictions: list[Array]) -> Estimate:
    """How well each nuisance was predicted out of fold, on average over the repeats."""
    rows = []
    for j, nuisance in enumerate(nuisances):
        measures, values = zip(*(nuisance.quality(own[:, j], design.weights) for own in predictions))
        rows.append((nuisance.name, measures[0], np.mean(values)))
    shown = "; ".join(f"{name}, {measure} {value:.3f}" for name, measure, value in rows)
    table = pd.DataFrame(rows, columns=["nuisance", "measure", "value"]).set_index("nuisance")
    return effect.described([f"Out-of-fold fit: {shown}."], nuisance_fit=table)
