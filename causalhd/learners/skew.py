"""Skewed controls along which the outcome bends.

A line through a long tail follows the few large values, and misses how the outcome moves among the many small ones.
"""

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.samples import whole_sample
from causalhd.learners.wild_values import quantiles_of
from causalhd.solvers.sample import Sample

_EVIDENCE = 2  # the t statistic at which a rank is offered; a weaker bend biases by a fraction of a standard error


def telling_ranks(design: Design, skewed: dict[int, Array]) -> dict[int, Array]:
    """The ranks of those `skewed` controls whose rank says something of the outcome that the lasso's lines do not."""
    if not skewed:
        return {}
    sample = whole_sample(design)
    residual = design.y - plug_in_lasso(sample, design.y, PlugIn(), kept=design.kept).fitted
    ranks = {}
    for j, values in skewed.items():
        rank = design.absorbed.remove(_ranks(values))
        bend = sample.centred(rank) - design.x[:, j] * (sample.shares @ (design.x[:, j] * rank))
        if sample.spread(bend) > 1e-6 * sample.spread(rank):
            score = Sample(bend[:, None], design.weights, design.clusters)
            if np.sqrt(sample.n) * abs(score.cross(residual)[0]) > _EVIDENCE * score.loadings(residual)[0]:
                ranks[j] = rank
    return ranks


def _ranks(values: Array) -> Array:
    """Interpolated between quantiles, with ties at their mean rank."""
    knots, first, count = np.unique(quantiles_of(np.sort(values)), return_index=True, return_counts=True)
    return np.interp(values, knots, first + count / 2)
