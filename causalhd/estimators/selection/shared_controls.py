"""The lasso nuisances of `dml` for one fold, all refitted on one set of controls."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.learners.crossfit import Nuisance, Split
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.refit import Fit, projection_on, refit
from causalhd.learners.union import capped_union
from causalhd.matrices import passes
from causalhd.scores.cross_fitted import ArmModels
from causalhd.solvers.sample import Sample

_CELLS = 2**22  # that are read at a time
_HANDFUL = 10  # rows, which all fall in one arm once in 500 times if the arms are equal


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
        fits = [
            refit(sample, own.y, _without_rare(sample, own, union, self.kept), own.binary)
            for sample, own in zip(samples, nuisances)
        ]
        return np.column_stack([fit.fitted[split.held] for fit in fits])


def _without_rare(sample: Sample, nuisance: Nuisance, columns: Array, kept: Array) -> Array:
    """A logit gives a chance of 0 or 1 to a level that a handful of rows share, which a held-out row then belies."""
    if not nuisance.binary:
        return columns
    judged = columns[~kept[columns] & (sample.code_rows[columns] == 0)]  # codes have a ridge instead
    blocks = np.array_split(judged, 1 + len(judged) * sample.n // _CELLS)
    return np.setdiff1d(columns, np.concatenate([_rare(sample, block) for block in blocks]))


def _rare(sample: Sample, columns: Array) -> Array:
    values = passes.gather(sample.x, columns, sample.rows)
    commonest = np.maximum(
        (values == values.min(axis=1)[:, None]).sum(1), (values == values.max(axis=1)[:, None]).sum(1)
    )
    return columns[sample.n - commonest < _HANDFUL]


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
