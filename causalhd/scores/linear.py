"""Scores of the partially linear model y = theta d + f(x) + u."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.absorb import within_reach
from causalhd.errors import CausalError
from causalhd.inference.corrections import side_by_side
from causalhd.inference.estimate import Estimate, Riesz
from causalhd.inference.residuals import Residuals
from causalhd.inference.textbook import stata_factor
from causalhd.learners.samples import whole_sample
from causalhd.learners.union import absorbed_inflation
from causalhd.reuse import once
from causalhd.scores.checks import REPRODUCED, refuse_reproduced, require_room
from causalhd.scores.top_up import top_up as top_up_weights
from causalhd.solvers.projection import Projection

Variance = Literal["hc3", "hc1", "hdm"]


def solve_score(a: Array, b: Array, weights: Array) -> Estimate:
    """theta = E a / E b, for a score a - theta b that is linear in the effect."""
    slope = weights * b
    theta = weights @ a / slope.sum()
    return Estimate(theta, weights * (a - theta * b) / slope.mean(), slope=slope / slope.mean())


def partialled_out(design: Design, outcome: Array, treatment: Array) -> Estimate:
    """The slope of the outcome's residual on the treatment's."""
    weights = design.weights
    estimate = solve_score(outcome * treatment, treatment**2, weights)
    residual, own = outcome - estimate.params[0] * treatment, weights * treatment / (weights @ treatment**2)
    absorbed = within_reach(design.absorbed, design.sampling.clusterings)
    assert estimate.influence is not None
    return replace(
        estimate,
        influence=estimate.influence * absorbed_inflation(design),
        residuals=Residuals(own[:, None], [Projection(treatment[:, None], weights)], residual, absorbed=absorbed),
        riesz=linear_riesz(residual, treatment, weights),
    )


def residual_slopes(design: Design, outcome: Array, treatments: Array) -> Estimate:
    """`partialled_out` for n x k residuals of treatments."""
    root, estimates = np.sqrt(design.weights)[:, None], []
    unit = treatments / np.linalg.norm(treatments, axis=0)
    for k, own in enumerate(treatments.T):
        others, both = np.delete(unit, k, axis=1), np.column_stack([outcome, own])
        u, v = (both - others @ np.linalg.lstsq(root * others, root * both)[0]).T
        estimates.append(partialled_out(design, u, v))
    return side_by_side(estimates, design.sampling)


def linear_riesz(residual: Array, treatment: Array, weights: Array) -> Riesz:
    """From the residuals of the whole model and of the treatment on the controls."""
    precision = 1 / np.mean(weights * treatment**2)
    return Riesz(residual, precision * treatment, np.full(len(residual), precision))


@dataclass(frozen=True)
class Regression:
    """Least squares of the outcome on some treatments and controls, with each effect as weights @ y."""

    projection: Projection
    weights: Array  # n x k
    y: Array
    residual: Array
    partialled: Array  # n x k: each treatment's residual on everything else
    levels: int  # parameters for the levels of factors, which are fixed effects too


def regress(
    design: Design,
    treatments: Array,
    columns: Array,
    others: Array | None = None,
    *,
    y: Array | None = None,
    name: str | None = None,
) -> Regression:
    """`columns` index the design's controls; `others` are further regressors, as values.

    `y` stands in for the outcome, and `name` for the treatment's name in a refusal.
    """
    y, name = design.y if y is None else y, name or design.treatment.name
    count, before = treatments.shape[1], treatments if others is None else np.hstack([treatments, others])
    if (width := before.shape[1] + len(columns)) > design.n:  # refused before a huge factorisation
        require_room(design, width + 1, design.n, "the sample")
    inputs = ("regression", whole_sample(design), columns, *before.T)
    projection = once(inputs, lambda: whole_sample(design).projection(columns, before))
    require_room(design, projection.rank, design.n - design.absorbed.rank, "the sample")
    weights, unexplained = projection.slope_weights(count)
    if unexplained.min() <= REPRODUCED:
        controls = Projection(design.x, design.weights, columns, others)
        for values in treatments.T:
            refuse_reproduced(design, controls, columns, values, name)
        raise CausalError(
            f"The treatments {name} are collinear given the controls, so their effects cannot be told apart. Drop one."
        )
    refuse_reproduced(design, projection, columns, y, design.outcome)
    own = weights / design.weights[:, None]
    indicators = np.count_nonzero(design.controls.of_factors[columns])
    levels = max(0, indicators + projection.rank - 1 - width)
    return Regression(projection, weights, y, projection.residual(y), own / (weights * own).sum(axis=0), levels)


def _published_factor(design: Design, fit: Regression, variance: Variance) -> float:
    """By which Stata's and hdm's formulas multiply the errors."""
    df = design.n - fit.projection.rank
    if design.clusters is not None:
        df -= design.absorbed.unnested_rank
    else:
        df -= design.absorbed.rank
        if variance == "hdm":  # it counts one parameter fewer
            df += 1
    return float(np.sqrt(stata_factor(design, df)))


def topped_up(design: Design, fit: Regression) -> Array:
    """The regression's weights, after the top-up."""

    def each_topped_up(weights: Array) -> Array:
        return np.column_stack([top_up_weights(whole_sample(design), [fit.projection], column) for column in weights.T])

    if design.treatment.kind != "categorical":
        return each_topped_up(fit.weights)
    # Arms are topped up against their average, so that contrasts do not depend on the reference arm.
    by_arm = np.column_stack([np.zeros(design.n), fit.weights])
    by_arm = each_topped_up(by_arm - by_arm.mean(axis=1, keepdims=True))
    return by_arm[:, 1:] - by_arm[:, :1]


def weighted_sum(design: Design, fit: Regression, weights: Array, variance: Variance, *, shifted: bool) -> Estimate:
    """The estimate `weights @ y`, for weights that balance the regression's columns as its own do.

    With `shifted`, the move from the regression's own estimate counts in the error.
    """
    influence = design.n * weights * fit.residual[:, None]
    terms = influence if variance == "hc3" else None
    absorbed = within_reach(design.absorbed, design.sampling.clusterings)
    return Estimate(
        (fit.y - fit.y.mean()) @ weights,
        influence,
        slope=design.n * fit.weights * fit.partialled,
        residuals=Residuals(weights, [fit.projection], fit.residual, terms, None, absorbed, fit.levels),
        inflation=None if variance == "hc3" else np.full((design.n, 1), _published_factor(design, fit, variance)),
        shift=fit.residual @ weights if shifted else None,
        riesz=linear_riesz(fit.residual, fit.partialled[:, 0], design.weights) if weights.shape[1] == 1 else None,
    )


def coefficients(design: Design, fit: Regression, variance: Variance, *, top_up: bool) -> Estimate:
    """The treatments' coefficients in a regression, with its weights topped up or as they are."""
    weights = topped_up(design, fit) if top_up else fit.weights
    estimate = weighted_sum(design, fit, weights, variance, shifted=top_up)
    return with_arm_weights(estimate, design, fit.weights, weights if top_up else None)


def with_arm_weights(estimate: Estimate, design: Design, weights: Array, final: Array | None) -> Estimate:
    """A binary treatment's coefficient is a difference of two weighted means, whose balance can be shown."""
    if design.treatment.kind != "binary":
        return estimate
    sign = 2 * design.d - 1
    return replace(estimate, weights=sign * weights[:, 0], final_weights=None if final is None else sign * final[:, 0])
