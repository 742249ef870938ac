"""A regression in each arm, the weights that it implies, and their top-up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.learners.refit import projection_on, refit
from causalhd.learners.samples import arm_sample, whole_sample
from causalhd.scores.checks import arm_name, check_support, refuse_reproduced, require_room
from causalhd.scores.propensity import Arms
from causalhd.scores.top_up import top_up
from causalhd.solvers.projection import Projection


@dataclass(frozen=True)
class OutcomeModels:
    """A model of one response in each arm."""

    y: Array
    fitted: dict[int, Array]  # on every row
    projections: dict[int, Projection] = field(default_factory=dict)  # least squares on each arm's columns
    tangents: dict[int, Projection] = field(default_factory=dict)  # the same, weighted by a logit's curvature
    notes: Sequence[str] = ()
    slopes: dict[int, Array] = field(default_factory=dict)  # of a logit's chance in its index
    mean_leverage: Array | float = 0.0  # of a penalised fit; 0 for one that is held out

    def leverage(self, tangents: Mapping[int, Projection]) -> Array:
        """Of each row, in some of the fits."""
        return (
            sum((fit.leverage for fit in dict.fromkeys(tangents.values())), np.zeros(len(self.y))) + self.mean_leverage
        )

    def added_to(self, y: Array, others: Mapping[int, Array]) -> "OutcomeModels":
        """These models of what `others` leave of y, as models of y itself."""
        return replace(self, y=y, fitted={k: others[k] + own for k, own in self.fitted.items()})


def outcome_models(
    design: Design,
    arms: Arms,
    columns: Array | Mapping[int, Array],
    *,
    y: Array | None = None,
    logistic: bool = False,
    row_weights: Array | None = None,
) -> OutcomeModels:
    """Regress the outcome, or another response `y`, on the same `columns` in every arm or on each arm's own.

    `row_weights` multiply the sampling weights in the fits.
    """
    response = design.y if y is None else y
    fitted, projections, tangents, notes = {}, {}, {}, []
    slopes: dict[int, Array] = {}
    for k in range(arms.count):
        sample, own = arm_sample(design, k), columns[k] if isinstance(columns, Mapping) else columns
        sample = sample if row_weights is None else sample.within(row_weights)
        modelled = k != arms.target
        if modelled and len(own) > 2 * sample.n:  # refused before a huge factorisation
            require_room(design, len(own) + 1, sample.n, arm_name(design, k))
        projections[k] = tangents[k] = projection_on(sample, own)
        if modelled:
            require_room(design, projections[k].rank, sample.n, arm_name(design, k))
            notes += check_support(design, projections[k], own, k, arms.target_shares)
        if modelled and y is None:
            refuse_reproduced(design, projections[k], own, response, design.outcome)
        if not logistic:
            fitted[k] = projections[k].fitted(response)
        else:
            fit = refit(sample, design.events if y is None else y, own, logistic)
            chance = fit.fitted
            fitted[k] = design.outcome_at(chance) if y is None else chance
            slopes[k] = np.maximum(chance * (1 - chance), 1e-12)
            tangents[k] = projection_on(sample.within(slopes[k]), own)
            if fit.separated and modelled:
                notes.append(f"The controls separate the response in {arm_name(design, k)}; its logit has a ridge.")
    return OutcomeModels(response, fitted, projections, tangents, notes, slopes)


def exact_weights(arms: Arms, projections: Mapping[int, Projection], weights: Array) -> Array:
    """The weights that augmentation implies: under them each arm matches the target on its fitted columns."""
    exact, target = weights.copy(), arms.target_shares
    for k in arms.modelled:
        own = arms.arm == k
        exact[own] = projections[k].exact_weights(weights * own, target)[own]
    return exact


def topped_up_weights(design: Design, arms: Arms, projections: Mapping[int, Projection], weights: Array) -> Array:
    """Exact weights, topped up: two arms against each other, otherwise each arm against the target."""
    weights = exact_weights(arms, projections, weights)
    if arms.count == 2 and arms.target is None:
        sign = 2.0 * arms.arm - 1
        return sign * top_up(whole_sample(design), [projections[0], projections[1]], sign * weights)
    for k in arms.modelled:
        own = arms.arm == k
        imbalance = (weights * own - arms.target_shares) @ design.x
        weights[own] = top_up(arm_sample(design, k), [projections[k]], weights * own, imbalance)[own]
    return weights


def is_logistic(design: Design, family: str | None) -> bool:
    """Whether the outcome model is a logit; by default it is for an outcome with two values."""
    if family == "binomial" and not design.binary_outcome:
        raise CausalError(
            f"family='binomial' needs an outcome with two values, and {design.outcome!r} has more. Leave family= out."
        )
    return design.binary_outcome if family is None else family == "binomial"
