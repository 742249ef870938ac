"""The term search as a learner."""

import numpy as np

from causalhd.arrays import Array
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.search.search import Search
from causalhd.learners.search.terms import Columns
from causalhd.solvers.losses import expit
from causalhd.solvers.sample import Sample


def learn(sample: Sample, y: Array, *, binary: bool, seed: int) -> Array:
    """The plug-in lasso's columns, and the steps, bends and interactions that are worth their price."""
    linear = plug_in_lasso(sample, y, PlugIn(), logistic=binary)
    columns = Columns(sample, [linear.index] if len(linear.selected) > 1 else [])
    seeds = [(columns.plain(j),) for j in linear.selected[:30].tolist()]
    search = Search(columns, y, sample.x[:, linear.selected], binary, seeds=seeds)
    index = search.index(search.run(4, 60) if binary else search.run(12, 100))
    return expit(index) if binary else np.asarray(index)
