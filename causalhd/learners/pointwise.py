"""A forest's estimates with their smoothing bias, which its own variance knows nothing of."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.forest.local import LocalFit
from causalhd.forest.relabel import LinearMoment
from causalhd.learners.folds import draw_folds
from causalhd.learners.forest import FOLDS, PATH
from causalhd.learners.lasso import cv_lasso
from causalhd.parallel import generator
from causalhd.solvers.sample import Sample


@dataclass(frozen=True)
class Pointwise:
    """Each is points x targets."""

    estimate: Array
    bias: Array
    variance: Array  # of the estimate about its own expectation

    @property
    def error(self) -> Array:
        """Of `estimate - bias`.

        Twicing a normal kernel in one to three dimensions multiplies its variance by 1.4 to 2.2. Only
        part of the bias is ever found, so as much again is allowed for.
        """
        return np.sqrt(2 * self.variance + self.bias**2)


def pointwise(fit: LocalFit, moment: LinearMoment, sample: Sample, x: Array | None) -> Pointwise:
    """At new rows `x`, or out of bag. The bias is what is left to find in the out-of-bag residuals of `moment`.

    A lasso finds the trends, which a forest flattens when many columns have one. The forest's own weights
    then smooth the rest (Tukey's twicing), which finds the steps and peaks that it rounded off.
    """
    fitted, solution = fit.predict(None), fit.at(x)
    trend, trend_at_x = _trends(sample, moment.less(fitted).labels() / fit.forest.training.weights[:, None], x)
    rest = LocalFit(fit.forest, moment.less(fitted + trend)).predict(x)
    return Pointwise(solution.theta[:, fit.moment.targets], -trend_at_x - rest, fit.variance(x, solution))


def _trends(sample: Sample, labels: Array, x: Array | None) -> tuple[Array, Array]:
    """A lasso for each column of `labels`: held out on the sample's rows, and at `x`."""
    training = sample.training_samples(draw_folds(sample, FOLDS, generator(0)), covariances=True)
    fits = [cv_lasso(sample, column, training, path=PATH) for column in labels.T]
    own = np.column_stack([curve.held_out for _, curve in fits])
    if x is None:
        return own, own
    return own, np.column_stack([fit.intercept + np.nan_to_num(x[:, fit.selected]) @ fit.coef for fit, _ in fits])
