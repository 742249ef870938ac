"""Nearest-neighbour matching with replacement."""

from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import sparse

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, require_between, require_count
from causalhd.inference import Estimate
from causalhd.inference.jackknife import left_out
from causalhd.learners.samples import arm_sample
from causalhd.registry import Target, register
from causalhd.scores.checks import arm_name, refuse_reproduced, require_room
from causalhd.scores.doubly_robust import contrasts
from causalhd.scores.propensity import Arms, logit_propensity
from causalhd.scores.sample_target import held_out_mean
from causalhd.solvers.neighbours import Neighbours
from causalhd.solvers.projection import Projection

MANY_CONTINUOUS = 20  # controls; with more, their signs alone make over a million cells, so no match is close


class Pool:
    """One arm's rows, merged where they coincide, so that a crowd of ties costs no more than one row."""

    def __init__(self, space: Array, member: Array) -> None:
        self.rows, self._length = np.flatnonzero(member), len(member)
        padded = np.column_stack([space[self.rows], np.zeros(len(self.rows))]).copy(order="C")
        keys = padded.view(np.dtype((np.void, padded.strides[0]))).ravel()
        _, first, self.point, self.counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        self.points = padded[first, :-1]
        self._search = Neighbours(self.points, self.counts)

    def shares(self, queries: Array, count: int, tolerance: float) -> tuple[sparse.csr_array, Array]:
        """Each query's weight on each row at a point, and how many rows it is matched to."""
        matched = self._search.within_reach(queries, count, tolerance)
        sizes = matched @ self.counts
        return sparse.diags_array(1 / sizes) @ matched, sizes

    def totals(self, values: Array) -> Array:
        return np.bincount(self.point, values[self.rows])

    def on_rows(self, values: Array) -> Array:
        """Each point's value on its rows, and 0 in the other arm."""
        spread = np.zeros(self._length)
        spread[self.rows] = values[self.point]
        return spread

    def noise(self, y: Array, needed: Array, count: int, tolerance: float) -> Array:
        """The variance of y over a row and its `count` nearest in the arm, at the points where it is `needed`."""
        variance, y = np.zeros(len(self.points)), y - y[self.rows].mean()
        if needed.any():
            shares, sizes = self.shares(self.points[needed], count + 1, tolerance)
            spread = shares @ self.totals(y**2) - (shares @ self.totals(y)) ** 2
            variance[needed] = np.maximum(spread, 0) * sizes / (sizes - 1)
        return variance


