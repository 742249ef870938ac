"""The term search as a learner."""

import numpy as np

from causalhd.arrays import Array
from causalhd.learners.focus import in_focus
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.search.columns import Columns
from causalhd.learners.search.search import Search, seeds_of
from causalhd.learners.search.terms import raw
from causalhd.matrices import passes
from causalhd.solvers.losses import expit
from causalhd.solvers.sample import Sample


def learn(sample: Sample, y: Array, *, binary: bool, seed: int) -> Array:
    """The plug-in lasso's columns, and the steps, bends and interactions that are worth their price."""
    linear = plug_in_lasso(sample, y, PlugIn(), logistic=binary)
    selected = linear.selected
    if sample.code_rows.any() or passes.is_sparse(sample.x):  # the other codes stay in through the lasso's index
        read = in_focus(sample, [y])
        sample = Sample(sample.x[:, read], sample.shares, sample.clusters)
        selected = np.isin(read, selected).nonzero()[0]
    has_unread = len(selected) < len(linear.selected)
    columns = Columns(sample, [linear.index] if has_unread or len(selected) > 1 else [])
    kept = np.append(selected, sample.p) if has_unread else selected
    search = Search(columns, y, raw(kept), binary, seeds=seeds_of(columns, selected))
    index = search.index(search.run(brief=binary))
    return expit(index) if binary else np.asarray(index)
