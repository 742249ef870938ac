"""Minimum average variance estimation (Xia, Tong, Li and Zhu 2002): the indices on which local fits are best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError, require_between, require_count
from causalhd.estimators.sdr.local_linear import kernel_weights, local_fits, products
from causalhd.estimators.sdr.smoother import MOST_INDICES, Smoother, evenly_spaced, usual_bandwidth
from causalhd.solvers.descent import solve_semidefinite

DEFAULT_MAX_DIM = 3  # a kernel regression needs many times the rows for each further index
_ANCHORS = 100  # local fits in a step; neighbouring ones share their rows, so more add time and little else
_MOST_ROWS = 25_000  # beyond these, the error in the directions is far below that of the smoother
_CHARGE = 4.5  # for each free parameter of the directions, as they are fitted on the rows that validate them
_STEPS = 10  # a spare direction never settles, and further steps only fit it to noise


@dataclass(frozen=True)
class Tuning:
    """What the user has fixed. The rest is chosen by cross-validation."""

    dim: int | None = None
    max_dim: int | None = None
    bandwidth: float | None = None

    def __post_init__(self) -> None:
        for option, value in (("dim", self.dim), ("max_dim", self.max_dim)):
            if value is not None:
                require_count(option, value)
                if value > MOST_INDICES:
                    raise CausalError(
                        f"{option}= is at most {MOST_INDICES}, as a kernel regression on more indices finds no "
                        "neighbours. Lower it, or leave it out.",
                        {option: MOST_INDICES},
                        {option: None},
                    )
        if self.dim is not None and self.max_dim is not None and self.dim > self.max_dim:
            raise CausalError(
                f"dim={self.dim} is above max_dim={self.max_dim}. Leave one of them out.", {"max_dim": None}
            )
        if self.bandwidth is not None:
            require_between("bandwidth", self.bandwidth, 1e-3, 1e6)

    @property
    def most(self) -> int:
        """The dimension from which the search descends."""
        return self.max_dim or max(self.dim or 0, DEFAULT_MAX_DIM)


@dataclass(frozen=True, eq=False)
class Block:
    """Responses (n x q) on whitened controls (n x s). Blocks that are fitted together share their directions."""

    x: Array
    w: Array
    groups: Array
    probability: bool = False

    def smoother(self, basis: Array) -> Smoother:
        return Smoother(self.x @ basis, self.w, self.groups, self.probability)

    def thinned(self) -> "Block":
        rows = evenly_spaced(len(self.x), _MOST_ROWS)
        return Block(self.x[rows], self.w[rows] - self.w[rows].mean(axis=0), self.groups[rows])


def find_directions(blocks: Sequence[Block], tuning: Tuning) -> tuple[Array, list[float]]:
    """An orthonormal basis (s x r), the strongest direction first, and each block's bandwidth on it."""
    s, sizes = blocks[0].x.shape[1], np.array([len(block.x) for block in blocks])
    if s == 0 or not any(np.ptp(block.w, axis=0).any() for block in blocks):
        return np.empty((s, 0)), [np.inf] * len(blocks)
    thinned = [block.thinned() for block in blocks]
    basis, candidates = _start(thinned), []
    for r in range(min(s, tuning.most), min(s, tuning.dim or 1) - 1, -1):
        basis = refine(thinned, basis[:, :r], warm=r < min(s, tuning.most))
        if tuning.dim is None or r <= tuning.dim:
            candidates.append((basis, _CHARGE * r * (s - r)))
    if len(blocks) == 1 and basis.shape[1] == 1:
        # Where the link is close to straight, least squares finds the direction with less noise.
        slopes = _slopes(thinned[0])
        if np.linalg.norm(slopes) > 1e-8:
            candidates.append((slopes / np.linalg.norm(slopes), (_CHARGE - 1) * (s - 1)))
    best, least = (basis, [np.inf]), np.inf
    for basis, charge in candidates:
        bandwidths, errors = zip(*(block.smoother(basis).cross_validate(tuning.bandwidth) for block in blocks))
        criterion = np.log(np.average(errors, weights=sizes) + 1e-12) + charge / min(sizes.max(), _MOST_ROWS)
        if criterion <= least + 1e-9:
            best, least = (basis, list(bandwidths)), criterion
    return best


