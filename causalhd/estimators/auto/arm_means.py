"""From the terms found to the mean of each arm: exact weights, topped up, and applied to a response."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.auto.models import Terms
from causalhd.inference.corrections import corrected
from causalhd.inference.estimate import Estimate
from causalhd.learners.samples import whole_sample
from causalhd.learners.search.columns import TermSample
from causalhd.learners.search.terms import raw
from causalhd.overlap import propensities
from causalhd.scores.checks import require_room
from causalhd.scores.doubly_robust import Nuisances
from causalhd.scores.outcomes import OutcomeModels
from causalhd.scores.propensity import Arms, inverse_probability
from causalhd.scores.top_up import top_up
from causalhd.solvers.losses import expit
from causalhd.solvers.projection import Projection

MOST_GROWTH = 1.05  # of the weights' length in the top-up, to which the standard error is about proportional


@dataclass(frozen=True)
class ArmMeans:
    """The effects on some responses, whose means in the arms are `weights.T @ response`."""

    effects: list[Estimate]
    weights: Array  # n x arms
    probability: Array
    inverse: Array
    notes: list[str]


def arm_means(
    terms: Terms, arms: Arms, responses: list[Array], clip: float | None, whole: Design | None = None
) -> ArmMeans:
    """Inverse probability weights, made exact for one regression that serves all arms.

    Given the `whole` design, which has any codes that the search did not read, they are topped up.
    """
    probability = _probabilities(terms)
    arms = arms.given(probability[:, 1])
    design, columns, target = terms.models.design, terms.models.columns, arms.target_shares
    weighting = inverse_probability(arms, probability, clip)
    regressors = [*terms.models.arm_terms, *terms.modifiers, *terms.controls]
    projection, applies = columns.projection(regressors), terms.models.applies(regressors)
    require_room(design, projection.rank, design.n, "the sample")
    inverse, bare = arms.normalised(weighting.weights), columns.without_arms(regressors)
    wanted = columns.totals(bare, target) * applies
    weights = np.column_stack([projection.weights_for(inverse * (arms.arm == k), own) for k, own in enumerate(wanted)])
    weights = weights if whole is None else _topped_up(whole, terms, arms, projection, weights)
    effects = []
    for y in responses:
        intercept, slopes = projection.coefficients(y)
        fitted = intercept + columns.combine(bare, (applies * slopes).T)
        outcomes = OutcomeModels(y, dict(enumerate(fitted.T)), tangents=dict.fromkeys(range(arms.count), projection))
        nuisances = Nuisances(arms, outcomes, inverse, probability[:, 1], clip, exact=weights)
        effects.append(corrected(nuisances.effects(), design.sampling))  # which frees the regression's memory
    return ArmMeans(effects, weights, probability, inverse, weighting.notes)


def _topped_up(whole: Design, terms: Terms, arms: Arms, projection: Projection, weights: Array) -> Array:
    """Each arm against the average arm, which leaves the contrasts free of the reference arm."""
    columns, common = terms.models.columns, weights.mean(axis=1, keepdims=True)
    pool = [*raw(range(columns.p)), *terms.near_misses()]
    sample, applies = TermSample(columns, pool), terms.models.applies(pool)
    own = weights - common
    if arms.count == 2:  # one mirrors the other
        own = own[:, :1]
    wanted = columns.totals(columns.without_arms(pool), arms.target_shares) * (applies - applies.mean(axis=0))
    imbalance = (columns.totals(pool, own) - wanted[: own.shape[1]]) * sample.unit
    moved = [_shortened(w, top_up(sample, [projection], w, gap)) for w, gap in zip(own.T, imbalance)]
    if whole.p > columns.p:
        moved = [top_up(whole_sample(whole), [projection], w) for w in moved]
    return common + np.column_stack(moved if len(moved) > 1 else [moved[0], -moved[0]])


def _probabilities(terms: Terms) -> Array:
    design, indicated = terms.models.design, terms.models.indicated
    if design.propensity is not None:
        return propensities(design)
    chances = [expit(search.index(terms.shared)) for search in terms.models.assignments]
    if len(chances) == 1:
        chance = chances[0]  # of the one arm that has an indicator
        return np.column_stack([1 - chance, chance] if indicated[0] == 1 else [chance, 1 - chance])
    return (np.column_stack(chances) / np.sum(chances, axis=0)[:, None])[:, np.argsort(indicated)]


def _shortened(before: Array, after: Array) -> Array:
    """As far from `before` towards `after` as `MOST_GROWTH` allows."""
    step = after - before
    # Going a share t of the way adds a t^2 + 2 b t to the squared length.
    a, b = step @ step, step @ before
    allowed = (MOST_GROWTH**2 - 1) * (before @ before)
    return before + step * min(1, (np.sqrt(b * b + a * allowed) - b) / a) if a > 0 else before
