"""The CBPS moments under a lasso penalty. The estimator is this package's own, after the idea of its paper."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.balancing.adjustment import (
    as_plain,
    beside_augmented,
    union_models,
    wants_top_up,
    with_lassos,
    with_top_up,
    without_interval,
)
from causalhd.estimators.balancing.lassos import Penalties, outcome_lasso
from causalhd.estimators.balancing.logit import cbps_loss, logit_weights, with_propensity
from causalhd.estimators.balancing.programs import nearly_exact
from causalhd.estimators.balancing.reporting import with_diagnostics
from causalhd.inference import Estimate
from causalhd.registry import register
from causalhd.scores.propensity import Arms
from causalhd.solvers.engine import minimise
from causalhd.solvers.gauss_newton import GaussNewton
from causalhd.solvers.losses import Balancing
from causalhd.solvers.penalty import Penalty

_BLOCK = 2**21  # cells of the penalty's loadings that are formed at a time


@register(
    "cbps_lasso",
    title="Covariate balancing propensity score with a GMM lasso",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "weights", "keep"),
    selects=True,
    use_when="Many controls, and you want one sparse logit propensity that balances the selected ones exactly.",
    citation="After Fan, Zhan, Cai, Fang and Lin (2021)",
)
def cbps_lasso(
    design: Design,
    *,
    estimand: str,
    seed: int,
    propensity_penalty: float | None = None,
    outcome_penalty: float | None = None,
    folds: int | None = None,
    refit: bool = True,
    augment: bool = True,
    top_up: bool | None = None,
) -> Estimate:
    """Select controls by penalising the balance conditions, then balance them and the outcome's predictors.

    The criterion, penalty and refit are this package's. They do not reproduce the paper.

    Args:
        propensity_penalty: On every coefficient; by default each is set from the noise in its gradient.
        outcome_penalty: Of the outcome lassos; by default it is cross-validated.
        folds: Of that cross-validation; 5 by default.
        refit: Fit exact CBPS on the selected controls together with those of the outcome lassos.
        augment: Correct the weighted means by an outcome regression. With neither this nor `refit`, the
            estimate has the lasso's bias and no interval.
        top_up: With `augment`, refit the outcome on selected controls and rebalance the others (the default).
    """
    arms, penalties = Arms.of(design, estimand), Penalties(seed, folds, propensity_penalty, outcome_penalty)
    top_up, loss = wants_top_up(top_up, augment, "augment=True"), cbps_loss(arms)
    has_lassos = refit or not top_up
    penalties.refuse_idle_folds(propensity=False, outcome=has_lassos)
    if outcome_penalty is not None and not has_lassos:
        raise CausalError(
            "With refit=False and the top-up, no outcome lasso is used. Leave outcome_penalty= out.",
            {"top_up": False},
            {"outcome_penalty": None},
        )
    coef, objective = _penalised(design, loss, propensity_penalty)
    intercept, slopes, notes = coef[0], coef[1:], list[str]()
    selected = slopes.nonzero()[0]
    lassos = {k: outcome_lasso(design, k, penalties) for k in arms.modelled} if has_lassos else {}
    if refit:
        union = np.unique(np.concatenate([selected, *(lasso.selected for lasso in lassos.values())]))
        solution, notes = nearly_exact(design, loss, union, f"the arms of {design.treatment.name!r}", "dual")
        intercept, slopes = solution.intercept, np.bincount(union, solution.coef, design.p)
    weights = logit_weights(arms, intercept + design.x @ slopes)[0]

    if top_up:
        effect = with_top_up(design, arms, weights, union_models(design, arms))
    else:
        effect = with_lassos(design, arms, weights, lassos)
    if not augment:
        plain = as_plain(design, arms, effect)
        effect = beside_augmented(design, plain if refit else without_interval(plain), effect)
    names = design.named(selected)
    effect = replace(effect, details={"selected": names} | effect.details)
    effect = with_propensity(effect, design, arms, intercept, slopes)
    return with_diagnostics(effect.described(notes, selected_propensity=names, objective=objective), design, arms)


class _Imbalance:
    """Half the squared length of the balance conditions. An estimated weighting matrix would be singular."""

    def __init__(self, x: Array, shares: Array, loss: Balancing) -> None:
        self._x, self._shares, self._loss = x, shares, loss

    def at(self, index: Array) -> tuple[float, Array]:
        _, score, curvature = self._loss.at(index)
        moments = (self._shares * score) @ self._x
        return float(moments @ moments / 2), self._shares * curvature * (self._x @ moments)

    def curvature(self, index: Array, columns: Array) -> Array:
        jacobian = self._x.T @ (columns * (self._shares * self._loss.at(index)[2])[:, None])
        return jacobian.T @ jacobian


def _penalised(design: Design, loss: Balancing, level: float | None) -> tuple[Array, float]:
    """The coefficients, the intercept first, and the penalised criterion at them."""
    x, shares = np.ones((design.n, design.p + 1), order="F"), design.weights / design.n
    x[:, 1:] = design.x
    start = np.append(loss.start(shares), np.zeros(design.p))
    levels = _noise_levels(design, x, loss, start[0]) if level is None else level
    penalty = Penalty(levels * np.append(False, ~design.kept))
    fit = GaussNewton(x, _Imbalance(x, shares, loss), start)
    minimise(fit, penalty, 1e-8)
    return fit.coef[:, 0], fit.value + penalty.value(fit.coef)


def _noise_levels(design: Design, x: Array, loss: Balancing, intercept: float) -> Array:
    """A little over half of what the criterion's gradient reaches by chance, at the fit with no controls."""
    shares, sampling = design.weights / design.n, design.sampling
    _, score, curvature = loss.at(np.full(design.n, intercept))
    gram = x @ x.T if design.p > design.n else None  # the cheaper way round on wide data
    step, errors = max(1, _BLOCK // design.n), []
    for start in range(0, x.shape[1], step):
        bent = x[:, start : start + step] * (shares * curvature)[:, None]
        terms = score[:, None] * (x @ (x.T @ bent) if gram is None else gram @ bent)
        errors.append(np.linalg.norm(sampling.totals(shares[:, None] * (terms - shares @ terms)), axis=0))
    return -0.55 * ndtri(0.025 / max(design.p, 1)) * np.concatenate(errors)
