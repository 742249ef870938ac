"""What a sandwich is worth when few clusters, or few rows, carry the estimate.

After Bell and McCaffrey (2002) and Imbens and Kolesar (2016). Take the errors to be equally noisy, with one
correlation within clusters. Cluster g adds the variance D_g to the estimate, and the clusters' scores, being made
of residuals, have a covariance K with a smaller diagonal. Scaling each score by sqrt(D_g / K_gg) makes the sandwich
unbiased, and Satterthwaite's degrees of freedom are (trace K)^2 / trace K^2 after that scaling.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from causalhd.arrays import Array
from causalhd.design.absorb import is_nested
from causalhd.inference.residuals import Residuals

_FITTED_AWAY = 0.02  # K_gg / D_g below which a cluster's residuals show nothing of its noise
_LARGEST = 300  # clusters whose covariances with each other count; among more, the degrees of freedom hardly matter


@dataclass(frozen=True)
class Allowance:
    """For one effect."""

    factors: Array  # by which each unit's score is multiplied
    df: float
    unseen: float  # the share of the variance that comes from units whose noise does not show


def allowances(residuals: Residuals, units: Array, weights: Array) -> Iterator[Allowance]:
    """One for each column of the residuals' weights. `units` are coded 0, 1, ...; `weights` are for sampling."""
    shared = _shared_variance(residuals.values, units)
    blocks = [_Block.of(basis, own, units, shared) for basis, own in _bases(residuals, units, weights)]
    for row_weights in residuals.weights.T:
        weighted, totals = by_unit(units, row_weights), np.bincount(units, row_weights)
        true = np.bincount(units, row_weights**2) + shared * totals**2
        yield allowance_of(true, [block.fitted_part(weighted, totals) for block in blocks])


def allowance_of(true: Array, fitted: Sequence[tuple[Any, Any]]) -> Allowance:
    """From each unit's D_g, and what each fit takes out of K."""
    shown = true - sum((left * right).sum(axis=1) for left, right in fitted)
    is_seen = shown > _FITTED_AWAY * true
    unseen = min(true[~is_seen].sum() / true.sum(), 1 - 1e-9)
    squares = is_seen * true / np.where(is_seen, shown, 1)
    largest = np.argsort(-true * is_seen)[:_LARGEST]
    between: Array = sum(_dense(left[largest] @ right[largest].T) for left, right in fitted)
    between = (between + between.T) ** 2 / 4 * np.outer(squares[largest], squares[largest])
    trace_of_square = true[is_seen] @ true[is_seen] + between.sum() - between.trace()
    df = max(true[is_seen].sum() ** 2 / max(trace_of_square, 1e-300), 1)
    # The other units stand in for those whose noise does not show.
    return Allowance(np.sqrt(np.where(is_seen, squares, 1) / (1 - unseen)), float(df), float(unseen))


@dataclass(frozen=True)
class _Block:
    """One fit, whose hat matrix is `basis @ weighted.T`. Its matrices are dense, or for fixed effects sparse."""

    basis: Any
    weighted: Any
    unit_sums: Any  # of `weighted`, times the variance that a unit's rows share
    covariance: Any  # of the fit's coefficients

    @classmethod
    def of(cls, basis: Any, weights: Array, units: Array, shared: float) -> "_Block":
        weighted = sparse.diags_array(weights) @ basis
        sums = by_unit(units, np.ones(len(units))) @ weighted
        return cls(basis, weighted, shared * sums, weighted.T @ weighted + shared * (sums.T @ sums))

    def fitted_part(self, weights: Any, totals: Array) -> tuple[Any, Any]:
        """Two matrices such that the fit takes the symmetric part of `left @ right.T` out of K."""
        loadings = weights @ self.basis
        with_errors = weights @ self.weighted + sparse.diags_array(totals) @ self.unit_sums
        return loadings, 2 * with_errors - loadings @ self.covariance


def _bases(residuals: Residuals, units: Array, weights: Array) -> Iterator[tuple[Any, Array]]:
    """Columns that are orthonormal under their weights. The fits and the factors are taken to be orthogonal."""
    # A factor within the units takes nothing from their scores.
    factors = [codes for codes in residuals.absorbed.factors if not is_nested(codes, units)]
    for codes in factors:
        indicators = by_unit(codes, 1 / np.sqrt(np.bincount(codes, weights))[codes])
        yield indicators.T.tocsr(), weights
    # The arms' fits lie on different rows, but a cluster's shock moves them together, so they are one block.
    rows, first = np.arange(len(units)), 1 if residuals.absorbed.rank else 0
    bases = [fit.basis_at(rows)[:, first:] * (fit.shares > 0)[:, None] for fit in residuals.fits]
    yield np.hstack(bases), sum(fit.shares for fit in residuals.fits)


def _shared_variance(values: Array | None, units: Array) -> float:
    """The variance that a unit's rows have in common, over that of each one's own."""
    sizes = np.bincount(units)
    if values is None:
        return 0.0
    centred = values - values.mean()
    means = np.bincount(units, centred) / sizes
    return shared_variance_of(sizes, means, np.sum((centred - means[units]) ** 2))


def shared_variance_of(sizes: Array, means: Array, squares_within: float) -> float:
    """The same, from the units' centred means."""
    if sizes.max() == 1:
        return 0.0
    within = squares_within / (sizes.sum() - len(sizes))
    between = (sizes @ means**2 - len(sizes) * within) / sizes.sum()
    return float(max(between, 0) / max(within, 1e-3 * abs(between), 1e-300))


def by_unit(units: Array, values: Array) -> Any:
    """Units x rows, with each row's value in its unit."""
    return sparse.csc_array((values, units, np.arange(len(units) + 1)), shape=(units.max() + 1, len(units))).tocsr()


def _dense(matrix: Any) -> Array:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
