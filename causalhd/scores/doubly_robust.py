"""The doubly robust score for each arm's mean. A method chooses the nuisances, and the score is formed here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.inference.estimate import Estimate, Riesz
from causalhd.inference.residuals import Explained, Residuals, mean_fit
from causalhd.scores.outcomes import OutcomeModels, exact_weights, outcome_models, topped_up_weights
from causalhd.scores.propensity import Arms, bounds
from causalhd.scores.sample_target import given_shares
from causalhd.solvers.projection import Projection

_ROWS_PER_PARAMETER = 5  # of the target arm's own fit; with fewer, HC3 overstates its noise by over a quarter


@dataclass(frozen=True, eq=False)
class Nuisances:
    """mu_k = the target's mean of g_k + the sum over arm k of weights * (y - g_k), for outcome models g."""

    arms: Arms
    outcomes: OutcomeModels
    weights: Array  # the method's own, which sum to about 1 in each arm
    probability: Array | None = None  # of the second of two arms, for a sensitivity analysis
    clip: float | None = None
    exact: Array | None = None  # in the score in place of `weights`; n x arms if one regression serves all arms
    final: Array | None = None  # after a top-up

    def __post_init__(self) -> None:
        if self.probability is not None:
            object.__setattr__(self, "arms", self.arms.given(self.probability))

    def made_exact(self) -> "Nuisances":
        """The same estimate from a linear model, but its error then counts the noise of the regression."""
        return replace(self, exact=exact_weights(self.arms, self.outcomes.projections, self.weights))

    def topped_up(self, design: Design, projections: Mapping[int, Projection] | None = None) -> "Nuisances":
        """With the controls outside the outcome models, or outside other `projections`, rebalanced."""
        fitted = self.outcomes.projections if projections is None else projections
        return replace(self, final=topped_up_weights(design, self.arms, fitted, self._before_top_up))

    @property
    def _before_top_up(self) -> Array:
        return self.weights if self.exact is None else self.exact

    def effects(self) -> Estimate:
        """Each arm against the first, with all that the other verbs need."""
        outcomes, implied = self.outcomes, self.final
        if implied is None and outcomes.projections:
            implied = exact_weights(self.arms, outcomes.projections, self._before_top_up)
        effects = contrasts(self.means())
        return replace(effects, weights=self.weights, final_weights=implied, riesz=self._riesz(), notes=outcomes.notes)

    def means(self) -> Estimate:
        arms, y, target = self.arms, self.outcomes.y, self.arms.target_shares
        n, own_mean = len(y), np.full(len(y), target @ y)
        # The target's own mean needs no model, unless one regression serves all arms.
        modelled = range(arms.count) if self._before_top_up.ndim == 2 else arms.modelled
        fitted = np.array([self.outcomes.fitted[k] if k in modelled else own_mean for k in range(arms.count)])
        residual = y - fitted[arms.arm, np.arange(n)]
        weights = self._by_arm(self._before_top_up if self.final is None else self.final)
        means = fitted @ target + residual @ weights
        terms = n * weights * residual[:, None]
        fits = {k: self.outcomes.tangents[k] for k in modelled if k in self.outcomes.tangents}
        leverage = self.outcomes.leverage(fits)
        if self._before_top_up.ndim == 1:
            fits = {k: fits.get(k) or mean_fit(weights[:, k]) for k in range(arms.count)}
        residuals = Residuals(weights, list(dict.fromkeys(fits.values())), residual, terms, leverage)
        return Estimate(
            means,
            terms + n * target[:, None] * (fitted.T - means),
            slope=n * target,
            shift=None if self.final is None else residual @ (weights - self._by_arm(self._before_top_up)),
            residuals=residuals,
            explained=self._explained(means, residuals, fits, needs_target=len(modelled) < arms.count),
        )

    def _explained(
        self, means: Array, residuals: Residuals, fits: dict[int, Projection], needs_target: bool
    ) -> Explained | None:
        """By every arm's fit, so None if the target arm has no usable one."""
        arms, outcomes, n = self.arms, self.outcomes, len(self.weights)
        if len(outcomes.fitted) < arms.count:
            return None
        fitted = np.array([outcomes.fitted[k] for k in range(arms.count)])
        values = n * given_shares(arms, self.probability)[:, None] * (fitted.T - means)
        if not needs_target:
            return Explained(values)
        own = {k: fit for k, fit in outcomes.tangents.items() if k == arms.target}
        if any(_ROWS_PER_PARAMETER * fit.rank > np.count_nonzero(fit.shares) for fit in own.values()):
            return None
        residual = outcomes.y - fitted[arms.arm, np.arange(n)]
        terms = n * residuals.weights * residual[:, None]
        left = replace(residuals, fits=list((fits | own).values()), values=residual, terms=terms)
        return Explained(values, left, list(own.values()))

    def _by_arm(self, weights: Array) -> Array:
        if weights.ndim == 2:
            return weights
        arms = self.arms
        own = np.where(arms.arm == arms.target, arms.target_shares, weights)
        return np.array([own * (arms.arm == k) for k in range(arms.count)]).T

    def _riesz(self) -> Riesz | None:
        """It needs two arms and both of their fits, whatever the target."""
        arms, fitted, n = self.arms, self.outcomes.fitted, len(self.weights)
        if self.probability is None or arms.count != 2 or len(fitted) != 2:
            return None
        treated, chance = arms.arm == 1, np.column_stack([1 - self.probability, self.probability]).clip(0, 1)
        residual = self.outcomes.y - np.where(treated, fitted[1], fitted[0])
        if arms.overlap:  # the representer is that of a partially linear model
            left = arms.arm - self.probability
            variance = arms.weights @ left**2 / n
            return Riesz(residual, left / variance, np.full(n, 1 / variance))
        divisor = np.maximum(chance, bounds(arms, self.clip))
        if arms.target is None:
            size = 1 / divisor
        else:
            size = np.minimum(chance[:, [arms.target]], 1 - divisor) / divisor
            size[:, arms.target] = 1
            size /= arms.weights @ (arms.arm == arms.target) / n
        evaluated = n * arms.target_shares / arms.weights * size.sum(axis=1)
        return Riesz(residual, np.where(treated, size[:, 1], -size[:, 0]), evaluated)


def contrasts(means: Estimate) -> Estimate:
    """Each arm against the first."""
    others = len(means.params) - 1
    return replace(means.combined(np.column_stack([-np.ones(others), np.eye(others)])), arm_means=means)


def with_means(effects: Estimate, **changes: object) -> Estimate:
    """The effects after some changes to the arms' means."""
    assert effects.arm_means is not None
    changed = contrasts(replace(effects.arm_means, **changes))  # type: ignore[arg-type]
    return replace(effects, arm_means=changed.arm_means, **{name: getattr(changed, name) for name in changes})


def difference_in_means(design: Design, arms: Arms) -> Estimate:
    """What every adjustment comes to when there are no controls."""
    outcomes = outcome_models(design, arms, np.empty(0, np.intp))
    return Nuisances(arms, outcomes, arms.normalised(design.weights)).effects()