@register(
    "matching",
    title="Nearest-neighbour matching",
    estimands=("ate", "att", "atc"),
    supports=(),
    published={"variance": "population"},
    use_when="Few controls, and you want each row compared with its closest counterparts.",
    citation="Abadie and Imbens (2006, 2011)",
)
def matching(
    design: Design,
    *,
    estimand: str,
    neighbors: int = 4,
    metric: Literal["inverse variance", "mahalanobis", "propensity"] = "inverse variance",
    bias_correction: bool = True,
    variance: Literal["jackknife", "population", "sample"] | None = None,
    variance_neighbors: int | None = None,
    tie_tolerance: float = 1e-12,
    target: Target | None = None,
) -> Estimate:
    """Impute each row's missing outcome from its nearest rows in the other arm, ties included.

    Args:
        neighbors: Matches for each row.
        metric: Distance on the standardised controls, Mahalanobis's, or on the logit index of the propensity.
        bias_correction: Adjust each match for its remaining difference in the controls, by least squares.
        variance: "jackknife" (the default with the correction) counts the correction's own noise. The published
            forms, for the effect in the "population" or in this "sample", do not.
        variance_neighbors: For those two, the rows of the same arm from which a row's noise is estimated; 4.
        tie_tolerance: Squared distances this close are tied.
        target: As for every method; by default the population, unless `variance` is "sample".
    """
    require_count("neighbors", neighbors)
    by_residuals = bias_correction and variance_neighbors is None
    if variance == "jackknife" and not by_residuals:
        raise CausalError(
            "variance='jackknife' needs bias_correction, and takes no variance_neighbors=. Leave it out.",
            {"variance": None},
        )
    if variance == "sample" and target == "population":
        raise CausalError(
            "variance='sample' is for the sample's effect, and target= asks for the population's.", {"variance": None}
        )
    population = "sample" not in (variance, target)
    variance = variance or ("jackknife" if by_residuals else "population")
    variance_neighbors = 4 if variance_neighbors is None else variance_neighbors
    require_count("variance_neighbors", variance_neighbors)
    require_between("tie_tolerance", tie_tolerance, 0, or_low=True)
    arms, y = Arms.of(design, estimand), design.y
    smallest = np.bincount(arms.arm).min()
    if max(neighbors, variance_neighbors + 1) > smallest:
        raise CausalError(f"The smaller arm has only {smallest} rows. Lower neighbors= or variance_neighbors=.")
    if (bias_correction or metric != "inverse variance") and design.p > design.n:  # before a huge factorisation
        require_room(design, design.p + 1, design.n, "the sample")
    space, queried = _space(design, metric), arms.target_shares > 0
    pools = [Pool(space, arms.arm == k) for k in (0, 1)]
    potential, weights, noise = np.column_stack([y, y]), queried * 1.0, np.zeros(2)
    final = weights.copy()
    for k, (donors, others) in enumerate([pools, pools[::-1]]):
        own = float(arms.target in (None, k))  # whether this arm's rows also count for themselves
        uses = squared = np.zeros(design.n)
        projection = None
        if k in arms.modelled:
            shares, _ = donors.shares(others.points, neighbors, tie_tolerance)
            uses, squared = (donors.on_rows(others.counts @ part) for part in (shares, shares.power(2)))
            projection = _correction(design, uses, k) if bias_correction else None
            trend = np.zeros(design.n) if projection is None else projection.fitted(y)
            potential[others.rows, k] = trend[others.rows] + (shares @ donors.totals(y - trend))[others.point]
            weights += uses
            final += uses if projection is None else projection.exact_weights(uses, (arms.arm != k) * 1.0)
        # The spread of the imputed outcomes already holds each row's own noise, and its squared shares.
        counted = own + squared if population else np.zeros(design.n)
        if projection is not None and variance == "jackknife":
            residual = projection.residual(y)
            noise[k] = ((final * left_out(projection, residual)) ** 2 - counted * residual**2)[donors.rows].sum()
        elif variance == "jackknife" and not population:  # neighbours' outcomes would differ by the trend too
            noise[k] = np.sum((y - held_out_mean(arm_sample(design, k), y))[donors.rows] ** 2)
        else:
            times = donors.totals((own + uses) ** 2 - counted)
            noise[k] = times @ donors.noise(y, times > 1e-12, variance_neighbors, tie_tolerance)
    means = potential[queried].mean(axis=0)
    centred = potential[queried] - means
    spread = centred.T @ centred if population else 0  # the sample's own effect has no error from this
    covariance = (spread + np.diag(noise)) / queried.sum() ** 2
    effect = replace(contrasts(Estimate(means, covariance=covariance)), weights=weights, final_weights=final)
    facts = {"Matches": f"{neighbors}, and ties", "Target": "population" if population else "sample"}
    return effect.described(_cautions(design, metric, bias_correction), facts)


def _space(design: Design, metric: str) -> Array:
    """Coordinates in which the metric is the Euclidean distance."""
    if metric == "inverse variance":
        return design.x
    projection = Projection(design.x, design.weights)
    require_room(design, projection.rank, design.n, "the sample")
    if metric == "mahalanobis":
        return projection.basis[:, 1:]
    chance = logit_propensity(design, np.arange(design.p)).clip(1e-300, 1 - 1e-16)
    return np.log(chance / (1 - chance))[:, None]


def _correction(design: Design, uses: Array, arm: int) -> Projection:
    """Least squares on one arm's rows, weighted by their use as matches."""
    projection = Projection(design.x, uses)
    require_room(design, projection.rank, np.count_nonzero(uses), f"{arm_name(design, arm)} that are matched")
    refuse_reproduced(design, projection, np.arange(design.p), design.y, design.outcome)
    return projection


def _cautions(design: Design, metric: str, bias_correction: bool) -> list[str]:
    continuous = int((~design.controls.two_valued).sum())
    if metric == "propensity":
        return ["The error ignores that the propensity is estimated: too large for the ATE, either way otherwise."]
    if continuous >= 2 and not bias_correction:
        return [f"On {continuous} continuous controls, uncorrected matching is biased by more than its error allows."]
    if continuous > MANY_CONTINUOUS:
        return [f"On {continuous} continuous controls no match is close, so the result rests on the linear correction."]
    return []
