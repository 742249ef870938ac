"""A forest's estimates with their smoothing bias, which its own variance knows nothing of."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.forest.local import LocalFit
from causalhd.forest.relabel import LinearMoment
from causalhd.learners.crossfit import TUNING_FOLDS
from causalhd.learners.folds import draw_folds
from causalhd.learners.forest import PATH
from causalhd.learners.lasso import cv_lasso
from causalhd.parallel import generator
from causalhd.solvers.sample import Sample


@dataclass(frozen=True)
class Pointwise:
    """Each is points x targets, but `trend_variance` has one value for each target."""

    estimate: Array
    bias: Array
    variance: Array  # of the estimate about its own expectation
    trend_variance: Array  # what the lasso of the trends adds to that
    refined: Array | None = None  # a better prediction, to report in place of `estimate`

    @property
    def prediction(self) -> Array:
        return self.estimate if self.refined is None else self.refined

    @property
    def centre(self) -> Array:
        """Of the intervals. Twicing is the better at peaks and refining at trends, and their mean errs less."""
        corrected = self.estimate - self.bias
        return corrected if self.refined is None else (corrected + self.refined) / 2

    @property
    def error(self) -> Array:
        """Of `centre`.

        Twicing a normal kernel in one to three dimensions multiplies its variance by 1.4 to 2.2. Only
        part of the bias is ever found, so half its square is allowed for.
        """
        return np.sqrt(2 * self.variance + self.trend_variance + self.bias**2 / 2)


def pointwise(fit: LocalFit, moment: LinearMoment, sample: Sample, x: Array | None) -> Pointwise:
    """At new rows `x`, or out of bag. The bias is what is left to find in the out-of-bag residuals of `moment`.

    A lasso finds the trends, which a forest flattens when many columns have one. The forest's own weights
    then smooth the rest (Tukey's twicing), which finds the steps and peaks that it rounded off.
    """
    fitted, solution = fit.predict(None), fit.at(x)
    trend, trend_at_x, noise = _trends(sample, moment.less(fitted).labels() / fit.forest.training.weights[:, None], x)
    rest = LocalFit(fit.forest, moment.less(fitted + trend)).predict(x)
    return Pointwise(solution.theta[:, fit.moment.targets], -trend_at_x - rest, fit.variance(x, solution), noise)


def _trends(sample: Sample, labels: Array, x: Array | None) -> tuple[Array, Array, Array]:
    """A lasso for each column of `labels`: held out on the sample's rows, at `x`, and its mean variance."""
    training = sample.training_samples(draw_folds(sample, TUNING_FOLDS, generator(0)), covariances=True)
    fits = [cv_lasso(sample, column, training, path=PATH) for column in labels.T]
    own = np.column_stack([curve.held_out for _, curve in fits])
    noise = np.array([len(fit.selected) * 2 * curve.loss.min() / sample.n for fit, curve in fits])  # df sigma^2 / n
    if x is None:
        return own, own, noise
    at_x = [fit.intercept + np.nan_to_num(x[:, fit.selected]) @ fit.coef for fit, _ in fits]
    return own, np.column_stack(at_x), noise
