"""What inference needs to know of the regressions behind a score."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design.design import Absorbed
from causalhd.solvers.projection import Projection


@dataclass(frozen=True, eq=False)
class Residuals:
    """An estimate is close to `weights.T @ y`, and its error is judged from the residuals of some `fits`.

    Those are smaller than the true errors, most of all in the rows and clusters that the fits lean on.

    Attributes:
        weights: n x k; or n x 1 if every effect weights the rows alike.
        fits: Each on rows of its own.
        values: The residuals, if every effect has the same outcome.
        terms: n x k, the part of the influence values that comes from fitted residuals; None if they are held out.
        leverage: Of each row, if not that of the fits.
        absorbed: Fixed effects that were fitted too.
        levels: How many of the fits' parameters are fixed effects of their own.
    """

    weights: Array
    fits: Sequence[Projection]
    values: Array | None = None
    terms: Array | None = None
    leverage: Array | None = None
    absorbed: Absorbed = field(default_factory=Absorbed)
    levels: int = 0

    def combined(self, matrix: Array) -> "Residuals":
        """Those of `matrix @ params`."""
        is_shared = self.weights.shape[1] < matrix.shape[1]
        weights = self.weights if is_shared else self.weights @ matrix.T
        return replace(self, weights=weights, terms=None if self.terms is None else self.terms @ matrix.T)


@dataclass(frozen=True, eq=False)
class Explained:
    """The part of some influence values that comes from which rows were drawn: how their effects differ.

    Attributes:
        values: n x k, like the influence values.
        residuals: Those behind the rest of the score, if they are not those behind the whole.
        fits: The regressions that only this part needs. `residuals.leverage` lacks theirs, which is seldom wanted.
    """

    values: Array
    residuals: Residuals | None = None
    fits: Sequence[Projection] = ()

    def combined(self, matrix: Array) -> "Explained":
        """That of `matrix @ params`."""
        return Explained(self.values @ matrix.T, self.residuals and self.residuals.combined(matrix), self.fits)


def mean_fit(weights: Array) -> Projection:
    """The weighted mean of the rows whose weight is not 0, as a fit."""
    return Projection(np.empty((len(weights), 0)), np.abs(weights))
