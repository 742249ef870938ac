"""A regression's errors as Stata and fixest report them, with their counts of parameters and clusters."""

from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sampling import Sampling
from causalhd.inference.estimate import Estimate


def residual_df(design: Design, rank: int, clusterings: list[Array] | None = None) -> int:
    """Rows less parameters. Every absorbed level counts but one for each factor, unless it lies within a cluster."""
    absorbed = design.absorbed
    if absorbed.effects is None:
        return design.n - rank
    return design.n - rank - absorbed.effects.nominal_rank(clusterings or [], absorbed.order)


def stata_factor(design: Design, df: int) -> float:
    """On a sandwich, for the parameters that leave `df`. With clusters, the sandwich has G / (G - 1) already."""
    return (design.n if design.clusters is None else design.n - 1) / df


def textbook(estimate: Estimate, design: Design, rank: int, *, equal_variances: bool) -> Estimate:
    """The estimate with its covariance and degrees of freedom. `rank` counts the intercept too."""
    sampling, n, residuals = design.sampling, design.n, estimate.residuals
    assert estimate.influence is not None and residuals is not None and residuals.values is not None
    left = max(residual_df(design, rank, sampling.clusterings), 1)
    factor = stata_factor(design, left) if sampling.strata is None else 1.0
    if equal_variances:
        noise = design.weights @ residuals.values**2 / left
        covariance = noise * (residuals.weights.T / design.weights) @ residuals.weights
    elif sampling.crossed is not None:
        covariance = factor * _clipped(_two_way(estimate.influence, sampling))
    else:
        covariance = factor * sampling.sandwich(estimate.influence)
    df = min(sampling.df, left) if sampling.clusters is None else sampling.df
    return replace(estimate, covariance=covariance, df=df, inflation=np.full((n, 1), np.sqrt(factor)), residuals=None)


def _two_way(influence: Array, sampling: Sampling) -> Array:
    """fixest's convention: all three parts take the G / (G - 1) of the clustering with fewer clusters."""
    fewer, more, cells = (totals / len(influence) for totals in sampling.two_way_totals(influence))
    return (fewer.T @ fewer + more.T @ more - cells.T @ cells) * len(fewer) / (len(fewer) - 1)


def _clipped(covariance: Array) -> Array:
    """With negative eigenvalues set to zero, as Cameron, Gelbach and Miller (2011) propose."""
    values, vectors = np.linalg.eigh(covariance)
    return covariance if values[0] > 0 else (vectors * np.maximum(values, 0)) @ vectors.T
