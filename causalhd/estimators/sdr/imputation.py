"""The papers' estimator: the mean of each arm's regression, undersmoothed, with a bootstrap error."""

from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, counted
from causalhd.estimators.sdr.fitted import Fitted, Reduction
from causalhd.estimators.sdr.models import Rows
from causalhd.inference import Estimate
from causalhd.parallel import generator, parallel_map
from causalhd.scores.propensity import Arms

DRAWS = 200  # refits, which give the error to about 5%
_MOST_FAILED = 0.01  # of the draws; with more left out, the rest are a selected sample
_CAUTION = (
    "Imputation keeps the smoother's bias, so its bootstrap interval may cover too seldom. "
    "estimator='augmented' removes that bias."
)


def undersmoothed(fitted: Fitted) -> Fitted:
    """Bandwidths of order n^(-1/(r+2)) in place of n^(-1/(r+4)), so that bias falls faster than noise."""
    models = [
        replace(model, bandwidth=model.bandwidth * len(model.smoother.z) ** (1 / (model.dim + 4) - 1 / (model.dim + 2)))
        for model in fitted.models
    ]
    return replace(fitted, models=models)


def imputed_means(
    design: Design, arms: Arms, reduction: Reduction, fitted: Fitted, draws: int, seed: int
) -> tuple[Estimate, Array]:
    """Each arm's mean in the target population, and the conditional effect at each row."""
    rows = Rows.of(design, np.arange(design.n), fitted.columns)
    curves = np.array([model.predict(rows.x, rows.groups) for model in fitted.models[:2]])
    shared = rows, arms.target, reduction, fitted, seed
    replicates = parallel_map(_replicate, range(draws), *shared, seconds=1e-5 * design.n * draws, label="Bootstrap")
    found = fitted.centre + fitted.scale * np.array([means for means in replicates if means is not None])
    failed = draws - len(found)
    note = f"{counted(failed, 'bootstrap sample')} of {draws:,} left an arm with too few clusters to smooth in."
    if failed > _MOST_FAILED * draws:
        raise CausalError(f"{note} The augmented estimator needs no bootstrap.", {"estimator": None, "draws": None})
    means = fitted.centre + fitted.scale * _means(rows, curves, arms.target)
    if design.sampling.small_sample and design.clusters is not None:
        count = design.clusters.max() + 1  # resampling G clusters understates a variance by (G - 1) / G
        found = means + (found - means) * np.sqrt(count / (count - 1))
    notes = [_CAUTION, *([note] if failed else [])]
    estimate = Estimate(means, covariance=np.cov(found.T), draws=found, notes=notes, facts={"Std. errors": "bootstrap"})
    return estimate, fitted.scale * (curves[1] - curves[0])


def _means(rows: Rows, curves: Array, target: int | None) -> Array:
    """The target arm's own mean needs no model."""
    within = np.ones(len(rows.y), bool) if target is None else rows.d == target
    return np.array([(rows.y if k == target else curves[k])[within].mean() for k in (0, 1)])


def _replicate(
    draw: int, rows: Rows, target: int | None, reduction: Reduction, fitted: Fitted, seed: int
) -> Array | None:
    """Refit the directions on resampled clusters. Copies keep their group, so none predicts another."""
    count = rows.groups.max() + 1
    copies = np.bincount(generator(seed, draw).integers(count, size=count), minlength=count)
    sample = rows.take(np.repeat(np.arange(len(rows.y)), copies[rows.groups]))
    if min(len(np.unique(sample.groups[sample.d == k])) for k in (0, 1)) < 2:
        return None
    models = reduction.models(sample, len(fitted.models), fitted.models)
    return _means(sample, np.array([model.predict(sample.x, sample.groups) for model in models[:2]]), target)
