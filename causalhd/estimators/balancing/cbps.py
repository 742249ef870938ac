"""The covariate balancing propensity score."""

from contextlib import suppress
from typing import Literal

import numpy as np
from scipy.linalg import pinvh
from scipy.special import chdtrc

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.balancing.adjustment import (
    beside_augmented,
    wants_top_up,
    with_regression,
)
from causalhd.estimators.balancing.logit import (
    cbps_loss,
    coordinates,
    even_leverage,
    focal,
    likelihood_index,
    logit_difference,
    with_propensity,
)
from causalhd.estimators.balancing.programs import APPROXIMATELY, Solver, infeasible, solve
from causalhd.estimators.balancing.reporting import with_diagnostics
from causalhd.estimators.balancing.room import check_room, refuse_exact_fit
from causalhd.inference import Estimate
from causalhd.inference.stacking import FittedIndex
from causalhd.learners.samples import whole_sample
from causalhd.registry import register
from causalhd.scores.checks import arm_name
from causalhd.scores.propensity import Arms
from causalhd.solvers.engine import minimise
from causalhd.solvers.gauss_newton import GaussNewton
from causalhd.solvers.losses import Balancing, Logistic
from causalhd.solvers.newton import Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.projection import Projection


@register(
    "cbps",
    title="Covariate balancing propensity score",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "weights", "keep"),
    published={"augment": False},
    use_when="Few controls, and you want a logit propensity whose weights balance them exactly.",
    citation="Imai and Ratkovic (2014)",
)
def cbps(
    design: Design,
    *,
    estimand: str,
    seed: int,
    moments: Literal["exact", "over"] = "exact",
    augment: bool | None = None,
    top_up: bool | None = None,
    solver: Solver = "dual",
) -> Estimate:
    """Weight by a logit propensity that is fitted to balance the controls, not to predict the treatment.

    Args:
        moments: "exact" solves the balance equations. "over" adds the logit's own scores and fits both by
            two-step GMM, which gives a test of the model but leaves some imbalance.
        augment: Correct the weighted means by an outcome regression; by default only with "over".
        top_up: With `augment` and many controls, rebalance those that the regression leaves out (the default).
        solver: "cvxpy" solves the balance equations' primal program instead of its dual.
    """
    arms = Arms.of(design, estimand)
    if augment is None:
        augment = moments == "over"
    top_up = wants_top_up(top_up, augment, "augment=True")
    if moments == "over" and solver == "cvxpy":
        raise CausalError(
            "moments='over' is not a convex program, so it does not take solver='cvxpy'.", {"solver": None}
        )
    notes = check_room(design, arms)
    fit = _exact(design, arms, solver) if moments == "exact" else _over(design, arms)
    refuse_exact_fit(design, fit)
    assert fit.weights is not None
    if augment or moments == "over":
        adjusted = with_regression(design, arms, fit.weights, seed, top_up=top_up)
        fit = adjusted.described((), fit.facts, **fit.details) if augment else beside_augmented(design, fit, adjusted)
    return with_diagnostics(fit.described(notes), design, arms)


def _exact(design: Design, arms: Arms, solver: Solver) -> Estimate:
    loss = cbps_loss(arms)
    try:
        solution = solve(whole_sample(design), loss, Penalty(np.zeros(design.p)), solver)
    except Unbounded as error:
        subject, share = f"the arms of {design.treatment.name!r}", 1.0
        if arms.target is not None:
            subject = f"{arm_name(design, 1 - arms.target)} with the other"
            share = np.mean(design.weights * loss.target)
        in_sds = Balancing(loss.distance, loss.own / share, loss.target / share)
        raise infeasible(design, in_sds, error, subject, APPROXIMATELY) from None
    index = solution.intercept + design.x @ solution.coef
    _, score, curvature = loss.at(index)
    fitted = FittedIndex.of(design.x, design.weights, score, np.maximum(curvature, 1e-12 * np.abs(loss.own)))
    effect = logit_difference(design, arms, index, fitted, fitted.tangent.leverage)
    return with_propensity(effect, design, arms, solution.intercept, solution.coef)