def _slopes(block: Block) -> Array:
    x = block.x - block.x.mean(axis=0)
    return np.linalg.lstsq(x.T @ x, x.T @ block.w, rcond=1e-10)[0]


def _start(blocks: Sequence[Block]) -> Array:
    """Least-squares slopes see monotone links, and the residuals' Hessians see even ones."""
    seen = np.zeros((blocks[0].x.shape[1],) * 2)
    for block in blocks:
        x, n, slopes = block.x - block.x.mean(axis=0), len(block.x), _slopes(block)
        seen += n * slopes @ slopes.T
        for residual in (block.w - x @ slopes).T:
            hessian = (x.T * residual) @ x / n
            seen += n * hessian @ hessian / 4
    return np.linalg.eigh(seen)[1][:, ::-1]


def refine(blocks: Sequence[Block], basis: Array, *, warm: bool) -> Array:
    """Alternate between local slopes and the directions. From a cold start the window begins wide."""
    s, r = basis.shape
    for step in range(_STEPS if s > r else 0):
        widening = 1 if warm else max(1.5 * 0.75**step, 1)
        parts = [_Anchors(block, basis, widening).normal_equations() for block in blocks]
        matrix, vector = (np.sum(terms, axis=0) for terms in zip(*parts))
        damping = 1e-6 * np.trace(matrix) / (r * s) + 1e-12
        solution = basis.T.ravel() + solve_semidefinite(matrix, vector - matrix @ basis.T.ravel(), damping)
        previous, basis = basis, np.linalg.qr(solution.reshape(r, s).T)[0]
        if widening == 1 and np.linalg.norm(basis @ basis.T - previous @ previous.T) < 0.01:
            break
    return strongest_first(blocks, basis)


def strongest_first(blocks: Sequence[Block], basis: Array) -> Array:
    """The same span, in falling order of the responses' mean squared slope."""
    if basis.shape[1] < 2:
        return basis
    strength = sum(_Anchors(block, basis, 1).outer_slopes.sum(axis=0) for block in blocks)
    return basis @ np.linalg.eigh(strength)[1][:, ::-1]


class _Anchors:
    """Local linear fits around evenly spaced rows of a block."""

    def __init__(self, block: Block, basis: Array, widening: float) -> None:
        z, (n, r) = block.x @ basis, (len(block.x), basis.shape[1])
        anchors, bandwidth = z[evenly_spaced(n, _ANCHORS)], widening * usual_bandwidth(n, r)
        self.block, self.weights = block, kernel_weights(z, anchors, bandwidth)
        sums = self.weights @ products(z, block.w).T
        self.mass, self.w_sums = sums[:, 0], sums[:, 1 + r : 1 + r + block.w.shape[1]]
        slopes = local_fits(sums, anchors, bandwidth)[1]
        # An anchor with too few neighbours to fit a plane has no say.
        self.slopes = slopes * ((self.mass >= r + 2) * n / len(anchors))[:, None, None]
        self.outer_slopes = self.slopes @ slopes.mT

    def normal_equations(self) -> tuple[Array, Array]:
        """For the directions laid end to end. Sums over anchors come first, so no local covariance is formed."""
        x, w, (m, r, q), s = self.block.x, self.block.w, self.slopes.shape, self.block.x.shape[1]
        means, pairs = self.weights @ x / self.mass[:, None], np.triu_indices(r)
        outer = self.outer_slopes[:, pairs[0], pairs[1]]
        by_row = (np.hstack([outer, self.slopes.reshape(m, r * q)]).T / self.mass) @ self.weights
        matrix = np.empty((r, s, r, s))
        for a, b, row_factor, anchor_factor in zip(*pairs, by_row, outer.T):
            matrix[a, :, b] = matrix[b, :, a] = (x.T * row_factor) @ x - (means.T * anchor_factor) @ means
        weighted_responses = np.einsum("aqi,iq->ai", by_row[outer.shape[1] :].reshape(r, q, -1), w)
        vector = weighted_responses @ x - (np.einsum("jaq,jq->aj", self.slopes, self.w_sums) / self.mass) @ means
        return matrix.reshape(r * s, r * s), vector.ravel()
