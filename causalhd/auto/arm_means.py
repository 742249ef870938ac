"""From the terms found to the mean of each arm: exact weights, topped up, and applied to a response."""

from dataclasses import dataclass, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.auto.models import Terms
from causalhd.design.columns import standardise
from causalhd.inference.estimate import Estimate
from causalhd.learners.samples import whole_sample
from causalhd.learners.search.search import ridge_logit
from causalhd.learners.search.terms import Term
from causalhd.scores.checks import require_room
from causalhd.scores.doubly_robust import riesz
from causalhd.scores.propensity import Arms, inverse_probability
from causalhd.scores.top_up import top_up
from causalhd.solvers.losses import expit
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample

MOST_GROWTH = 1.05  # of the weights' length in the top-up


@dataclass(frozen=True)
class ArmMeans:
    """Each arm's mean as `weights @ response`: one regression for all arms, and inverse probability weights."""

    terms: Terms
    arms: Arms
    regressors: Array  # as if every arm factor were 1
    applies: Array  # arms x regressors: which are on in each arm
    projection: Projection
    probability: Array
    inverse: Array
    weights: Array  # n x arms
    clip: float | None
    notes: list[str]

    @classmethod
    def of(cls, terms: Terms, arms: Arms, clip: float | None) -> "ArmMeans":
        models, design, controls = terms.models, terms.models.design, terms.controls()
        varying: list[Term] = [
            (models.columns.plain(j),) for j in range(models.columns.first_arm, models.columns.count)
        ]
        varying += terms.modifiers
        regressors = np.hstack([models.columns.matrix(models.columns.without_arms(varying)), controls])
        applies = np.hstack([_applies(terms, varying, arms), np.ones((arms.count, controls.shape[1]), dtype=bool)])
        projection = Projection(regressors * applies[arms.arm], design.weights)
        require_room(design, projection.rank, design.n, "the sample")

        probability = _probabilities(terms, controls)
        weighting = inverse_probability(arms, probability, clip)
        inverse, target = arms.normalised(weighting.weights), arms.target_shares
        average, weights = target @ regressors, np.empty((design.n, arms.count))
        for k in range(arms.count):
            own = inverse * (arms.arm == k)
            weights[:, k] = projection.weights_for(own, average * applies[k])
        return cls(terms, arms, regressors, applies, projection, probability, inverse, weights, clip, weighting.notes)

    def topped_up(self) -> "ArmMeans":
        """Each arm against the average arm, which leaves the contrasts free of the reference arm."""
        design, columns, terms = self.terms.models.design, self.terms.models.columns, self.terms.near_misses()
        common, applies = self.weights.mean(axis=1, keepdims=True), _applies(self.terms, terms, self.arms)
        own = (self.weights - common)[:, : 1 if self.arms.count == 2 else None]  # of two, one mirrors the other
        pool = np.asfortranarray(np.hstack([design.x, columns.matrix(terms)]))
        imbalance = own.T @ pool
        wanted = self.arms.target_shares @ columns.matrix(columns.without_arms(terms))
        imbalance[:, design.p :] -= (applies - applies.mean(axis=0))[: len(imbalance)] * wanted
        scale = standardise(pool, design.weights).scale
        sample, imbalance = Sample(pool, design.weights), imbalance / np.where(scale > 0, scale, np.inf)
        moved = [_shortened(w, top_up(sample, self.projection.basis, w, gap)) for w, gap in zip(own.T, imbalance)]
        return replace(self, weights=common + np.column_stack(moved if len(moved) > 1 else [moved[0], -moved[0]]))

    def estimate(self, y: Array) -> Estimate:
        design, target = self.terms.models.design, self.arms.target_shares
        intercept, slopes = self.projection.coefficients(y)
        fitted, residual = intercept + self.regressors @ (self.applies * slopes).T, self.projection.residual(y)
        deleted = self.projection.deleted(residual, design.clusters)
        influence = self.weights * deleted[:, None] + target[:, None] * (fitted - target @ fitted)
        means = y.mean() + (y - y.mean()) @ self.weights
        estimate = Estimate(means, design.n * influence, slope=design.n * target, jackknifed=True)
        if self.arms.count > 2:
            return estimate
        return replace(
            estimate, riesz=riesz(self.arms, y, dict(enumerate(fitted.T)), self.probability[:, 1], self.clip)
        )


def _applies(terms: Terms, varying: list[Term], arms: Arms) -> Array:
    indicated, columns = terms.models.indicated, terms.models.columns
    return np.array(
        [columns.applies_in(varying, indicated.index(k) if k in indicated else -1) for k in range(arms.count)]
    )


def _probabilities(terms: Terms, controls: Array) -> Array:
    design, indicated = terms.models.design, terms.models.indicated
    if design.propensity is not None:
        return np.column_stack([1 - design.propensity, design.propensity])
    chances = [expit(ridge_logit(whole_sample(design), search.y, controls)) for search in terms.models.assignments]
    if len(chances) == 1:
        return np.column_stack([1 - chances[0], chances[0]][:: 1 if indicated[0] else -1])
    return (np.column_stack(chances) / np.sum(chances, axis=0)[:, None])[:, np.argsort(indicated)]


def _shortened(before: Array, after: Array) -> Array:
    """As far from `before` towards `after` as `MOST_GROWTH` allows."""
    step = after - before
    a, b, room = step @ step, step @ before, (MOST_GROWTH**2 - 1) * (before @ before)
    return before + step * min(1, (np.sqrt(b * b + a * room) - b) / a) if a > 0 else before
