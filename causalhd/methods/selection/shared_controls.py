"""The lasso nuisances of `dml` for one fold, all refitted on one set of controls."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.learners.crossfit import Split
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.refit import Fit, projection_on, refit
from causalhd.learners.union import capped_union
from causalhd.scores.cross_fitted import ArmModels


@dataclass(frozen=True, eq=False)
class OnSharedControls:
    """Refitting each nuisance on its own selection leaves confounders out of both, and undercovers."""

    models: ArmModels
    rule: PlugIn
    kept: Array
    positions: Array  # in the formula; a winsorised control comes with its indicator

    def __call__(self, split: Split) -> Array:
        nuisances, whole = self.models.nuisances, split.training
        samples = [whole if own.rows is None else split.within(own.rows).training for own in nuisances]

        def select(rule: PlugIn) -> Iterator[Fit]:
            fits = zip([whole, *samples], [nuisances[0], *nuisances])  # the outcome over all arms too
            return (plug_in_lasso(sample, own.y, rule, logistic=own.binary, kept=self.kept) for sample, own in fits)

        union = capped_union(select, self.rule, self.kept, np.bincount(self.models.arms.arm[whole.rows]).min())
        union = np.flatnonzero(np.isin(self.positions, self.positions[union]))
        fits = [refit(sample, own.y, union, own.binary) for sample, own in zip(samples, nuisances)]
        return np.column_stack([fit.fitted[split.held] for fit in fits])


@dataclass(frozen=True, eq=False)
class LinearOnSharedControls:
    """The same for the columns of `responses` in a partially linear model."""

    responses: Array
    rule: PlugIn
    kept: Array

    def __call__(self, split: Split) -> Array:
        sample = split.training

        def select(rule: PlugIn) -> list[Fit]:
            return [plug_in_lasso(sample, y, rule, kept=self.kept) for y in self.responses.T]

        union = capped_union(select, self.rule, self.kept, 3 * sample.n)  # up to 30% of the rows
        return projection_on(sample, union).fitted(self.responses)[split.held]
