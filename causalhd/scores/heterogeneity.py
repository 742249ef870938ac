"""How a score varies: its linear projection, and its mean among the rows ranked first."""

from collections.abc import Sequence

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.inference import Estimate
from causalhd.inference.jackknife import left_out
from causalhd.solvers.projection import Projection

_HALF_SAMPLES = 200  # they give a standard error to within about 5%


def projected(numerator: Array, slope: Array, columns: Array, weights: Array, clusters: Array | None) -> Estimate:
    """b in E a (numerator - slope a'b) = 0 with a = (1, columns), and HC3 or CR3 errors.

    That is the regression of numerator / slope on the columns, weighted by `slope`, which may be zero or
    negative in some rows. Leverage is that under the positive `weights`.
    """
    projection = Projection(columns, weights)
    basis = projection.basis
    jacobian = basis.T @ (basis * slope[:, None]) / len(slope)
    if projection.rank <= columns.shape[1] or np.linalg.cond(jacobian) > 1e10:
        raise CausalError("The terms to project on are collinear or constant in the target population. Drop some.")
    coef = np.linalg.solve(jacobian, numerator @ basis / len(slope))
    residual = weights * left_out(projection, (numerator - slope * (basis @ coef)) / weights, clusters)
    if clusters is not None:  # as grf has it, without the jackknife's (G - 1) / G
        residual *= np.sqrt(1 + 1 / clusters.max())
    influence = np.linalg.solve(jacobian, basis.T * residual).T
    to_columns = np.column_stack([np.append(*projection.coefficients(column)) for column in basis.T])
    return Estimate(coef, influence, jackknifed=True).combined(to_columns)


def targeting(scores: Array, weights: Array, ties: Array, shares: Array) -> Array:
    """AUTOC, Qini, and the curve at some `shares`, for rows in falling order of priority.

    The curve is the mean score among the first rows less that among all. Rows with equal `ties` share theirs.
    """
    centred = weights * (scores - np.average(scores, weights=weights))
    gain = np.cumsum(weights * np.bincount(ties, centred)[ties] / np.bincount(ties, weights)[ties])
    mass, total = np.cumsum(weights), weights.sum()
    curve = np.interp(shares * total, np.append(0, mass), np.append(0, gain)) / (shares * total)
    curve[shares >= 1] = 0
    return np.concatenate([[weights @ (gain / mass) / total, weights @ gain / total**2], curve])


def rank_weighted(
    scores: Array, weights: Array, units: Array, priorities: Sequence[Array], shares: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """`targeting` for each priority, and the same on random halves of the units, which have its variance."""
    rankings = []
    for priority in priorities:
        order = np.argsort(-priority, kind="stable")
        rankings.append(
            (scores[order], weights[order], np.unique(-priority[order], return_inverse=True)[1], units[order])
        )

    def on(chosen: Array) -> list[Array]:
        each = []
        for ranked_scores, ranked_weights, ties, ranked_units in rankings:
            rows = chosen[ranked_units]
            each.append(targeting(ranked_scores[rows], ranked_weights[rows], ties[rows], shares))
        return each

    count = int(units.max()) + 1
    halves = [on(rng.permutation(count) < count // 2) for _ in range(_HALF_SAMPLES)]
    return np.array(on(np.ones(count, dtype=bool))), np.array(halves)
