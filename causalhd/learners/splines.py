"""The term search as a learner."""

import numpy as np

from causalhd.arrays import Array
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.search.columns import Columns
from causalhd.learners.search.search import Search, seeds_of
from causalhd.learners.search.terms import raw
from causalhd.solvers.losses import expit
from causalhd.solvers.sample import Sample


def learn(sample: Sample, y: Array, *, binary: bool, seed: int) -> Array:
    """The plug-in lasso's columns, and the steps, bends and interactions that are worth their price."""
    linear = plug_in_lasso(sample, y, PlugIn(), logistic=binary)
    columns = Columns(sample, [linear.index] if len(linear.selected) > 1 else [])
    search = Search(columns, y, raw(linear.selected), binary, seeds=seeds_of(columns, linear.selected))
    index = search.index(search.run(brief=binary))
    return expit(index) if binary else np.asarray(index)
