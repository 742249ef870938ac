"""From probabilities of assignment to weights on each arm."""

from dataclasses import dataclass, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, counted, listing, require_between
from causalhd.learners.group_lasso import multinomial_logit
from causalhd.learners.refit import logit
from causalhd.learners.samples import whole_sample
from causalhd.solvers.newton import Unbounded


@dataclass(frozen=True)
class Arms:
    """Who is in which arm, and whose mean is wanted: everyone's, the arm `target`'s, or the overlap population's."""

    arm: Array  # 0, 1, ...
    weights: Array  # sampling weights with mean 1
    target: int | None = None
    known: bool = False  # the propensity is given, not estimated
    overlap: bool = False
    tilt: Array | float = 1.0  # how much each row counts in the target; see `given`

    @classmethod
    def of(cls, design: Design, estimand: str) -> "Arms":
        targets = {"att": design.assignment.treated or 0, "latt": 1, "atc": 0}
        known = design.propensity is not None
        return cls(design.assignment.arm, design.weights, targets.get(estimand), known, estimand == "overlap")

    def given(self, chance: Array) -> "Arms":
        """With the overlap population, whose rows count e (1 - e), placed by the chance e of the second arm.

        If e is estimated they count (arm - e)^2. That has the same mean, and its derivative in e has mean zero,
        so the score stays orthogonal and its variance allows for the target's being estimated.
        """
        if not self.overlap:
            return self
        return replace(self, tilt=chance * (1 - chance) if self.known else (self.arm - chance) ** 2)

    @property
    def count(self) -> int:
        return int(self.arm.max()) + 1

    @property
    def modelled(self) -> list[int]:
        """The arms that stand in for other rows. The target's own mean needs no model."""
        return [k for k in range(self.count) if k != self.target]

    @property
    def target_shares(self) -> Array:
        """Sums to 1 over the target rows."""
        weights = self.weights * (self.tilt if self.target is None else self.arm == self.target)
        return weights / weights.sum()

    def normalised(self, weights: Array) -> Array:
        """Scaled to sum to 1 in each arm."""
        return weights / np.bincount(self.arm, weights)[self.arm]


@dataclass(frozen=True)
class Weighting:
    """Row weights under which each arm resembles the target. They sum to about 1 in each arm."""

    weights: Array  # sampling weights included
    bounded: Array  # the rows whose probability was raised to the bound
    notes: list[str]


def bounds(arms: Arms, clip: float | None) -> Array:
    """The least probability of each arm that a weight may divide by.

    The default follows a rare arm down and vanishes as n grows. A known propensity is left alone.
    """
    if clip is not None:
        require_between("clip", clip, 0, 0.5, or_low=True)
    if clip is not None or arms.known:
        return np.full(arms.count, max(clip or 0, 1e-12))
    return default_bounds(np.bincount(arms.arm, arms.weights) / len(arms.arm), len(arms.arm))


def default_bounds(shares: Array, rows: int) -> Array:
    return np.minimum(shares / 10, 5 / (np.sqrt(rows) * np.log(rows)))


def inverse_probability(arms: Arms, probability: Array, clip: float | None = None) -> Weighting:
    """`probability` is n x arms, or for two arms the chance of the second."""
    n = len(arms.arm)
    probability = np.clip(probability, 0, 1)
    if probability.ndim == 1:
        probability = np.column_stack([1 - probability, probability])
    if arms.overlap:
        return _overlap_weighting(arms.given(probability[:, 1]), probability[:, 1], clip)
    own, bound = probability[np.arange(n), arms.arm], bounds(arms, clip)[arms.arm]
    bounded, own = (own < bound) & (arms.arm != arms.target), np.maximum(own, bound)
    if arms.target is None:
        odds = 1 / own
    else:
        member = arms.arm == arms.target
        odds = np.where(member, 1, np.minimum(probability[:, arms.target], 1 - own) / own) * n / (arms.weights @ member)
    return Weighting(arms.weights * odds / n, bounded, bounded_notes(bounded))


def _overlap_weighting(arms: Arms, chance: Array, clip: float | None) -> Weighting:
    """Each row counts as its chance of the other arm (Li, Morgan and Zaslavsky 2018)."""
    if clip:
        raise CausalError("Overlap weights divide by no propensity. Leave clip= out.", {"clip": None})
    weights = arms.weights * np.abs(arms.arm - chance) / np.sum(arms.weights * arms.tilt)
    return Weighting(weights, np.zeros(len(chance), dtype=bool), [])


def bounded_notes(bounded: Array) -> list[str]:
    note = f"The propensity was bounded in {counted(int(bounded.sum()), 'row')}; clip= sets the bound."
    return [note] if bounded.any() else []


def logit_propensity(design: Design, columns: Array) -> Array:
    """The known propensity if there is one, else a logit of the assignment on some controls.

    It is the chance of the second of two arms, or a column for each of more.
    """
    if design.propensity is not None:
        return design.propensity
    try:
        if design.assignment.kind == "categorical":
            return multinomial_logit(whole_sample(design), design.assignment.arm, columns)
        return logit(whole_sample(design), design.assignment.columns[:, 0], columns).fitted
    except Unbounded as error:
        is_known = error.coef is not None and len(error.coef) == design.p  # a multinomial's are in another basis
        ranked = np.argsort(-np.abs(error.coef)) if is_known else columns
        worst = [design.names[j] for j in ranked[: min(5, len(columns))]]
        raise CausalError(
            f"The controls separate the arms of {design.assignment.name!r} perfectly, above all {listing(worst)}, "
            "so no row has a counterpart in the other arm. Remove controls that the treatment determines, "
            "or use fewer."
        ) from None
