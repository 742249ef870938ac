"""Which units carry an average of cells, in the terms that the small-sample corrections take.

An average is a weighted mean over treated units less one over comparison units. A unit that is treated late is in
both, so it has a row in each, and its rows form a cluster.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling
from causalhd.inference import Estimate
from causalhd.inference.corrections import NoInterval, corrected
from causalhd.inference.residuals import Residuals, mean_fit
from causalhd.solvers.projection import Projection

_MANY = 40  # effective units, from which the corrections would lengthen an interval by under 5%
_ENOUGH_DF = 20  # from which CR2 moves an error by unit by under 3%, so that it can stay as other software has it


@dataclass(frozen=True, eq=False)
class Carriers:
    weights: Array  # cells x units: each cell is about `weights @ changes`
    members: Array  # cells x units: those of the cell's cohort
    wave: Array  # units that are seen in different periods have different means
    controls: Array  # units x the controls of an outcome regression whose residuals are not held out

    def corrections(
        self, shares: Array, influence: Array, clusters: Array | None
    ) -> Iterator[tuple[int, Array, float]]:
        """For each average that needs them: its position, the factors on its influence values, and its df.

        The factors are NaN if it rests on a unit whose noise does not show.
        """
        total = shares @ self.weights
        squares = total**2
        is_few = squares.sum(axis=1) ** 2 < _MANY * (squares**2).sum(axis=1)
        for k in np.flatnonzero(is_few | (clusters is not None)):
            used = np.flatnonzero(shares[k])
            weights, members = self.weights[used], self.members[used]
            treated, compared = (shares[k, used] @ (weights * side) for side in (members, ~members))
            try:
                yield k, *self._corrected(treated, compared, influence[:, k], clusters)
            except NoInterval:
                yield k, np.array(np.nan), 1.0

    def _corrected(
        self, treated: Array, compared: Array, influence: Array, clusters: Array | None
    ) -> tuple[Array, float]:
        n, twice = len(treated), np.flatnonzero((treated != 0) & (compared != 0))
        unit = np.append(np.arange(n), twice)
        size = np.abs(treated) + np.abs(compared)
        residuals = np.sign(treated + compared) * influence / (n * np.where(size > 0, size, np.inf))
        treated, compared = np.pad(treated, (0, len(twice))), np.append(compared * (treated == 0), compared[twice])
        wave = self.wave[unit]
        fits = [mean_fit(treated * (wave == t)) for t in np.unique(wave[treated != 0])]
        fits += [
            Projection(self.controls[unit], np.abs(compared) * (wave == t)) for t in np.unique(wave[compared != 0])
        ]
        behind = Residuals((treated + compared)[:, None], fits, None if clusters is None else residuals[unit])
        score = Estimate(np.zeros(1), np.pad(influence, (0, len(twice))), residuals=behind)
        score = corrected(score, Sampling.of(len(unit), unit if clusters is None else clusters[unit]))
        assert score.inflation is not None
        factors, df = score.inflation[:n, 0], float(np.ravel(score.df)[0])
        if clusters is not None:
            return factors, df
        # As clusters of their own, units were taken to get G / (G - 1) from the sandwich.
        return factors * np.sqrt(n / (n - 1)) if df < _ENOUGH_DF else np.ones(n), df