class _BothMoments:
    """Half the GMM criterion of the logit's scores and the balance conditions, weighted as at a first fit."""

    def __init__(self, design: Design, arms: Arms, basis: Array, first: Array) -> None:
        self._basis, self._shares = basis, design.weights / design.n
        self._losses = Logistic(focal(arms)), cbps_loss(arms)
        # Each moment is (d - pi) times a function of the index, so its variance is known from the model.
        spread = np.sqrt(design.weights * self._shares * self._losses[0].at(first)[2])
        ratio = 2 + 2 * np.cosh(first) if arms.target is None else 1 + np.exp(first)
        rooted = np.hstack([basis * spread[:, None], basis * (spread * ratio)[:, None]])
        values, vectors = np.linalg.eigh(rooted.T @ rooted)
        real = values > 1e-10 * values.max()
        self.whiten = (vectors[:, real] / np.sqrt(values[real])).T

    def _derivatives(self, index: Array) -> tuple[Array, Array]:
        """The first and the second of both losses, each 2 x n and times the rows' shares."""
        _, scores, curvatures = self._shares * np.array([loss.at(index) for loss in self._losses]).swapaxes(0, 1)
        return scores, curvatures

    def at(self, index: Array) -> tuple[float, Array]:
        scores, curvatures = self._derivatives(index)
        moments = self.whiten @ (scores @ self._basis).ravel()
        by_curvature = (moments @ self.whiten).reshape(2, -1) @ self._basis.T
        return float(moments @ moments / 2), (by_curvature * curvatures).sum(axis=0)

    def jacobian(self, index: Array, columns: Array) -> Array:
        return self.whiten @ np.vstack([self._basis.T @ (columns * c[:, None]) for c in self._derivatives(index)[1]])

    def curvature(self, index: Array, columns: Array) -> Array:
        jacobian = self.jacobian(index, columns)
        return jacobian.T @ jacobian

    def influence(self, index: Array) -> Array:
        """Of the coefficients."""
        jacobian = self.jacobian(index, self._basis)
        rows = np.hstack([self._basis * score[:, None] for score in self._derivatives(index)[0]])
        return -len(index) * rows @ (self.whiten.T @ jacobian @ pinvh(jacobian.T @ jacobian))


def _over(design: Design, arms: Arms) -> Estimate:
    """The criterion is not convex, so it is run from the logit and from the exact solution, if that exists."""
    projection, starts = Projection(design.x, design.weights), [likelihood_index(design, arms)]
    basis = projection.basis
    with suppress(Unbounded):
        exact = solve(whole_sample(design), cbps_loss(arms), Penalty(np.zeros(design.p)), "dual")
        starts.append(exact.intercept + design.x @ exact.coef)
    criterion = _BothMoments(design, arms, basis, starts[0])
    fits = [GaussNewton(basis, criterion, coordinates(projection, start)) for start in starts]
    for fit in fits:
        minimise(fit, Penalty(np.zeros(projection.rank)), 1e-8)
    best = min(fits, key=lambda fit: fit.value)

    influence = criterion.influence(best.index)
    leverage = even_leverage(design, projection.rank)
    effect = logit_difference(design, arms, best.index, lambda v: influence @ (v @ basis), leverage)
    effect = with_propensity(effect, design, arms, *projection.coefficients(best.index))
    statistic, df = 2 * design.n * best.value, len(criterion.whiten) - projection.rank
    if design.clusters is not None or df < 1:  # the weighting matrix assumes independent rows
        return effect
    pvalue = float(chdtrc(df, statistic))
    facts = {"J test of the logit": f"{statistic:.2f}, p = {pvalue:.3f}"}
    return effect.described((), facts, j_statistic=statistic, j_df=df, j_pvalue=pvalue)
