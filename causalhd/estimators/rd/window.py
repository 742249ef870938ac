"""The rows near a cutoff, and the jump that local polynomials measure on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.order import by_first_row
from causalhd.design.sampling import Sampling
from causalhd.design.sizes import LEAST_CLUSTERS_IN_ARM
from causalhd.errors import CausalError, counted, require_between
from causalhd.estimators.rd.local import Side, Widths
from causalhd.inference import Estimate
from causalhd.inference.corrections import covariance_of
from causalhd.inference.variance import FEW_CLUSTERS

ROWS_PER_CONTROL = 20  # with more, allowing for the controls would lengthen an interval by about 5% at most
FEW_ROWS = 50  # on a side, within the bandwidth
AUTOMATIC_BANDWIDTHS = {"h": None, "b": None}


def read_widths(option: str, given: Any) -> Widths:
    pair = list(given) if isinstance(given, list | tuple | np.ndarray) and np.ndim(given) else [given, given]
    if len(pair) != 2:
        raise CausalError(f"{option}= is one number, or two for the left and the right side.", AUTOMATIC_BANDWIDTHS)
    for width in pair:
        require_between(option, width, 0)
    return float(pair[0]), float(pair[1])


def as_given(widths: Widths) -> float | Widths:
    """One number, if both sides have it."""
    return widths[0] if widths[0] == widths[1] else widths


def wider(h: Widths) -> list[dict[str, object]]:
    """Remedies for a window that holds too little. A wider one has more bias, so the narrowest is first."""
    return [{"h": as_given((float(f"{h[0] * k:.3g}"), float(f"{h[1] * k:.3g}"))), "b": None} for k in (2, 4, 8)]


@dataclass(frozen=True)
class Window:
    """The rows within either bandwidth, left side first, and the weights that measure a jump on them."""

    sides: list[Side]
    degree: int
    h: Widths
    b: Widths
    conventional: Array
    corrected: Array
    sampling: Sampling
    jackknife: bool
    inflation: float = 1.0  # of the noise
    df: float | None = None

    @classmethod
    def around(
        cls, design: Design, sides: list[Side], degree: int, h: Widths, b: Widths, small_sample: bool
    ) -> "Window":
        plain, corrected, rows = [], [], []
        for side, sign, own_h, own_b in zip(sides, (-1, 1), h, b):
            count = side.count(max(own_h, own_b))
            level = sign * side.weights(degree, 0, own_h, count)
            curve = side.weights(degree + 1, degree + 1, own_b, count)
            plain.append(level)
            corrected.append(level - (level @ side.x[:count] ** (degree + 1)) * curve)
            rows.append(side.rows[:count])
        clusters = None
        if design.clusters is not None:
            nearest = (side.rows[: side.count(width)] for side, width in zip(sides, np.minimum(h, b)))
            fewest = min(len(np.unique(design.clusters[own])) for own in nearest)
            if fewest < LEAST_CLUSTERS_IN_ARM:
                raise CausalError(
                    f"Near the cutoff one side lies in {counted(fewest, 'cluster')} of {design.sources['cluster']!r}, "
                    f"and a clustered interval needs {LEAST_CLUSTERS_IN_ARM}. Cluster at a finer level, or widen h=.",
                    *wider(h),
                )
            clusters = by_first_row(design.clusters[np.concatenate(rows)])
        jackknife = small_sample and clusters is not None and clusters.max() + 1 < FEW_CLUSTERS
        sampling = Sampling.of(sum(map(len, rows)), clusters, jackknife)
        return cls(sides, degree, h, b, np.concatenate(plain), np.concatenate(corrected), sampling, jackknife)

    @property
    def counts(self) -> list[int]:
        """Of each side's rows."""
        return [side.count(max(h, b)) for side, h, b in zip(self.sides, self.h, self.b)]

    def allowing_for(self, controls: int, counts: list[int]) -> "Window":
        """Small windows: controls fit part of the noise, and a few rows near the cutoff carry the whole error."""
        inflation = 1 / (1 - controls / sum(counts)) if ROWS_PER_CONTROL * controls > sum(counts) else 1.0
        is_weighted = any(np.ptp(side.row_weights) for side in self.sides)  # a few heavy rows then carry it too
        if (min(counts) >= FEW_ROWS and not is_weighted) or self.sampling.clusters is not None:
            return replace(self, inflation=inflation)
        return replace(self, inflation=inflation, df=(self.corrected**2).sum() ** 2 / (self.corrected**4).sum())

    def noise(self, series: Array, order: int, widths: Widths) -> Array:
        (left, right), middle = self.sides, self.counts[0]
        noise = np.empty_like(series)
        for out, u in zip(noise, series):
            out[:middle] = left.noise(u[:middle], order, widths[0], self.jackknife)
            out[middle:] = right.noise(u[middle:], order, widths[1], self.jackknife)
        return noise * self.inflation

    def jumps(self, series: Array) -> tuple[Estimate, Estimate]:
        """The conventional and the corrected jumps in the rows of `series`, with their covariances."""
        robust = self.noise(series, self.degree + 1, self.b)
        plain = robust if self.sampling.clusters is None else self.noise(series, self.degree, self.h)
        return self._measured(series, self.conventional, plain), self._measured(series, self.corrected, robust)

    def _measured(self, series: Array, weights: Array, noise: Array) -> Estimate:
        jumps = Estimate(series @ weights, (len(weights) * weights * noise).T, jackknifed=self.jackknife)
        df = self.df or self.sampling.df
        return Estimate(jumps.params, covariance=covariance_of(jumps, self.sampling), df=df)
