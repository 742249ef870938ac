"""Conditional means from a regression forest, alone or on top of a lasso.

A forest alone leaves linear confounding when the controls are many, and a lasso leaves what is not linear.
"""

import numpy as np
from scipy.special import expit

from causalhd.arrays import Array
from causalhd.forest.forest import Forest
from causalhd.forest.grow import Training
from causalhd.forest.local import LocalFit
from causalhd.forest.relabel import LinearMoment
from causalhd.forest.settings import Settings
from causalhd.learners.crossfit import TUNING_FOLDS
from causalhd.learners.focus import in_focus
from causalhd.learners.folds import draw_folds
from causalhd.learners.lasso import Path, cv_lasso
from causalhd.learners.refit import is_constant_on
from causalhd.parallel import generator
from causalhd.solvers.sample import Sample

# The lasso only has to take out the trends before a forest sees the rest, so it is tuned coarsely.
PATH = Path(size=15, ratio=0.02, patience=3)
_MOST_STRETCH = 2  # of the forest's predictions, which are shrunken where the signal is weak
_LEAST_CHANCE = 0.02  # below it, the forest may at most halve the lasso's probability


def learn(sample: Sample, y: Array, *, binary: bool, seed: int) -> Array:
    """Fit on the sample's rows and predict every row of `sample.x`; the sample's own are held out in turn."""
    if is_constant_on(sample, y):
        return np.full(len(y), y[sample.rows[0]])
    rows = sample.rows
    x = sample.x[:, in_focus(sample, [y])] if sample.code_rows.any() else np.asarray(sample.x)
    training = Training.of(x[rows], sample.shares[rows], None if sample.clusters is None else sample.clusters[rows])
    settings = Settings(num_trees=200, group_size=1)
    return stacked_means(sample, training, y[:, None], settings, (seed,), binary=binary, x=x)[:, 0]


def forest_means(training: Training, y: Array, settings: Settings, seed: tuple[int, ...]) -> LocalFit:
    """One regression forest for all columns of `y`, which should be roughly centred."""
    moment = LinearMoment.mean(y, training.weights)
    return LocalFit(Forest.grow(training, moment, settings, seed, label="Regression trees"), moment)


def stacked_means(
    sample: Sample,
    training: Training,
    y: Array,
    settings: Settings,
    seed: tuple[int, ...],
    *,
    binary: bool,
    kept: Array | None = None,
    x: Array | None = None,
) -> Array:
    """For each column of `y`, a lasso plus as much of a forest on its residuals as helps out of bag.

    `training` holds the sample's rows of `x`, by default all its columns.
    With `binary` the lasso is a logit, and the means are probabilities.
    """
    rows, others = sample.rows, np.flatnonzero(sample.shares == 0)
    linear = _lassos(sample, y, generator(*seed), binary, kept)
    residual = (y - linear)[rows]
    fit, forest = forest_means(training, residual, settings, seed), np.empty_like(linear)
    forest[rows] = fit.predict(None)
    if len(others):
        forest[others] = fit.predict((sample.x if x is None else x)[others])
    agreement, size = (training.weights @ (forest[rows] * values) for values in (residual, forest[rows]))
    means = linear + forest * np.clip(agreement.sum() / (size.sum() or 1), 0, _MOST_STRETCH)
    if not binary:
        return means
    return np.clip(means, np.minimum(linear / 2, _LEAST_CHANCE), 1 - np.minimum((1 - linear) / 2, _LEAST_CHANCE))


def _lassos(sample: Sample, y: Array, rng: np.random.Generator, binary: bool, kept: Array | None) -> Array:
    if sample.p == 0:
        return np.tile(sample.shares @ y, (len(y), 1))
    folds = draw_folds(sample, TUNING_FOLDS, rng, y @ np.arange(1, y.shape[1] + 1) if binary else None)
    training, means = sample.training_samples(folds, covariances=not binary), np.empty(y.shape)
    for column, values in zip(means.T, y.T):
        # A fold with no event has no logit.
        logistic = binary and not any(is_constant_on(part, values) for part in training)
        fit, curve = cv_lasso(sample, values, training, logistic=logistic, kept=kept, path=PATH)
        column[:] = np.where(sample.shares > 0, expit(curve.held_out) if logistic else curve.held_out, fit.fitted)
    return means.clip(0, 1) if binary else means
