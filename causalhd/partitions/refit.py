"""The models that the sample chose, fitted to every row; and with them whatever they leave out of balance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.estimators.auto.method import FURTHER
from causalhd.estimators.auto.models import Terms
from causalhd.estimators.selection.double_selection import EVIDENCE, MATERIAL
from causalhd.inference import Estimate
from causalhd.learners.completion import PLENTIFUL
from causalhd.partitions import passes
from causalhd.partitions.choice import Choice
from causalhd.partitions.models import Model, Parameter, Summand, fitted
from causalhd.partitions.passes import Sums
from causalhd.partitions.regressors import Block, Found, Regressors
from causalhd.partitions.scores import Score, Weighting
from causalhd.partitions.strata import Strata
from causalhd.partitions.variance import LARGEST, Scoring, scored, with_errors
from causalhd.registry import corrects_small_samples
from causalhd.scores.propensity import Arms, bounds, default_bounds

# Chance standard deviations. Balancing an idle column costs a row's worth of information, so the bar is low.
_OUT_OF_BALANCE = 2.0
_LEAST_OWN = 1e-9  # of a column's mean square; with less that the model lacks, it is balanced already


@dataclass(frozen=True)
class Refit:
    """In the units of `Block`. With arms' means, the contrasts come first and then the means."""

    estimate: Estimate
    sums: Sums
    clusters: list[int]  # in each clustering
    strata: int
    scoring: Scoring
    taken_in: Sequence[Parameter] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class _Plan:
    regressors: Regressors  # with the terms of the `candidates` too
    outcome: Model
    predictors: list[Parameter]  # of the treatment
    candidates: list[Parameter]


