"""What the models of an outcome, and of its being seen, are fitted on. Both get the same columns."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.learners.samples import whole_sample
from causalhd.solvers.sample import Sample

_LEVEL = 0.05  # the chance that a residual admits any term by mistake
_MOST_CROSSED = 10  # selected controls whose products are tried
_MOST_SQUARED = 500  # controls; of more, only the selected ones are squared, since each costs a dense pass
_FARTHEST = 3.0  # standard deviations, beyond which a square or product levels off and so cannot extrapolate
_CELLS = 2**22  # of candidates formed at a time


def arms_of(design: Design) -> Array:
    """A treatment without arms has all its rows in one."""
    return design.treatment.arm if design.treatment.levels else np.zeros(design.n, dtype=np.intp)


def least_share(rows: int) -> float:
    """The bound on a row's chance of being seen, as a share of its arm's. It vanishes as the rows grow."""
    return min(0.1, 20 / (np.sqrt(rows) * np.log(rows)))


@dataclass(frozen=True)
class Predictors:
    """Some controls, and squares and products of controls. Doses and instruments always enter."""

    design: Design
    linear: tuple[int, ...] = ()
    products: tuple[tuple[int, int], ...] = ()

    def adding(self, columns: Array) -> "Predictors":
        return replace(self, linear=tuple(sorted({*self.linear, *columns.tolist()})))

    def names(self) -> list[str]:
        products = (" x ".join(self.design.named(pair)) for pair in self.products)
        return [*self.design.named(self.linear), *products]

    def matrix(self) -> Array:
        """A row for each predictor, with mean 0 and a variance near 1."""
        design = self.design
        parts = [part for part in (design.treatment, design.instrument) if part is not None]
        assigned = [part.columns for part in parts if part is design.instrument or not part.levels]
        columns = [(own - own.mean(axis=0)) / own.std(axis=0) for own in assigned]
        columns += [design.x[:, np.array(self.linear, dtype=np.intp)], self._products(list(self.products))]
        return np.vstack([own.T for own in columns])

    def _products(self, pairs: list[tuple[int, int]]) -> Array:
        sides = np.array(pairs, np.intp).reshape(-1, 2).T
        left, right = (self.design.x[:, side].clip(-_FARTHEST, _FARTHEST) for side in sides)
        left *= right
        return left - left.mean(axis=0)

    def widened(self, residuals: Array) -> "Predictors":
        """With the terms that some residuals still follow: a slope in one arm, a square or a product."""
        design, arm = self.design, arms_of(self.design)
        sample = whole_sample(design)
        numbers = np.flatnonzero(~design.controls.two_valued & ~design.controls.derived).tolist()
        pairs = [(j, j) for j in numbers if len(numbers) <= _MOST_SQUARED or j in self.linear]
        groups = design.controls.groups
        if len(self.linear) <= _MOST_CROSSED:
            pairs += [(j, k) for j, k in itertools.combinations(self.linear, 2) if groups[j] != groups[k]]
        pairs = [pair for pair in pairs if pair not in self.products]
        parts = [np.ones(design.n), *((arm == k) - np.mean(arm == k) for k in range(1, arm.max() + 1))]
        critical = -ndtri(_LEVEL / (2 * max(len(pairs) + len(parts) * design.p, 1)))
        slopes = [_evident(sample, residuals * part, critical) for part in parts]
        found, step = list[tuple[int, int]](), max(1, _CELLS // design.n)
        for some in (pairs[start : start + step] for start in range(0, len(pairs), step)):
            candidates = Sample(self._products(some), design.weights, design.clusters)
            found += itertools.compress(some, _evident(candidates, residuals, critical))
        wider = replace(self, products=(*self.products, *found))
        return wider.adding(np.append(np.flatnonzero(np.any(slopes, axis=0)), np.array(found, np.intp)))


def _evident(sample: Sample, residuals: Array, critical: float) -> Array:
    return sample.score_test(residuals, critical) & (sample.sd > 0)
