"""A regression in each arm, the weights that it implies, and their top-up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, counted
from causalhd.learners.refit import LOG_LINEAR, log_linear_mean, projection_on, refit
from causalhd.learners.samples import arm_sample, whole_sample
from causalhd.scores.checks import arm_name, check_support, refuse_reproduced, require_room
from causalhd.scores.propensity import Arms
from causalhd.scores.top_up import top_up
from causalhd.solvers.projection import Projection

Family = Literal["gaussian", "binomial", "poisson", "gamma"]


@dataclass(frozen=True)
class OutcomeModels:
    """A model of one response in each arm."""

    y: Array
    fitted: dict[int, Array]  # on every row
    projections: dict[int, Projection] = field(default_factory=dict)  # least squares on each arm's columns
    tangents: dict[int, Projection] = field(default_factory=dict)  # the same, weighted by the loss's curvature
    notes: Sequence[str] = ()
    slopes: dict[int, Array] = field(default_factory=dict)  # of the mean in its index, unless linear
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
    family: Family = "gaussian",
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
        if modelled and not arms.overlap:  # rows that an arm lacks have no share in the overlap population
            notes += check_support(design, projections[k], own, k, arms.target_shares)
        if modelled and y is None:
            refuse_reproduced(design, projections[k], own, response, design.outcome)
        if family == "gaussian":
            fitted[k] = projections[k].fitted(response)
        elif family in LOG_LINEAR:
            fitted[k] = log_linear_mean(sample, response, own, family)
            slopes[k] = np.maximum(fitted[k] / response.mean(), 1e-12)
            if family == "poisson":  # the gamma's expected curvature is constant
                tangents[k] = projection_on(sample.within(slopes[k]), own)
            if modelled and (beyond := int((fitted[k] > response.max())[arms.arm != k].sum())):
                notes.append(
                    f"The {family} model of {arm_name(design, k)} predicts more than any observed outcome for "
                    f"{counted(beyond, 'row')} outside it. Logs of long-tailed controls may suit it better."
                )
        else:
            fit = refit(sample, design.events if y is None else y, own, logistic=True)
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


def family_of(design: Design, family: Family | None) -> Family:
    """The outcome model; by default a logit for an outcome with two values, and otherwise linear."""
    if family == "binomial" and not design.binary_outcome:
        raise CausalError(
            f"family='binomial' needs an outcome with two values, and {design.outcome!r} has more. Leave family= out."
        )
    if family in LOG_LINEAR and design.y.min() < 0:
        raise CausalError(
            f"family={family!r} needs counts or amounts, and {design.outcome!r} is negative in places.",
            {"family": None},
        )
    if family == "gamma" and design.y.min() == 0:
        raise CausalError(
            f"family='gamma' needs a positive outcome, and {design.outcome!r} is 0 in places. Poisson's has the "
            "same mean, and takes zeros.",
            {"family": "poisson"},
        )
    return family or ("binomial" if design.binary_outcome else "gaussian")
