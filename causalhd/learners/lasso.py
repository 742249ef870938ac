"""The lasso at a given, scaled or cross-validated penalty, on glmnet's scale: level times each column's sd."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import ConvergenceError
from causalhd.learners.refit import Fit, constant_fit, is_constant_on
from causalhd.solvers.cross_validation import Curve, cross_validate
from causalhd.solvers.engine import TOLERANCE, minimise
from causalhd.solvers.losses import Logistic, Loss, Squared
from causalhd.solvers.newton import Newton, problem_for
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.quadratic import LeastSquares
from causalhd.solvers.sample import Sample


def loss_for(y: Array, logistic: bool) -> Loss:
    return Logistic(y) if logistic else Squared(y)


def lasso_penalty(sample: Sample, levels: Array, kept: Array | None = None) -> Penalty:
    """Kept columns go free, and columns that are constant on the sample stay at zero."""
    return Penalty(np.where(sample.sd > 0, levels if kept is None else levels * ~kept, np.inf))


def current_fit(problem: LeastSquares | Newton, logistic: bool) -> Fit:
    selected = problem.coef[:, 0].nonzero()[0]
    return Fit(selected, problem.intercept, problem.coef[selected, 0], problem.index, logistic)


def lasso(sample: Sample, y: Array, level: float, *, logistic: bool = False, kept: Array | None = None) -> Fit:
    if is_constant_on(sample, y):
        return constant_fit(sample, y)
    problem = problem_for(sample, loss_for(y, logistic))
    minimise(problem, lasso_penalty(sample, level * sample.sd, kept))
    return current_fit(problem, logistic)


def scaled_lasso(
    sample: Sample, y: Array, level: float | None = None, *, kept: Array | None = None
) -> tuple[Fit, float]:
    """Sun and Zhang (2012): the lasso at `level` times the noise sd, and that sd, found together."""
    level = np.sqrt(2 * np.log(max(sample.p, 2)) / sample.n) if level is None else level
    problem = LeastSquares(sample, y)
    sigma, linear = problem.scale, -problem.gradient[:, 0]
    for _ in range(10_000):
        minimise(problem, lasso_penalty(sample, level * sigma * sample.sd, kept), TOLERANCE / 10)
        variance = problem.scale**2 + problem.coef[:, 0] @ (problem.gradient[:, 0] - linear)
        previous, sigma = sigma, float(np.sqrt(max(variance, 0)))
        if abs(sigma - previous) <= 1e-8 * previous or sigma <= 1e-6 * problem.scale:
            return current_fit(problem, logistic=False), sigma
    raise ConvergenceError("The scaled lasso's noise level did not settle. Use a larger penalty.")


@dataclass(frozen=True)
class Path:
    """A cross-validation grid: `size` levels from the largest useful one down to `ratio` times it."""

    size: int = 50
    ratio: float = 0.01
    patience: int = 10
    tolerance: float = 1e-4

    def grid(self, largest: float) -> Array:
        return largest * self.ratio ** np.linspace(0, 1, self.size)


def cv_lasso(
    sample: Sample,
    y: Array,
    folds: Array | Sequence[Sample],
    *,
    logistic: bool = False,
    kept: Array | None = None,
    path: Path = Path(),
) -> tuple[Fit, Curve]:
    """The lasso at the level of least held-out loss. Responses can share folds as `training_samples`."""
    training = sample.training_samples(folds, covariances=not logistic) if isinstance(folds, np.ndarray) else folds
    varying = sample.sd > 0
    largest = (np.abs(sample.cross(y))[varying] / sample.sd[varying]).max(initial=1e-300)
    curve = cross_validate(
        sample,
        training,
        loss_for(y, logistic),
        lambda part, level: lasso_penalty(part, level * part.sd, kept),
        path.grid(largest),
        patience=path.patience,
        tolerance=path.tolerance,
    )
    return lasso(sample, y, curve.best, logistic=logistic, kept=kept), curve
