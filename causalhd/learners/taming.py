"""Predictions from a model of winsorised controls, at rows that have not been winsorised."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design


@dataclass(frozen=True, eq=False)
class OnTamedControls:
    """Each column that `predict` takes is a line in a column of the design between two fences, and flat beyond."""

    predict: Callable[[Array | None], Array]
    sources: Array
    slopes: Array
    intercepts: Array
    fences: Array  # the lower ones, and the upper ones
    beyond: Array  # the values past each

    @classmethod
    def of(cls, predict: Callable[[Array | None], Array], design: Design, tamed: Design) -> "OnTamedControls":
        old, new = design.controls, tamed.controls
        column_at = {position: j for j, position in enumerate(old.positions)}
        sources = np.array([column_at[position] for position in new.positions])
        # An indicator of far rows is 0 between its fences.
        slopes = np.where(new.derived, 0, old.scale[sources]) / new.scale
        intercepts = (np.where(new.derived, 0, old.centre[sources]) - new.centre) / new.scale
        fences, beyond = np.tile([[-np.inf], [np.inf]], tamed.p), np.zeros((2, tamed.p))
        for k, j in enumerate(sources):
            given, fitted = design.x[:, j], tamed.x[:, k]
            near = given[np.isclose(fitted, intercepts[k] + slopes[k] * given, atol=1e-6)]
            for side, (edge, far) in enumerate([(near.min(), given < near.min()), (near.max(), given > near.max())]):
                if far.any():
                    # Halfway, so that a new row just past the last ordinary value is not taken for a code.
                    first = given[far][np.abs(given[far] - edge).argmin()]
                    fences[side, k], beyond[side, k] = (edge + first) / 2, fitted[far].mean()
        return cls(predict, sources, slopes, intercepts, fences, beyond)

    def tame(self, x: Array) -> Array:
        given = x[:, self.sources]
        sides = [given < self.fences[0], given > self.fences[1]]
        return np.asfortranarray(np.select(sides, list(self.beyond), self.intercepts + self.slopes * given))

    def __call__(self, x: Array | None) -> Array:
        return self.predict(None if x is None else self.tame(x))
