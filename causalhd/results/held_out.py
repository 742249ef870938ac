"""Rankings by predicted effect that have not seen the outcomes which judge them."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError, listing, require_count
from causalhd.learners import forest
from causalhd.learners.folds import draw_folds
from causalhd.learners.samples import whole_sample
from causalhd.parallel import generator, workers
from causalhd.results.fitted import Fitted
from causalhd.results.groups import GroupEffects, effects_in
from causalhd.results.variables import MOST_VALUES
from causalhd.solvers.sample import Sample

_FOLDS = 5  # so that most rows are both learnt from and judged, at five times the cost of one model
_WILD = 0.01  # of the scores at each end are pulled in for learning, since a few would drown the rest
_TIE_BREAK = 1e-6  # too little to reorder predictions that differ


def held_out_folds(result: Fitted) -> Array:
    """A fold for each row, with clusters whole."""
    if result.design.sampling.crossed is not None:
        raise CausalError(
            "With two-way clusters no rows can be held out that are independent of the rest. "
            "Cluster one way, or use group_effects() on groups that were fixed beforehand."
        )
    return draw_folds(whole_sample(result.design), _FOLDS, generator(result.seed, 9))


def predicted_effects(result: Fitted, scores: Array, training: Array) -> Array:
    """For every row, from a lasso and a forest that learn the scores of the `training` rows."""
    design = result.design
    if design.p == 0:
        raise CausalError("Without controls every row has the same predicted effect. Add controls.")
    with workers(None, None):
        sample = Sample(design.x, result._weights * training, design.clusters, code_rows=design.controls.code_rows)
        tamed = scores.clip(*np.quantile(scores[training], [_WILD, 1 - _WILD]))
        predicted = forest.learn(sample, tamed, binary=False, seed=result.seed)
        # Where neither model finds anything, the controls' covariances with the scores still give an order.
        return predicted + _TIE_BREAK * sample.combine(sample.cross(tamed))


def ranked_groups(
    result: Fitted, scores: dict[str, Array], groups: int, learnt_from: Callable[[Array], Array] | None = None
) -> GroupEffects:
    """Each fold is ranked from the earlier ones alone, since folds that ranked each other would share their noise.

    `learnt_from(training)` is a method's own prediction for every row; by default the scores are learnt.
    """
    require_count("groups", groups, 2)
    if groups > MOST_VALUES:
        raise CausalError(f"groups= may be {MOST_VALUES} at most. Try: result.ranked_groups({MOST_VALUES})")
    name, *others = scores
    if others:
        raise CausalError(
            f"Say which effect ranks the rows: {listing(scores)}. Try: result.ranked_groups({groups}, effect={name!r})"
        )
    folds, rng = held_out_folds(result), generator(result.seed, 10)
    codes, model = np.full(result.nobs, -1), "a lasso and a forest" if learnt_from is None else "the model of predict()"
    learnt_from = learnt_from or partial(predicted_effects, result, scores[name])
    for fold in range(1, folds.max() + 1):
        rows = rng.permutation(np.flatnonzero(folds == fold))  # which breaks ties
        rows = rows[np.argsort(learnt_from(folds < fold)[rows], kind="stable")]
        weights = result._weights[rows]
        codes[rows] = groups * (weights.cumsum() - weights / 2) // weights.sum()
    labels = ["1 (lowest)", *map(str, range(2, groups)), f"{groups} (highest)"]
    table = effects_in(result, pd.Categorical.from_codes(codes, labels), labels)
    table.title = f"Effect of {result.design.treatment.name} in groups by the predicted effect of {name}"
    table.notes.append(
        f"Each fold of the rows was ranked by {model}, learnt from the earlier folds, so the "
        f"{(codes < 0).sum():,} rows of the first are in no group."
    )
    return table
