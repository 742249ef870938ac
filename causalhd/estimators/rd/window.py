"""The rows near a cutoff, and the jump that local polynomials measure on them."""

from dataclasses import dataclass, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.order import by_first_row
from causalhd.design.sampling import Sampling
from causalhd.design.sizes import LEAST_CLUSTERS_IN_ARM
from causalhd.errors import CausalError, counted
from causalhd.estimators.rd.local import Side
from causalhd.inference import Estimate
from causalhd.inference.corrections import covariance_of
from causalhd.inference.variance import FEW_CLUSTERS

ROWS_PER_CONTROL = 20
FEW_ROWS = 50  # on a side, within the bandwidth
AUTOMATIC_BANDWIDTHS = {"h": None, "b": None}


def wider(h: float) -> list[dict[str, object]]:
    """Remedies for a window that holds too little. A wider one has more bias, so the narrowest is first."""
    return [{"h": float(f"{h * factor:.3g}"), "b": None} for factor in (2, 4, 8)]


@dataclass(frozen=True)
class Window:
    """The rows within either bandwidth, left side first, and the weights that measure a jump on them."""

    sides: list[Side]
    h: float
    b: float
    conventional: Array
    corrected: Array
    sampling: Sampling
    jackknife: bool
    inflation: float = 1.0  # of the noise
    df: float | None = None

    @classmethod
    def around(cls, design: Design, sides: list[Side], h: float, b: float, small_sample: bool) -> "Window":
        plain, corrected, rows = [], [], []
        for side, sign in zip(sides, (-1, 1)):
            count = side.count(max(h, b))
            line = sign * side.weights(1, 0, h, count)
            plain.append(line)
            corrected.append(line - (line @ side.x[:count] ** 2) * side.weights(2, 2, b, count))
            rows.append(side.rows[:count])
        clusters = None
        if design.clusters is not None:
            fewest = min(len(np.unique(design.clusters[side.rows[: side.count(min(h, b))]])) for side in sides)
            if fewest < LEAST_CLUSTERS_IN_ARM:
                raise CausalError(
                    f"Near the cutoff one side lies in {counted(fewest, 'cluster')} of {design.sources['cluster']!r}, "
                    f"and a clustered interval needs {LEAST_CLUSTERS_IN_ARM}. Cluster at a finer level, or widen h=.",
                    *wider(h),
                )
            clusters = by_first_row(design.clusters[np.concatenate(rows)])
        jackknife = small_sample and clusters is not None and clusters.max() + 1 < FEW_CLUSTERS
        sampling = Sampling.of(sum(map(len, rows)), clusters, jackknife)
        return cls(sides, h, b, np.concatenate(plain), np.concatenate(corrected), sampling, jackknife)

    def allowing_for(self, controls: int, counts: list[int]) -> "Window":
        """Small windows: controls fit part of the noise, and a few rows near the cutoff carry the whole error."""
        inflation = 1 / (1 - controls / sum(counts)) if ROWS_PER_CONTROL * controls > sum(counts) else 1.0
        if min(counts) >= FEW_ROWS or self.sampling.clusters is not None:
            return replace(self, inflation=inflation)
        return replace(self, inflation=inflation, df=(self.corrected**2).sum() ** 2 / (self.corrected**4).sum())

    def noise(self, series: Array, order: int, width: float) -> Array:
        (left, right), middle = self.sides, self.sides[0].count(max(self.h, self.b))
        noise = np.empty_like(series)
        for out, u in zip(noise, series):
            out[:middle] = left.noise(u[:middle], order, width, self.jackknife)
            out[middle:] = right.noise(u[middle:], order, width, self.jackknife)
        return noise * self.inflation

    def jumps(self, series: Array) -> tuple[Estimate, Estimate]:
        """The conventional and the corrected jumps in the rows of `series`, with their covariances."""
        robust = self.noise(series, 2, self.b)
        plain = robust if self.sampling.clusters is None else self.noise(series, 1, self.h)
        return self._measured(series, self.conventional, plain), self._measured(series, self.corrected, robust)

    def _measured(self, series: Array, weights: Array, noise: Array) -> Estimate:
        jumps = Estimate(series @ weights, (len(weights) * weights * noise).T, jackknifed=self.jackknife)
        df = self.df or self.sampling.df
        return Estimate(jumps.params, covariance=covariance_of(jumps, self.sampling), df=df)
