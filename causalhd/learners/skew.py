"""Skewed controls, which enter by their ranks too.

A line through a long tail follows the few large values, and misses how the outcome moves among the many small ones.
A logit through it gives the large ones extreme propensities.
"""

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.learners.completion import is_plentiful
from causalhd.learners.samples import whole_sample
from causalhd.learners.union import outcome_lasso
from causalhd.learners.wild_values import quantiles_of
from causalhd.solvers.sample import Sample

_EVIDENCE = 2  # the t statistic at which a rank is offered; a weaker bend biases by a fraction of a standard error


def useful_ranks(design: Design, skewed: dict[int, Array]) -> dict[int, Array]:
    """The ranks of the `skewed` controls: all if rows are plentiful, else those along which the outcome bends."""
    sample, ranks, bends = whole_sample(design), {}, []
    for j, values in skewed.items():
        rank = design.absorbed.remove(_ranks(values))
        bend = sample.centred(rank) - design.x[:, j] * (sample.shares @ (design.x[:, j] * rank))
        if sample.spread(bend) > 1e-6 * sample.spread(rank):
            ranks[j] = rank
            bends.append(bend)
    if not ranks or is_plentiful(design, design.p + len(ranks), by_arm=bool(design.assignment.levels)):
        return ranks
    residual = design.y - outcome_lasso(design).fitted
    evident = Sample(np.array(bends).T, design.weights, design.clusters).score_test(residual, _EVIDENCE)
    return {j: rank for (j, rank), shown in zip(ranks.items(), evident) if shown}


def _ranks(values: Array) -> Array:
    """In percent. Interpolated between quantiles, with ties at their mean rank."""
    knots, first, count = np.unique(quantiles_of(np.sort(values)), return_index=True, return_counts=True)
    return np.interp(values, knots, 100 * (first + count / 2) / count.sum())
