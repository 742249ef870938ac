"""The nuisances of a cross-fitted doubly robust score, and the pooling of repeated splits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError
from causalhd.inference import Estimate
from causalhd.inference.corrections import corrected, covariance_of
from causalhd.learners.crossfit import Learner, Nuisance
from causalhd.learners.union import arms_with_a_propensity
from causalhd.scores.propensity import Arms


@dataclass(frozen=True)
class ArmModels:
    """The nuisances of a doubly robust score: some responses within each arm, then the arms' probabilities."""

    arms: Arms
    responses: Sequence[dict[int, Nuisance]]
    assignment: Sequence[Nuisance]  # none if it is known, one for two arms, else one for each arm

    @property
    def nuisances(self) -> list[Nuisance]:
        return [*(nuisance for by_arm in self.responses for nuisance in by_arm.values()), *self.assignment]

    def unpack(self, predictions: Array) -> tuple[list[dict[int, Array]], Array]:
        """Each response's fit by arm, and the probabilities as `inverse_probability` takes them."""
        columns = iter(predictions.T)
        fitted = [{k: next(columns) for k in by_arm} for by_arm in self.responses]
        chance = predictions[:, predictions.shape[1] - len(self.assignment) :].clip(0, 1)
        if chance.size and ((chance == 0) | (chance == 1)).all():
            raise CausalError(
                "The propensity learner gave only zeros and ones, which are classes and not probabilities. "
                "Use a smoother one, such as a forest with larger leaves.",
                {"propensity_learner": "lasso"},
            )
        if len(self.assignment) == 1:
            return fitted, chance[:, 0]
        return fitted, chance / np.maximum(chance.sum(axis=1, keepdims=True), 1e-300)


def by_arm(
    arms: Arms, name: str, y: Array, learner: Learner, binary: bool, among: Sequence[int]
) -> dict[int, Nuisance]:
    return {k: Nuisance(name, y, learner, binary, arms.arm == k) for k in among}


def membership(arms: Arms, name: str, learner: Learner) -> list[Nuisance]:
    among = [] if arms.known else arms_with_a_propensity(arms.count)
    return [Nuisance(name, (arms.arm == k) * 1.0, learner, binary=True) for k in among]


def pooled(estimates: Sequence[Estimate], sampling: Sampling, headline: Array | None = None) -> Estimate:
    """Repeated splits as one estimate, whose variance counts their disagreement.

    It takes the median of the contrast `headline @ params`, and of that contrast's variance. A vector has no
    median that respects its contrasts, so without a `headline` it takes means.
    """
    if len(estimates) == 1:
        return estimates[0]
    each = [corrected(estimate, sampling) for estimate in estimates]
    every = np.arange(len(each))
    central = every if headline is None else _middle(np.array([own.params @ headline for own in each]))
    spreads = _spreads(each, central, sampling)
    typical = every if headline is None else _middle(spreads @ headline @ headline)
    return _merged(each, central, typical, sampling)


def averaged(estimates: Sequence[Estimate]) -> Estimate:
    """The means of the effects and of all that is given row by row."""
    names = ("params", "influence", "between", "slope", "weights", "final_weights")
    given = [name for name in names if getattr(estimates[0], name) is not None]
    return replace(estimates[0], **{name: np.mean([getattr(own, name) for own in estimates], axis=0) for name in given})


def _spreads(each: Sequence[Estimate], central: Array, sampling: Sampling) -> Array:
    params = np.mean([each[k].params for k in central], axis=0)
    return np.array([covariance_of(own, sampling) + np.outer(own.params - params, own.params - params) for own in each])


def _merged(each: Sequence[Estimate], central: Array, typical: Array, sampling: Sampling) -> Estimate:
    """The effects of the `central` splits, and the covariance of the `typical` ones."""
    means = [own.arm_means for own in each if own.arm_means is not None]
    return replace(
        averaged([each[central[0]], *(own for k, own in enumerate(each) if k != central[0])]),
        params=np.mean([each[k].params for k in central], axis=0),
        covariance=_spreads(each, central, sampling)[typical].mean(axis=0),
        shift=None,
        arm_means=_merged(means, central, typical, sampling) if means else None,
    )


def _middle(values: Array) -> Array:
    """The positions of the one or two values whose mean is the median."""
    return np.argsort(values, kind="stable")[(len(values) - 1) // 2 : len(values) // 2 + 1]
