"""An order of rows and columns that depends on their values, and on names only to break ties between columns.

Folds and subsamples are drawn over it, so shuffling or rescaling the data changes no answer. Renaming tied columns
can move a random method as another seed would.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.columns import Moments
from causalhd.matrices import Matrix, passes


def column_order(columns: Array, moments: Moments, names: Sequence[str]) -> Array:
    """By kurtosis, which no change of units, sign or name moves; then by name."""
    shape = np.round(np.log(moments.kurtosis[columns]), 8)
    return columns[np.lexsort((np.array(names, dtype=object)[columns].astype(str), shape))]


def mixture_of(x: Matrix, columns: Array, moments: Moments) -> Array:
    """One mixture of the controls, which stands for them all. Its coefficients ignore each column's sign."""
    signs = np.where(moments.skewness[columns] > -1e-6, 1, -1)
    return passes.combine(x, columns, signs * np.random.default_rng(0).uniform(1, 2, len(columns)))


def row_order(mixture: Array, others: Sequence[Array], y: Array, clusters: Array | None) -> Array:
    """Sorted by the controls and then shuffled, always in the same way, so that a learner sees no order at all.

    Rows with the same controls are sorted by `others`, then by the outcome, then by their cluster's contents.
    """
    order, tied = np.argsort(mixture), np.zeros(len(y), dtype=bool)
    tied[1:] = mixture[order[1:]] == mixture[order[:-1]]
    if tied.any():
        tied[:-1] |= tied[1:].copy()
        keys = [mixture, *others, y]
        if clusters is not None:
            content = mixture + (y - y.mean()) / y.std() + np.pi
            keys.append(np.round(np.bincount(clusters, content), 6)[clusters])
        rows = order[tied]
        order[tied] = _sorted_by(keys, rows)
    return order[np.random.default_rng(1).permutation(len(order))]


def _sorted_by(keys: Sequence[Array], rows: Array) -> Array:
    """As `np.lexsort` does, but quicker: the last key needs no stable sort, and most others are constant or 0/1."""
    rows = rows[np.argsort(keys[-1][rows])]
    for key in reversed(keys[:-1]):
        low, high = key.min(), key.max()
        if low < high:
            is_two_valued = ((key == low) | (key == high)).all()
            rows = rows[np.argsort((key == high if is_two_valued else key)[rows], kind="stable")]
    return rows


def by_first_row(labels: Array) -> Array:
    """Labels numbered 0, 1, ... in order of first appearance."""
    return pd.factorize(labels)[0].astype(np.intp)
