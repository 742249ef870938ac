"""Folds, for cross-validation and cross-fitting."""

from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.absorb import is_nested
from causalhd.errors import CausalError, require_count
from causalhd.parallel import generator
from causalhd.solvers.sample import Sample


def draw_folds(sample: Sample, count: int, rng: np.random.Generator, strata: Array | None = None) -> Array:
    """A fold for each row of the sample, -1 elsewhere. Clusters stay whole, and strata are dealt evenly."""
    require_count("folds", count, 2)
    rows = sample.rows
    units = np.arange(sample.n) if sample.clusters is None else np.unique(sample.clusters[rows], return_inverse=True)[1]
    order = rng.permutation(units.max() + 1)
    if len(order) < 2:
        raise CausalError("Folds need at least two rows or clusters. Add data, or cluster at a finer level.")
    if strata is not None:
        # Strata are ranked by size and then by first row, so that their labels do not matter.
        _, first, stratum, sizes = np.unique(strata[rows], return_index=True, return_inverse=True, return_counts=True)
        rarest = np.full(len(order), len(sizes))
        np.minimum.at(rarest, units, np.lexsort((first, sizes)).argsort()[stratum])
        order = order[np.argsort(rarest[order], kind="stable")]
    fold_of = np.empty(len(order), dtype=np.intp)
    fold_of[order] = np.arange(len(order)) % count
    folds = np.full(len(sample.x), -1)
    folds[rows] = fold_of[units]
    return folds


def partitions(sample: Sample, folds: Any, repeats: int, seed: int, strata: Array | None = None) -> list[Array]:
    """Folds 0, 1, ... for each repeat: drawn if `folds` is a count, else the user's label for each row of x."""
    require_count("repeats", repeats)
    if np.ndim(folds) == 0:
        return [draw_folds(sample, folds, generator(seed, repeat), strata) for repeat in range(repeats)]
    if repeats > 1:
        raise CausalError(
            "Your own folds give the same split every time. Leave repeats= out, or give folds= a number.",
            {"repeats": None},
        )
    codes = np.full(len(sample.x), -1)
    codes[sample.rows] = own = pd.factorize(np.asarray(folds)[sample.rows])[0]
    if own.max() == 0:
        raise CausalError(
            "folds= has one label, and cross-fitting needs at least two. Give more, or a number.", {"folds": None}
        )
    if sample.clusters is not None:
        clusters = sample.clusters[sample.rows]
        if not is_nested(clusters, own):
            raise CausalError(
                "folds= splits a cluster between folds. Keep each cluster whole, or give a number.", {"folds": None}
            )
    return [codes]
