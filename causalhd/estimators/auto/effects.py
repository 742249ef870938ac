"""The effect for each row: a search for the outcome's terms, then the average over the models near its optimum."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.auto.models import Models
from causalhd.learners.focus import focused
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.prepared import winsorised_design
from causalhd.learners.samples import whole_sample
from causalhd.learners.search.averaging import Average, averaged
from causalhd.learners.search.columns import Columns
from causalhd.learners.search.search import Search
from causalhd.learners.search.terms import Factor, Term, columns_in, raw
from causalhd.learners.summaries import less_codes
from causalhd.learners.taming import OnTamedControls
from causalhd.learners.union import linear_union
from causalhd.solvers.losses import expit
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample

_MOST_IDLE = 300  # terms in the controls that no lasso chose. A scan costs the cube of the pool, so more are left out
_INDEX_SHARE = 0.2  # of the terms must hold the outcome's index before a better one repays a second search
_NUDGE = 0.25  # standard deviations of the index over which its slope is taken: wide enough to see a step
# The posterior knows nothing of terms outside the pool, or of where else a knot might lie. Its own 95% intervals
# covered 74% or more of the rows on each tuning design, and 85% with this multiple of the variance.
_WIDER = 2.0


@dataclass(frozen=True, eq=False)
class ConditionalEffects:
    """Each arm against the first, at rows on the scale of `read.x` or (None) at its own. Fitted on first use."""

    design: Design

    def __call__(self, x: Array | None) -> Array:
        return self._model.effects(self._tame(x))

    def errors(self, x: Array | None) -> Array:
        return self._model.errors(self._tame(x))

    def learnt_from(self, training: Array) -> Array:
        """For every row, from a model of the `training` rows alone; 0 if those lack an arm or any variation."""
        design = self._tamed
        sizes = np.bincount(design.treatment.arm, training)
        if sizes.min() == 0 or np.ptp(design.y[training]) == 0:
            return np.zeros(design.treatment.columns.shape)
        return EffectModel.of(design, whole_sample(design).within(training)).effects(None)

    @cached_property
    def _tamed(self) -> Design:
        return winsorised_design(self.read)

    @cached_property
    def read(self) -> Design:
        """The controls that the model reads. What any other codes confound is taken out of the outcome."""
        design = self.design
        return replace(focused(design), y=less_codes(design)) if design.controls.codes.any() else design.dense()

    @cached_property
    def _model(self) -> "EffectModel":
        return EffectModel.of(self._tamed, whole_sample(self._tamed))

    def _tame(self, x: Array | None) -> Array | None:
        if x is None or self._tamed is self.read:
            return x
        return OnTamedControls.of(self, self.read, self._tamed).tame(x)


@dataclass(frozen=True, eq=False)
class EffectModel:
    """The outcome's mean in every arm; for a two-valued outcome, through a logit."""

    models: Models
    average: Average

    @classmethod
    def of(cls, design: Design, sample: Sample) -> "EffectModel":
        """Learnt from the rows of `sample` alone."""
        arms = [(design.treatment.arm == k) * 1.0 for k in range(len(design.treatment.levels))]
        linear = linear_union(sample, [design.y, *arms], PlugIn(0.8), design.kept)  # at the lasso methods' penalty
        models = Models.of(design, sample, linear, by_arm=True)
        found = _outcome(models).run()
        if _follows_the_index(models, found):
            models = Models.of(design, sample, linear, by_arm=True, outcome_index=_better_index(models, found))
            found = _outcome(models).run()
        return cls(models, averaged(_outcome(models), found, *_pool(models, found)))

    def effects(self, x: Array | None) -> Array:
        """Rows x contrasts."""
        means = self._means(self._columns_at(x))[0]
        return means[:, 1:] - means[:, :1]

    def errors(self, x: Array | None) -> Array:
        """Of the effects, by the delta method."""
        terms, centres, *_, covariance = self.average
        columns, applies = self._columns_at(x), self.models.applies(terms)
        slopes = self._means(columns)[1]
        variances = np.empty((len(slopes), len(applies) - 1))
        for rows, block in columns.blocks(columns.without_arms(terms)):
            first, *others = ((block.T * own - centres) * slopes[rows, k, None] for k, own in enumerate(applies))
            for k, gradient in enumerate(other - first for other in others):
                variances[rows, k] = np.einsum("it,it->i", gradient @ covariance, gradient)
        return np.sqrt(_WIDER * variances.clip(0))

    def _means(self, columns: Columns) -> tuple[Array, Array]:
        """In each arm, and their derivatives in the model's index."""
        design = self.models.design
        terms, centres, level, coef, _ = self.average
        by_arm = (self.models.applies(terms) * coef).T
        index = level - centres @ coef + columns.combine(columns.without_arms(terms), by_arm)
        if not design.binary_outcome:
            return index, np.ones_like(index)
        chance = expit(index)
        return design.outcome_at(chance), np.ptp(design.y) * chance * (1 - chance)

    def _columns_at(self, x: Array | None) -> Columns:
        columns, linear = self.models.columns, self.models.linear
        if x is None:
            return columns
        lines, added = Projection(columns.sample.x, columns.sample.shares, linear), columns.added
        indices = np.empty((len(x), len(self.models.indices)))
        for new, own in zip(indices.T, added.T):
            intercept, slopes = lines.coefficients(own)
            new[:] = intercept + x[:, linear] @ slopes
        return columns.at(x, indices)


def _outcome(models: Models) -> Search:
    return replace(models.responses[0], y=models.design.events, logistic=models.design.binary_outcome)


def _follows_the_index(models: Models, found: list[Term]) -> bool:
    return 0 in models.indices and columns_in(found).count(models.columns.p) > _INDEX_SHARE * len(found)


def _better_index(models: Models, found: list[Term]) -> Array:
    """One Gauss-Newton step for the outcome's index, which least squares blurs when the outcome bends in it."""
    columns, working = models.columns, _outcome(models).working(found)
    x, terms = columns.sample.x, [*raw([columns.p]), *models.arm_terms, *found]
    matrix, nudge = columns.matrix(terms), _NUDGE * (np.arange(columns.added.shape[1]) == 0)
    coef = Projection(matrix, working.weights).coefficients(working.response)[1]
    above, below = (columns.at(x, columns.added + side * nudge).combine(terms, coef) for side in (1, -1))
    tangents = x[:, models.linear] * ((above - below) / (2 * _NUDGE))[:, None]
    step = Projection(matrix, working.weights, before=tangents).coefficients(working.response)[1][: len(models.linear)]
    return columns.added[:, 0] + x[:, models.linear] @ step


def _pool(models: Models, found: list[Term]) -> tuple[list[Term], list[list[Term]]]:
    """What the model uses, in all arms alike; and as lesser terms, those in one arm alone, and the idle controls."""
    columns, common = models.columns, set(models.responses[0].common)
    arms = models.arm_terms if len(models.indicated) > 1 else [*models.arm_terms, (models.arm_terms[0][0].turned(),)]
    used = [*columns.without_arms(found), *raw([*models.linear, *range(columns.p, columns.first_arm)])]
    if _follows_the_index(models, found):  # a few knots are a poor copy of a smooth link
        used += [(Factor(columns.p),) * power for power in (2, 3)]
    idle = raw(np.delete(np.arange(columns.p), models.linear))
    idle = idle if len(idle) * (1 + len(arms)) <= _MOST_IDLE else []
    free = [term for term in used if term and common.isdisjoint(columns_in([term]))]
    return used, [idle, *([term + arm for term in terms for arm in arms] for terms in (free, idle))]