@dataclass(frozen=True, eq=False)
class Refitting:
    parts: Sequence[Any]
    choice: Choice

    def run(self) -> Refit:
        terms = self.choice.terms
        whole = self._balanced(self._plan(terms))
        if terms is None or not _found_any(terms):
            return self._with_propensity(whole)
        # As in memory, the step from the strong terms to all stands for those that are too weak to be found.
        whole, pruned = self._with_propensity(whole), self._balanced(replace(self._plan(terms.pruned()), candidates=[]))
        shift = whole.estimate.params - pruned.estimate.params
        return replace(
            whole, estimate=replace(whole.estimate, params=whole.estimate.params + FURTHER * shift, shift=shift)
        )

    def _plan(self, terms: Terms | None) -> _Plan:
        choice, regressors = self.choice, self.choice.regressors
        held = regressors.first_control + choice.held
        others = np.setdiff1d(np.arange(regressors.first_control, regressors.of_chance), held)
        found, missed = (terms.shared, terms.near_misses()) if terms else ([], [])
        if terms is not None:
            columns = terms.models.columns
            missed = [term for term in dict.fromkeys(columns.without_arms(missed)) if term and term not in found]
            regressors = regressors.with_terms(Found(columns, terms.models.linear), [*found, *missed])
        first = regressors.first_term
        predictors = [0, *held.tolist(), *range(first, first + len(found))]
        candidates = [*others.tolist(), *range(first + len(found), regressors.width)]
        if not choice.by_arm:
            outcome = Model.of([*map(Parameter, [*range(1, regressors.first_control), *predictors])])
            return _Plan(regressors, outcome, [*map(Parameter, predictors)], [*map(Parameter, candidates)])
        each = [tuple(own) for own in np.eye(self._arms.count, dtype=bool).tolist()]
        levels = [Parameter(0, arm) for arm in each]
        if terms is None or not _found_any(terms):
            # The target's own mean needs no model, unless the sample's effect is wanted.
            modelled = each if self._in_sample else [each[k] for k in self._arms.modelled]
            slopes, offered = (
                [Parameter(j, arm) for arm in modelled for j in own] for own in (predictors[1:], candidates)
            )
            outcome = Model.of([*levels, *slopes], logistic=regressors.is_binary)
        else:  # one regression serves all the arms
            every, applies = (True,) * len(each), terms.models.applies(terms.modifiers).T.tolist()
            bare = terms.models.columns.without_arms(terms.modifiers)
            modifiers = [Parameter(regressors.column_of(term), tuple(arms)) for term, arms in zip(bare, applies)]
            outcome = Model.of([*levels, *modifiers, *(Parameter(j, every) for j in predictors[1:])])
            offered = [
                *(Parameter(j, every) for j in candidates),
                *(Parameter(j, a) for j in predictors[1:] for a in each),
            ]
        return _Plan(regressors, outcome, [*map(Parameter, predictors)], offered)

    @cached_property
    def _arms(self) -> Arms:
        return Arms.of(self.choice.design, self.choice.estimand)

    @cached_property
    def _strata(self) -> Strata | None:
        survey = self.choice.survey
        return None if survey.reader.strata is None else Strata.of(self.parts, survey.reader, survey.rows)

    @property
    def _in_sample(self) -> bool:
        return self.choice.call.options.get("target") == "sample"

    @cached_property
    def _weighting(self) -> Weighting:
        arms, clip = self._arms, self.choice.call.options.get("clip")
        shares = np.bincount(arms.arm, arms.weights) / len(arms.arm)
        least = default_bounds(shares, self.choice.survey.rows) if clip is None else bounds(arms, clip)
        return Weighting(least, arms.target, arms.overlap)

    def _balanced(self, plan: _Plan) -> Refit:
        count = len(self.choice.design.treatment.levels) if self.choice.by_arm else 0
        indicated = [1] if count == 2 else range(count)
        logits = [Model.of(plan.predictors, logistic=True, indicated=k) for k in indicated]
        first = self._scored(self._score([plan.outcome, *logits], plan.regressors, is_new=True), plan.regressors)
        if not (taken := self._out_of_balance(plan, first)):
            return first
        score = first.scoring.score
        # Only the terms that are taken in need be evaluated again.
        start, terms = plan.regressors.first_term, plan.regressors.terms
        used = sorted({own.column for own in (*score.outcome.parameters, *taken) if own.column >= start})
        regressors = plan.regressors.with_terms(plan.regressors.found, [terms[j - start] for j in used])
        taken = [own._replace(column=start + used.index(own.column)) if own.column >= start else own for own in taken]
        score = self._score([score.outcome.with_more(taken), *score.assignments], regressors, is_new=False)
        return replace(self._scored(score, regressors), taken_in=taken)

    def _score(self, models: list[Model], regressors: Regressors, *, is_new: bool) -> Score:
        if not self.choice.by_arm:
            (outcome,), _ = self._fitted(models, regressors, is_new=is_new)
            return Score.of_coefficients(outcome, range(1, regressors.first_control))
        models, sums = self._fitted(models, regressors, self._weighting, is_new=is_new)
        return Score.of_means(models, self._weighting, sums)

    def _fitted(
        self, models: list[Model], regressors: Regressors, weighting: Weighting | None = None, *, is_new: bool
    ) -> tuple[list[Model], Sums]:
        """New logits start from their fit to the sample, which leaves two or three steps."""
        last = max(model.columns[-1] for model in models)
        regressors = regressors.with_terms(
            regressors.found, regressors.terms[: max(last + 1 - regressors.first_term, 0)]
        )
        if is_new and any(model.logistic for model in models):
            blocks = list(regressors.blocks(self.choice.drawn.frame, self.choice.drawn.stands_for))
            models, _ = fitted(models, lambda summand: passes.added(map(summand, blocks)))
        total = partial(passes.total, _over_blocks, self.parts, regressors)
        return fitted(models, total, weighting.imbalance if weighting else None)

    def _scored(self, score: Score, regressors: Regressors) -> Refit:
        choice, count = self.choice, score.gaps.shape[1]
        combinations, offset = np.eye(count), score.outcome.coef @ score.gaps
        if choice.by_arm:
            combinations, offset = np.vstack([combinations[1:] - combinations[0], combinations]), np.zeros(count)
        largest = [clusters.iloc[:LARGEST] for clusters in choice.clusters_by_size]
        arms, small_sample = max(len(choice.design.treatment.levels), 1), corrects_small_samples(choice.call.options)
        scoring = Scoring(regressors, score, combinations, arms, largest, self._strata, small_sample, self._in_sample)
        sums, groups = scored(self.parts, scoring, choice.survey.rows)
        estimate, clusters, strata = with_errors(offset + sums["estimates"], scoring, sums, groups)
        return Refit(estimate, sums, clusters, strata, scoring)

    def _out_of_balance(self, plan: _Plan, refit: Refit) -> list[Parameter]:
        """The candidates that the weights leave farther from balance than chance would, as far as there is room."""
        if not plan.candidates:
            return []
        sums, count = refit.sums, plan.regressors.first_control - 1
        columns, arms = map(np.array, zip(*plan.candidates))
        weighted = sums["weighted"][:, :, columns]
        gaps = (weighted * arms.T[:, None, :]).sum(axis=0) - arms.T * sums["in target"][columns]
        gaps = np.abs(refit.scoring.combinations[:count] @ gaps) / np.sqrt(sums["squares"][:count, None])
        spread = self._spreads(plan)
        is_held = np.isin(columns, plan.outcome.columns)  # it is offered to one arm alone
        own = np.where(is_held, spread[0, columns], spread[1, columns])
        sizes = np.divide(gaps.max(axis=0), own, out=np.zeros(len(own)), where=own > 0)
        models = len(plan.outcome.loadings)
        room = int(models * 2 * self.choice.information / PLENTIFUL) - len(plan.outcome.parameters)
        worst = np.argsort(-sizes.round(6), kind="stable")[: max(room, 0)]
        return [plan.candidates[k] for k in worst if sizes[k] > _OUT_OF_BALANCE]

    def _spreads(self, plan: _Plan) -> Array:
        """In the sample: each column's standard deviation, and that of what the outcome's columns leave of it."""
        held, drawn = plan.outcome.columns, self.choice.drawn

        def moments(block: Block) -> Sums:
            return {"cross": (block.z[:, held].T * block.weights) @ block.z, "squares": block.weights @ block.z**2}

        sums = passes.added(map(moments, plan.regressors.blocks(drawn.frame, drawn.stands_for)))
        cross, squares = sums["cross"] / sums["cross"][0, 0], sums["squares"] / sums["cross"][0, 0]
        explained = (cross * (np.linalg.pinv(cross[:, held], 1e-12, hermitian=True) @ cross)).sum(axis=0)
        left = squares - np.array([cross[0] ** 2, explained])
        return np.sqrt(np.where(left > _LEAST_OWN * squares, left, 0))

    def _with_propensity(self, refit: Refit) -> Refit:
        """As `double_selection` does in memory, if the outcome bends with it enough to matter."""
        choice, regressors, outcome = self.choice, refit.scoring.regressors, refit.scoring.score.outcome
        design = choice.design
        if choice.by_arm or choice.call.method.name == "ols" or design.treatment.kind != "binary":
            return refit
        if design.kept.all() or not choice.is_plentiful:
            return refit
        predictors = [own for own in outcome.parameters if own.column != 1 and own not in refit.taken_in]
        (logit,), _ = self._fitted([Model.of(predictors, logistic=True, indicated=1)], regressors, is_new=True)
        regressors = regressors.with_chance(logit.means)
        (bent,), _ = self._fitted([outcome.with_more([Parameter(regressors.of_chance)])], regressors, is_new=False)
        both = self._scored(Score.of_coefficients(bent, [1, regressors.of_chance]), regressors)
        slope, bias = both.estimate.params[1], refit.estimate.params[0] - both.estimate.params[0]
        errors = _errors(both.estimate)
        if abs(slope) <= EVIDENCE * errors[1] or abs(bias) <= MATERIAL * _errors(refit.estimate)[0]:
            return refit
        notes = ["The outcome bends with the propensity, so that is adjusted for too."]
        return replace(both, estimate=both.estimate.combined(np.eye(1, 2)), taken_in=refit.taken_in, notes=notes)


def _found_any(terms: Terms) -> bool:
    return any(terms.responses + terms.assignments)


def _errors(estimate: Estimate) -> Array:
    assert estimate.covariance is not None
    return np.sqrt(estimate.covariance.diagonal())


def _over_blocks(part: pd.DataFrame, regressors: Regressors, summand: Summand) -> Sums:
    return passes.added(map(summand, regressors.blocks(part)))
