"""Cox models of the event, of competing events and of censoring, with a baseline and slopes for each arm."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from causalhd.arrays import Array
from causalhd.censoring.cox import Baseline, RiskSets, cox, relative_hazards
from causalhd.censoring.predictors import Predictors, arms_of
from causalhd.design import Design
from causalhd.design.follow_up import CENSORED, COMPETING, EVENT, FollowUp
from causalhd.learners.lasso import lasso_penalty
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.samples import whole_sample
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Poisson
from causalhd.solvers.newton import Newton

_LEAST_TO_SELECT = 10  # events; the scores of fewer are far from normal
_EVENTS_PER_CONTROL = 5  # the most that one lasso may select
_INFORMATIVE = 0.01  # the p-value under which censoring is taken to depend on the controls
# Ridges, for each predictor. They are priors that the log hazard has a standard deviation near 1, and that an arm's
# departs from the common one by half that. Both fade as events accrue.
_COMMON_RIDGE, _ARM_RIDGE = 1.0, 4.0


@dataclass(frozen=True, eq=False)
class Hazard:
    """Of one way for follow-up to end, in one arm."""

    baseline: Baseline
    relative: Array  # of each of the arm's rows


@dataclass(frozen=True, eq=False)
class ArmHazards:
    """One arm's rows, sorted by time and status, and their models."""

    rows: Array
    time: Array
    status: Array
    any_censoring: Baseline  # whatever the controls
    event: Hazard
    competing: Hazard
    censoring: Hazard


@dataclass(frozen=True, eq=False)
class Hazards:
    """The models of every arm."""

    arms: list[ArmHazards]
    predictors: list[str]
    informative: bool  # censoring was found to depend on some control


def fit_hazards(design: Design, follow_up: FollowUp) -> Hazards:
    """`follow_up` ends at the horizon."""
    arm = arms_of(design)
    order = np.lexsort((follow_up.status, follow_up.time, arm))
    rows = np.split(order, np.bincount(arm).cumsum()[:-1])
    endings = [_Ending(design, follow_up, rows, status) for status in (EVENT, COMPETING, CENSORED)]
    predictors = Predictors(design)
    if design.p and endings[-1].count:  # with none censored, the models play no part
        predictors = _chosen(predictors, endings)
    event, competing, censoring = (ending.by_arm(predictors) for ending in endings)
    arms = [
        ArmHazards(own, follow_up.time[own], follow_up.status[own], sets.baseline(np.ones(len(own))), *models)
        for own, sets, *models in zip(rows, endings[-1].sets, event, competing, censoring)
    ]
    return Hazards(arms, predictors.names(), endings[-1].is_predicted_by(censoring, predictors))


def _chosen(bare: Predictors, endings: list["_Ending"]) -> Predictors:
    """What predicts any of the endings, since a control that moves two of them need be evident in only one."""
    frequent = [ending for ending in endings if ending.count >= _LEAST_TO_SELECT]
    selected = [ending.lasso(bare) for ending in frequent]
    linear = predictors = bare.adding(np.concatenate([np.flatnonzero(bare.design.kept), *selected]))
    for ending in frequent:
        predictors = predictors.widened(ending.ends - ending.expected(linear))
    return predictors


class _Ending:
    """One way for follow-up to end, with its risk sets in each arm."""

    def __init__(self, design: Design, follow_up: FollowUp, rows: list[Array], status: int) -> None:
        self.rows, self.ends = rows, (follow_up.status == status) * 1.0
        self.count = int(self.ends.sum())
        self.sets = [RiskSets(follow_up.time[own], self.ends[own], design.weights[own]) for own in rows]
        self._fitted: tuple[Predictors, list[tuple[RiskSets, Array]], Array] | None = None

    def _common(self, predictors: Predictors) -> tuple[list[tuple[RiskSets, Array]], Array]:
        """Each arm's columns, and the slopes that the arms share."""
        if self._fitted is None or self._fitted[0] != predictors:
            matrix = predictors.matrix()
            strata = [(sets, matrix.take(own, axis=1)) for sets, own in zip(self.sets, self.rows)]
            self._fitted = predictors, strata, cox(strata, np.zeros(len(matrix)), _COMMON_RIDGE * len(matrix))
        return self._fitted[1:]

    def expected(self, predictors: Predictors) -> Array:
        strata, coef = self._common(predictors)
        expected = np.empty(len(self.ends))
        for own, (sets, columns) in zip(self.rows, strata):
            expected[own] = sets.expected(relative_hazards(columns, coef))
        return expected

    def lasso(self, predictors: Predictors) -> Array:
        """Given its baseline, a Cox model is a Poisson regression with the expected events as exposure."""
        sample, expected = whole_sample(predictors.design), self.expected(predictors)
        problem = Newton(sample, Poisson(self.ends), np.log(np.maximum(expected, 1e-12) / expected.mean()))
        level = PlugIn().level(sample.n, sample.p)
        levels = sample.loadings(self.ends - expected) * level
        # A rare level whose rows were barely at risk has no loading, and would go free.
        floor = 0.5 * np.sqrt(sample.shares @ expected) * level
        selected = minimise(problem, lasso_penalty(sample, np.maximum(levels, floor)), 1e-6)
        return selected[np.argsort(-np.abs(problem.coef[selected, 0]))[: self.count // _EVENTS_PER_CONTROL]]

    def is_predicted_by(self, hazards: list[Hazard], predictors: Predictors) -> bool:
        """By the likelihood ratio of the arms' models to their baselines alone."""
        width = len(self._common(predictors)[1]) if self.count else 0
        if not width:
            return False
        gain = 0.0
        for sets, own in zip(self.sets, hazards):
            fitted, bare = (sets.likelihood(np.log(own.relative)[None], np.array([b]))[0] for b in (1.0, 0.0))
            gain += fitted - bare
        return bool(chdtrc(width * len(hazards), 2 * gain) < _INFORMATIVE)

    def by_arm(self, predictors: Predictors) -> list[Hazard]:
        if not self.count:
            return [Hazard(Baseline(np.empty(0), np.empty(0)), np.ones(len(own))) for own in self.rows]
        strata, common = self._common(predictors)
        hazards = []
        for sets, columns in strata:
            coef = cox([(sets, columns)], common, _ARM_RIDGE * len(common)) if len(strata) > 1 else common
            relative = relative_hazards(columns, coef)
            hazards.append(Hazard(sets.baseline(relative), relative))
        return hazards
