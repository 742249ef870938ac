"""Local centering: the outcome, treatment and instrument less their means given the controls."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.design import Treatment
from causalhd.errors import CausalError
from causalhd.forest.grow import Training
from causalhd.forest.settings import Settings
from causalhd.learners.forest import forest_means, stacked_means
from causalhd.learners.samples import whole_sample
from causalhd.reuse import once


@dataclass(frozen=True, eq=False)
class Centred:
    """Residuals. Without an instrument, `z` is `d`."""

    y: Array
    d: Array  # n x k
    z: Array  # n x k

    def residual(self, effects: Array) -> Array:
        return self.y - (self.d * effects).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Centering:
    """Out-of-bag means of anything given the controls."""

    design: Design
    training: Training
    settings: Settings
    lasso: bool
    seed: int

    @classmethod
    def of(cls, design: Design, training: Training, main: Settings, lasso: bool, seed: int) -> "Centering":
        trees = max(50, main.num_trees // 4)
        return cls(design, training, Settings(trees, mtry=main.mtry, group_size=1, screen=main.screen), lasso, seed)

    def centred(self, y_hat: Any, d_hat: Any, z_hat: Any) -> Centred:
        """Each mean is fitted unless the user gives it."""
        design = self.design
        if z_hat is not None and design.instrument is None:
            raise CausalError(
                "z_hat= is the mean of an instrument, and the formula has none. Leave it out.", {"z_hat": None}
            )
        if design.propensity is not None:
            if (z_hat if design.instrument else d_hat) is not None:
                raise CausalError(
                    f"propensity= already gives the mean of {design.assignment.name!r}. Give one only.",
                    {"z_hat" if design.instrument else "d_hat": None},
                )
            d_hat, z_hat = (d_hat, design.propensity) if design.instrument else (design.propensity, None)
        y = design.y - (self.means(design.y[:, None], 1)[:, 0] if y_hat is None else per_row("y_hat", y_hat))
        d = self._part(design.treatment, 2, "d_hat", d_hat)
        return Centred(y, d, d if design.instrument is None else self._part(design.instrument, 3, "z_hat", z_hat))

    def means(self, columns: Array, stream: int, binary: bool = False) -> Array:
        inputs = ("centring", whole_sample(self.design), self.lasso, stream, binary, *columns.T)
        return once(inputs, lambda: self._fitted_means(columns, stream, binary))

    def _fitted_means(self, columns: Array, stream: int, binary: bool) -> Array:
        seed, centre = (self.seed, stream), np.average(columns, axis=0, weights=self.design.weights)
        if not self.lasso:
            return centre + forest_means(self.training, columns - centre, self.settings, seed).predict(None)
        shift = 0 if binary else centre
        sample, kept = whole_sample(self.design), self.design.kept
        return shift + stacked_means(
            sample, self.training, columns - shift, self.settings, seed, binary=binary, kept=kept
        )

    def variance(self, residual: Array) -> Array:
        """Of a centred column given the controls, kept away from zero."""
        squares = residual**2
        variance = replace(self, lasso=False).means(squares[:, None], 4)[:, 0]
        return np.maximum(variance, np.average(squares, weights=self.design.weights) / 50)

    def _part(self, part: Treatment, stream: int, option: str, given: Any) -> Array:
        if part.kind == "categorical":
            if part is self.design.assignment and self.design.propensity is not None:
                return part.columns - self.design.propensity[:, 1:]
            if given is not None:
                raise CausalError(
                    f"{option}= is for one treatment column, and {part.name!r} has several arms.", {option: None}
                )
            chances = self.means(np.eye(len(part.levels))[part.arm], stream, binary=True)
            return part.columns - chances[:, 1:] / chances.sum(axis=1, keepdims=True)
        if given is None:
            return part.columns - self.means(part.columns, stream, binary=part.kind == "binary")
        mean = per_row(option, np.full(self.design.n, given) if isinstance(given, int | float | np.number) else given)
        assigned = part is self.design.assignment
        if part.levels and not ((mean > 0) & (mean < 1) if assigned else (mean >= 0) & (mean <= 1)).all():
            raise CausalError(
                f"{option}= is the probability of {part.name!r}, so it must lie between 0 and 1.", {option: None}
            )
        return part.columns - mean[:, None]


def per_row(option: str, given: Any) -> Array:
    """The numbers of a row-wise option."""
    if not isinstance(given, pd.Series | np.ndarray):
        raise CausalError(f"{option}= must name a column or give a number for each row, not {given!r}.", {option: None})
    values = pd.to_numeric(pd.Series(given), errors="coerce").to_numpy(float)
    if not np.isfinite(values).all():
        raise CausalError(
            f"{option}= must hold finite numbers. Correct the {(~np.isfinite(values)).sum():,} that are not.",
            {option: None},
        )
    return values
