"""Doubly robust distribution functions of the two potential outcomes, and their quantiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling
from causalhd.inference import Estimate
from causalhd.inference.corrections import degrees_of_freedom, side_by_side
from causalhd.inference.estimate import stacked
from causalhd.inference.joint import multiplier_draws
from causalhd.inference.residuals import Residuals
from causalhd.scores.doubly_robust import Nuisances, contrasts
from causalhd.scores.outcomes import OutcomeModels
from causalhd.scores.propensity import Arms
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Logistic, expit
from causalhd.solvers.newton import Newton, Unbounded
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample

DRAWS = 4000  # they give the length of a 95% interval to within about 2%
ROWS_PER_PARAMETER = 2  # of the rarer class; with fewer a logit overfits, and least squares stands in
_NORMAL_95 = 3.919928  # the length of the central 95% of a standard normal
_SEPARATED = 30  # an index this large is no start for the next fit


class _Logits:
    """Logits of one event after another on a projection's columns, each started from the last one's slopes."""

    def __init__(self, projection: Projection, *, guarded: bool) -> None:
        self._projection, self._sample = projection, Sample(projection.basis[:, 1:], projection.shares)
        self._least = ROWS_PER_PARAMETER * projection.rank if guarded else 1
        self._start: Array | None = None

    def chance(self, event: Array) -> Array:
        sample, ones = self._sample, event[self._sample.rows].sum()
        if ones in (0, sample.n):
            return np.full(len(event), ones / sample.n)
        if min(ones, sample.n - ones) < self._least:
            return self._projection.fitted(event)
        problem, self._start = Newton(sample, Logistic(event), self._start), None
        try:
            minimise(problem, Penalty(np.zeros(sample.p)), 1e-8)
        except Unbounded:
            return self._projection.fitted(event)
        if np.abs(problem.index[sample.rows]).max() < _SEPARATED:
            self._start = problem.index - Logistic(event).start(sample.shares)
        return expit(problem.index)


@dataclass(frozen=True)
class EventEffects:
    """Doubly robust effects of two `arms` on any 0/1 variable, from a logit in each on its projection's columns.

    `final` holds the topped-up weights, if any.
    """

    arms: Arms
    projections: Mapping[int, Projection]
    weights: Array
    final: Array | None = None

    def __call__(self, events: Sequence[Array]) -> Estimate:
        logits = {k: _Logits(projection, guarded=self.final is not None) for k, projection in self.projections.items()}
        each = []
        for event in np.array(events, dtype=float):
            outcomes = OutcomeModels(
                event, {k: own.chance(event) for k, own in logits.items()}, {}, dict(self.projections)
            )
            each.append(contrasts(Nuisances(self.arms, outcomes, self.weights, final=self.final).means()))
        # Every event weights the rows alike, so they are corrected together.
        parts = [cast(Residuals, effect.residuals) for effect in each]
        return replace(
            stacked(each), residuals=replace(parts[0], values=None, terms=np.hstack([own.terms for own in parts]))
        )


def distributions(effects: EventEffects, y: Array, d: Array, grids: Sequence[Array], sampling: Sampling) -> Estimate:
    """The cdfs of y(0) and y(1) on their grids, end to end: among compliers, or everyone if d is the arm."""
    parts = []
    for k, grid in enumerate(grids):
        joint = effects([(d == k) & (y <= u) for u in (*grid, np.inf)])
        cdf, share = joint.params[:-1] / joint.params[-1], joint.params[-1]
        ratio = joint.combined(np.column_stack([np.eye(len(grid)), -cdf]) / share)
        parts.append(replace(ratio, params=cdf, slope=None))
    return side_by_side(parts, sampling)


def thresholds(y: Array, weights: Array, levels: Array) -> Array:
    """Cuts between values of y near its weighted quantiles, and on both sides of each point mass."""
    values, position, counts = np.unique(y, return_inverse=True, return_counts=True)
    mass = np.bincount(position, weights) / weights.sum()
    below = np.rint(np.interp(levels, mass.cumsum()[:-1], np.arange(len(values) - 1))).astype(np.intp)
    atom = (counts >= 5) & (mass > 0.5 / len(levels))
    below = below[~atom[below] & ~atom[below + 1]]
    cuts = [(values[below] + values[below + 1]) / 2, values[atom], np.nextafter(values[atom], -np.inf)]
    return np.unique(np.concatenate(cuts))


def invert(cdfs: Array, grid: Array, ends: tuple[float, float], levels: Array) -> Array:
    """The quantiles of each row of `cdfs`, sorted and joined by straight lines from 0 to 1 at the `ends`."""
    padded = np.pad(np.sort(cdfs.clip(0, 1)), [(0, 0), (1, 1)], constant_values=(0, 1))
    points, rows = np.concatenate([[min(ends[0], grid[0])], grid, [max(ends[1], grid[-1])]]), np.arange(len(cdfs))
    jump = np.flatnonzero(np.nextafter(points[:-1], np.inf) == points[1:])
    points[jump] = points[jump + 1]  # the cut just below a point mass
    quantiles = np.empty((len(cdfs), len(levels)))
    for j, level in enumerate(levels):
        above = (padded >= level).argmax(axis=1)
        low, high = padded[rows, above - 1], padded[rows, above]
        quantiles[:, j] = points[above - 1] + (points[above] - points[above - 1]) * (level - low) / (high - low)
    return quantiles


@dataclass(frozen=True)
class Quantiles:
    """The map from the estimates of `distributions` to quantiles and their differences."""

    grids: Sequence[Array]
    ends: Sequence[tuple[float, float]]
    levels: Array

    def by_arm(self, cdfs: Array) -> list[Array]:
        halves = np.split(np.atleast_2d(cdfs), [len(self.grids[0])], axis=1)
        return [invert(*parts, self.levels) for parts in zip(halves, self.grids, self.ends)]

    def differences(self, cdfs: Array) -> Array:
        untreated, treated = self.by_arm(cdfs)
        return treated - untreated

    def effects(self, cdfs: Estimate, sampling: Sampling, rng: np.random.Generator) -> Estimate:
        """Errors come from inverting multiplier draws of both cdfs, so no density is estimated."""
        params, df = self.differences(cdfs.params)[0], float(degrees_of_freedom(cdfs, sampling).min())
        errors = self.differences(cdfs.params + multiplier_draws(cdfs.covariance, DRAWS, rng)) - params
        # The scale at which a normal interval has the length of the draws' central 95%.
        scale = np.ptp(np.quantile(errors, [0.025, 0.975], axis=0), axis=0) / _NORMAL_95
        unit = (errors - errors.mean(axis=0)) / np.where(scale > 0, errors.std(axis=0), np.inf)
        covariance = unit.T @ unit / DRAWS * np.outer(scale, scale)
        shift = None if cdfs.shift is None else params - self.differences(cdfs.params - cdfs.shift)[0]
        if shift is not None:
            errors += np.outer(rng.standard_normal(DRAWS), shift / 2)
        if np.isfinite(df):
            errors /= np.sqrt(rng.chisquare(df, (DRAWS, 1)) / df)
        return Estimate(params, covariance=covariance, df=df, shift=shift, draws=params + errors)
