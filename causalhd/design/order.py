"""An order of rows and columns that depends on their values alone.

Folds and subsamples are drawn over it, so shuffling, renaming or rescaling the data changes no answer.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.columns import Moments


def column_order(columns: Array, moments: Moments, names: Sequence[str]) -> Array:
    """By kurtosis, which no change of units, sign or name moves; then by name."""
    shape = np.round(np.log(moments.kurtosis[columns]), 8)
    return columns[np.lexsort((np.array(names, dtype=object)[columns].astype(str), shape))]


def row_order(y: Array, x: Array, columns: Array, others: Sequence[Array], clusters: Array | None) -> Array:
    """By outcome, then controls, then `others`, then the contents of the row's cluster."""
    order = np.argsort(y)
    tied = np.zeros(len(y), dtype=bool)
    tied[1:] = y[order[1:]] == y[order[:-1]]
    if not tied.any():
        return order
    tied[:-1] |= tied[1:].copy()
    # One mixture of the controls stands for them all. Its coefficients ignore each column's sign.
    mixture, standard = np.zeros(len(y)), (y - y.mean()) / y.std()
    for j, coefficient in zip(columns, np.random.default_rng(0).uniform(1, 2, len(columns))):
        column = x[:, j]
        mixture += column * (coefficient if column @ standard > -1e-6 else -coefficient)
    keys = [y, mixture, *others]
    if clusters is not None:
        content = mixture + standard + np.pi
        keys.append(np.round(np.bincount(clusters, content), 6)[clusters])
    rows = order[tied]
    order[tied] = rows[np.lexsort([key[rows] for key in reversed(keys)])]
    return order


def by_first_row(labels: Array) -> Array:
    """Labels numbered 0, 1, ... in order of first appearance."""
    return pd.factorize(labels)[0].astype(np.intp)
