"""Local polynomials on one side of a cutoff."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.design import Design
from causalhd.inference.jackknife import left_out
from causalhd.solvers.projection import Projection

NEIGHBOURS = 3
TIE = 1.5e-8  # distances that agree this closely are equal
Kernel = Literal["triangular", "epanechnikov", "uniform"]
Widths = tuple[float, float]  # a bandwidth for the left side and one for the right


@kernel
def _polynomial_weights(
    x: Array, mass: Array, h: float, order: int, power: int, out: Array, values: Array, coef: Array
) -> None:
    """Sum over the polynomials in x / h that are orthogonal under `mass`, which stays exact on clumped x.

    Rows k % 2 of `values` and `coef` hold the k-th polynomial; `coef` is shifted by one place.
    """
    inverse, previous = 1 / h, 1.0
    coef[0, 1] = 1.0
    for i in range(len(x)):
        values[0, i] = 1.0
    for k in range(order + 1):
        now, other = values[k % 2], values[1 - k % 2]
        norm = moment = 0.0
        for i in range(len(x)):
            square = mass[i] * now[i] * now[i]
            norm += square
            moment += square * x[i] * inverse
        centre, back, share = moment / norm, norm / previous, coef[k % 2, power + 1] / norm
        for _ in range(power):
            share *= inverse
        for i in range(len(x)):
            out[i] += share * mass[i] * now[i]
            other[i] = (x[i] * inverse - centre) * now[i] - back * other[i]
        for j in range(1, power + 2):
            coef[1 - k % 2, j] = coef[k % 2, j - 1] - centre * coef[k % 2, j] - back * coef[1 - k % 2, j]
        previous = norm


@kernel
def _neighbour_residuals(distance: Array, starts: Array, u: Array, out: Array) -> None:
    """Group g, of equal distance, is rows starts[g] to starts[g + 1]."""
    groups = len(starts) - 1
    for g in range(groups):
        low, high, here = g, g + 1, distance[starts[g]]
        while starts[high] - starts[low] <= NEIGHBOURS and high - low < groups:
            below = here - distance[starts[low - 1]] if low > 0 else np.inf
            above = distance[starts[high]] - here if high < groups else np.inf
            if below * (1 - TIE) <= above:
                low -= 1
            if above * (1 - TIE) <= below:
                high += 1
        total, count = 0.0, starts[high] - starts[low]
        for i in range(starts[low], starts[high]):
            total += u[i]
        mean, factor = total / count, np.sqrt(count / (count - 1))
        for i in range(starts[g], starts[g + 1]):
            out[i] = factor * (u[i] - mean)


@dataclass(frozen=True, eq=False)
class Side:
    """The rows of one side by rising distance from the cutoff, so that every window is a leading slice."""

    rows: Array  # of the design
    x: Array  # the running variable less the cutoff
    distance: Array
    responses: Array  # a row for the outcome and, if the design is fuzzy, one for the treatment
    controls: Array  # a row for each
    clusters: Array | None
    origins: Array  # what centring took from each response, and then from each control
    row_weights: Array  # for sampling
    shape: Kernel = "triangular"

    @cached_property
    def starts(self) -> Array:
        """Where each distinct distance begins, and the end."""
        return np.flatnonzero(np.concatenate([[True], self.distance[1:] != self.distance[:-1], [True]]))

    def count(self, h: float) -> int:
        """The rows within a bandwidth. Only the uniform kernel gives weight to those at its edge."""
        return int(self.distance.searchsorted(h * (1 + TIE) if self.shape == "uniform" else h))

    def distinct(self, h: float) -> int:
        return int(self.starts.searchsorted(self.count(h)))

    def nth_distance(self, n: int) -> float:
        return float(self.distance[self.starts[n - 1]])

    def with_controls(self, design: Design, columns: Array) -> "Side":
        centres = (design.controls.centre / design.controls.scale)[columns]
        controls = np.array([design.x[:, j].take(self.rows) for j in columns])
        return replace(self, controls=controls, origins=np.concatenate([self.origins, centres]))

    def kernel(self, h: float, count: int) -> Array:
        """Times the sampling weights."""
        if self.shape == "uniform":
            return self.row_weights[:count] * (np.arange(count) < self.count(h))
        scaled = self.distance[:count] / h
        return self.row_weights[:count] * np.maximum(1 - (scaled if self.shape == "triangular" else scaled**2), 0)

    def powers(self, order: int, h: float, count: int) -> Array:
        """Column-major, from the first power on."""
        powers = np.empty((order, count))
        powers[:1] = self.x[:count] / h
        for k in range(1, order):
            np.multiply(powers[k - 1], powers[0], out=powers[k])
        return powers.T

    def weights(self, order: int, power: int, h: float, count: int | None = None) -> Array:
        """Their product with a response is the coefficient on x**power in its fit. Zeros pad them to `count`."""
        within = self.count(h)
        out = np.zeros(count or within)
        scratch = np.zeros((2, within)), np.zeros((2, power + 2))
        _polynomial_weights(self.x[:within], self.kernel(h, within), h, order, power, out, *scratch)
        return out

    def noise(self, u: Array, order: int, h: float, jackknife: bool = False) -> Array:
        """Residuals of the leading rows `u`: from their nearest neighbours, or with clusters from a local fit."""
        count = len(u)
        if self.clusters is None:
            out = np.empty(count)
            _neighbour_residuals(self.distance, self.starts[: self.starts.searchsorted(count) + 1], u, out)
            return out
        fit = Projection(self.powers(order, h, count), self.kernel(h, count))
        return left_out(fit, fit.residual(u), self.clusters[:count]) if jackknife else fit.residual(u)

    def variance(self, u: Array, weights: Array, order: int, h: float) -> float:
        """Of `weights @ u`."""
        errors = weights * self.noise(u, order, h)
        if self.clusters is not None:
            errors = np.bincount(self.clusters[: len(u)], errors)
        return float(errors @ errors)

    def adjusted(self, slopes: Array, count: int) -> Array:
        """The leading responses less the controls' part."""
        responses = self.responses[:, :count]
        return responses - slopes @ self.controls[:, :count] if len(self.controls) else responses

    def detrended(self, values: Array, order: int, h: float) -> Array:
        """The columns of `values`, which are the rows within h, less their local polynomial."""
        fit = Projection(self.powers(order, h, len(values)), self.kernel(h, len(values)))
        return (values.T - (values.T * fit.shares) @ fit.basis @ fit.basis.T).T  # stays column-major


def without_vanishing(residuals: Array, weights: Array) -> Array:
    """Zero the standardised controls of which only rounding is left, such as the running variable itself."""
    return residuals * (weights @ residuals**2 > 1e-14 * weights.sum())


def control_slopes(sides: list[Side], order: int, widths: Sequence[float]) -> Array:
    """Responses x controls: one regression on the controls and a polynomial for each side."""
    k, p = len(sides[0].responses), len(sides[0].controls)
    if p == 0:
        return np.empty((k, 0))
    parts, kernels = [], []
    for side, h in zip(sides, widths):
        count = side.count(h)
        parts.append(side.detrended(np.vstack([side.responses[:, :count], side.controls[:, :count]]).T, order, h))
        kernels.append(side.kernel(h, count) / h)
    residuals, weights = np.vstack(parts), np.concatenate(kernels)
    fit = Projection(without_vanishing(residuals[:, k:], weights), weights)
    return np.array([fit.coefficients(response)[1] for response in residuals[:, :k].T])
