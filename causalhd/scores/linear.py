"""Scores of the partially linear model y = theta d + f(x) + u."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.inference.estimate import Estimate, Riesz
from causalhd.learners.samples import whole_sample
from causalhd.scores.checks import refuse_reproduced, require_room
from causalhd.scores.top_up import top_up as top_up_weights
from causalhd.solvers.projection import Projection

Variance = Literal["hc3", "hc1", "hdm"]
_OWN_FIT = 1 - 1e-8  # a row with more leverage is fitted by itself alone and carries no information


def solve_score(a: Array, b: Array, weights: Array) -> Estimate:
    """theta = E a / E b, for a score a - theta b that is linear in the effect."""
    slope = weights * b
    theta = weights @ a / slope.sum()
    return Estimate(theta, weights * (a - theta * b) / slope.mean(), slope=slope / slope.mean())


def partialled_out(outcome: Array, treatment: Array, weights: Array) -> Estimate:
    """The slope of the outcome's residual on the treatment's."""
    estimate = solve_score(outcome * treatment, treatment**2, weights)
    return replace(estimate, riesz=linear_riesz(outcome - estimate.params[0] * treatment, treatment, weights))


def linear_riesz(residual: Array, treatment: Array, weights: Array) -> Riesz:
    """From the residuals of the whole model and of the treatment on the controls."""
    precision = 1 / np.mean(weights * treatment**2)
    return Riesz(residual, precision * treatment, np.full(len(residual), precision))


@dataclass(frozen=True)
class Regression:
    """Least squares of the outcome on some treatments and controls, with each effect as weights @ y."""

    projection: Projection
    weights: Array  # n x k
    residual: Array
    partialled: Array  # n x k: each treatment's residual on everything else


def regress(design: Design, treatments: Array, columns: Array, others: Array | None = None) -> Regression:
    """`columns` index the design's controls; `others` are further regressors, as values."""
    controls = design.x[:, columns] if others is None else np.hstack([others, design.x[:, columns]])
    if controls.shape[1] > design.n:  # refused before a huge factorisation
        require_room(design, controls.shape[1] + 2, design.n, "the sample")
    base = Projection(controls, design.weights)
    require_room(design, base.rank + treatments.shape[1], design.n - design.absorbed.rank, "the sample")
    for values in treatments.T:
        refuse_reproduced(design, base, columns, values, design.treatment.name)
    partialled = base.residual(treatments)
    inner = Projection(partialled, design.weights)
    if inner.rank <= treatments.shape[1]:
        raise CausalError(
            f"The treatments {design.treatment.name} are collinear given the controls, so their effects "
            "cannot be told apart. Drop one."
        )
    del base
    projection = Projection(np.hstack([treatments, controls]), design.weights)
    refuse_reproduced(design, projection, columns, design.y, design.outcome)
    weighted = design.weights[:, None] * partialled
    unit = np.sqrt((weighted * partialled).sum(axis=0))
    weights = np.linalg.solve(partialled.T @ weighted / np.outer(unit, unit), (weighted / unit).T).T / unit
    own = weights / design.weights[:, None]
    return Regression(projection, weights, projection.residual(design.y), own / (weights * own).sum(axis=0))


def corrected_residual(design: Design, projection: Projection, residual: Array, variance: Variance) -> Array:
    """Residuals inflated for what the fit and the absorbed effects took out of them."""
    n, absorbed = design.n, design.absorbed
    if variance == "hc3":
        return projection.deleted(residual, design.clusters, _OWN_FIT, absorbed.unnested_leverage)
    if design.clusters is not None:  # `Sampling` adds G / (G - 1)
        return residual * np.sqrt((n - 1) / (n - projection.rank - absorbed.unnested_rank))
    return residual * np.sqrt(n / (n - projection.rank - absorbed.rank + (variance == "hdm")))


def coefficients(design: Design, fit: Regression, variance: Variance, *, top_up: bool) -> Estimate:
    """The treatments' coefficients in a regression, with its weights topped up or as they are."""
    weights = fit.weights
    if top_up:
        # Arms are topped up against their average, so that contrasts do not depend on the reference arm.
        arms = design.treatment.kind == "categorical"
        each = np.column_stack([np.zeros(design.n), weights]) if arms else weights
        each = each - each.mean(axis=1, keepdims=True) if arms else each
        each = np.column_stack([top_up_weights(whole_sample(design), fit.projection.basis, w) for w in each.T])
        weights = each[:, 1:] - each[:, :1] if arms else each
    shift = fit.residual @ weights if top_up else None
    residual = corrected_residual(design, fit.projection, fit.residual, variance)
    slope = fit.weights * fit.partialled
    single = weights.shape[1] == 1
    sign = 2 * design.d - 1 if design.treatment.kind == "binary" else None
    return Estimate(
        (design.y - design.y.mean()) @ weights,
        design.n * weights * residual[:, None],
        slope=design.n * slope,
        jackknifed=variance == "hc3",
        shift=shift,
        riesz=linear_riesz(fit.residual, fit.partialled[:, 0], design.weights) if single else None,
        weights=None if sign is None else sign * fit.weights[:, 0],
        final_weights=None if sign is None or not top_up else sign * weights[:, 0],
    )
