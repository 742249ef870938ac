"""Sparse reduced-rank regression (Chen and Huang 2012)."""

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import ConvergenceError
from causalhd.solvers.engine import minimise
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.quadratic import Quadratic
from causalhd.solvers.sample import Sample

_ROUNDS = 5000  # only a guard against a fit that never settles


def sparse_reduced_rank(sample: Sample, responses: Array, rank: int, level: float, tolerance: float = 1e-4) -> Array:
    """The coefficients V A' that minimise E |R - x V A'|^2 / 2 + level sum_j |V_j| with A'A = I.

    The columns x are standardised on the sample. For fixed A this is a group lasso, and for fixed V a rotation.
    """
    unit = inverse_sd(sample)
    cross = (sample.cross(responses) * unit).T
    penalty = Penalty(np.full(sample.p, float(level)))

    def correlations(columns: Array) -> Array:
        return sample.covariances(columns) * unit * unit[columns, None]

    rotation = np.linalg.svd(cross, full_matrices=False)[2][:rank].T
    loadings = explained = np.zeros((sample.p, rotation.shape[1]))
    coef = np.zeros_like(cross)
    for _ in range(_ROUNDS):
        linear = cross @ rotation
        problem = Quadratic(correlations, linear)
        problem.coef, problem.gradient = loadings.copy(), explained - linear
        minimise(problem, penalty, tolerance / 100)
        loadings, explained = problem.coef, problem.gradient + linear
        # Where V is short of rank the rotation is not unique; a trace of the last one settles it.
        left, _, right = np.linalg.svd(cross.T @ loadings + 1e-9 * rotation, full_matrices=False)
        rotation = left @ right
        previous, coef = coef, loadings @ rotation.T
        if np.linalg.norm(coef - previous) <= tolerance * np.linalg.norm(coef):
            return coef
    raise ConvergenceError("The reduced-rank regression did not converge. Remove nearly collinear controls.")


def inverse_sd(sample: Sample) -> Array:
    """Zero for a column that is constant on the sample, which takes it out of every product."""
    return (sample.sd > 0) / np.where(sample.sd > 0, sample.sd, 1)
