"""Scores of the partially linear model with instruments. u and v are residuals of the outcome and treatment."""

from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError
from causalhd.inference import Estimate
from causalhd.inference.anderson_rubin import WEAK_F, AndersonRubin
from causalhd.inference.corrections import covariance_of
from causalhd.inference.jackknife import left_out
from causalhd.inference.sup_score import SupScore
from causalhd.inference.variance import wald
from causalhd.scores.checks import require_room
from causalhd.scores.instrument import both_effects
from causalhd.scores.linear import regress, residual_slopes, topped_up, weighted_sum
from causalhd.solvers.projection import Projection


def best_index(design: Design, instruments: Array, v: Array) -> Array:
    """One instrument as it is; several as their combination that best predicts v. Both are residuals."""
    if instruments.shape[1] == 1:
        return instruments[:, 0]
    require_room(design, instruments.shape[1] + 1, design.n, "the first stage")
    return instruments @ Projection(instruments, design.weights).coefficients(v)[1]


def residual_effects(design: Design, u: Array, v: Array, instrument: Array) -> Estimate:
    """The slopes of u and of v on the instrument's residual."""
    reduced_form, first_stage = (residual_slopes(design, values, instrument[:, None]) for values in (u, v))
    return both_effects(reduced_form, first_stage, design.sampling)


def topped_up_effects(design: Design, y: Array, d: Array, instrument: Array, columns: Array) -> Estimate:
    """The instrument's coefficients for y and for d given some controls, under one set of topped-up weights."""
    fit = regress(design, instrument[:, None], columns, y=y, name=design.assignment.name)
    weights, first = topped_up(design, fit), replace(fit, y=d, residual=fit.projection.residual(d))
    reduced_form, first_stage = (weighted_sum(design, own, weights, "hc3", shifted=True) for own in (fit, first))
    return both_effects(reduced_form, first_stage, design.sampling)


def with_joint_strength(
    effect: Estimate, u: Array, v: Array, used: Array, offered: Array, sampling: Sampling, hurdle: float = 0.0
) -> Estimate:
    """Judge the first stage of several instruments together, since their fitted index overstates it.

    `used` and `offered` are residuals of instruments. If those used were selected, the F statistic must also
    clear the `hurdle` that selection alone would give it, and the robust test takes all that were offered.
    """
    projection = Projection(used, sampling.weights)
    basis, units = projection.basis[:, 1:], len(u) if sampling.clusters is None else sampling.clusters.max() + 1
    if basis.shape[1] > units / 2:
        raise CausalError(
            f"{basis.shape[1]:,} instruments are too many for {units:,} rows or clusters; half is the most. Use fewer.",
            {"select": "controls and instruments"},
        )
    residual = left_out(projection, projection.residual(v), sampling.clusters)
    slopes = Estimate((projection.shares * v) @ basis, basis * (sampling.weights * residual)[:, None], jackknifed=True)
    statistic, rank, _ = wald(slopes.params, covariance_of(slopes, sampling), np.inf)
    strength, weak = statistic / rank, None
    if strength < WEAK_F + hurdle:
        each = _each_test(u, v, offered, sampling)
        weak = SupScore(each, effect.params[0], float(np.sqrt(covariance_of(effect, sampling)[0, 0])), strength)
    facts = effect.facts | {"First-stage F": f"{strength:,.1f}"}
    return replace(effect, weak=weak, facts=facts, details={"first_stage_f": strength})


def _each_test(u: Array, v: Array, instruments: Array, sampling: Sampling) -> list[AndersonRubin]:
    products = np.stack([instruments * u[:, None], instruments * v[:, None]], axis=2).reshape(len(u), -1)
    means = sampling.weights @ products / len(u)
    influence = sampling.weights[:, None] * (products - means)
    return [
        AndersonRubin(means[j], means[j + 1], sampling.sandwich(influence[:, j : j + 2]))
        for j in range(0, len(means), 2)
    ]
