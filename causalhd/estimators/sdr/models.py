"""The regressions of the outcome in each arm, and of the treatment, on indices of their own or on shared ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.sdr.mave import Block, Tuning, find_directions, refine, strongest_first
from causalhd.estimators.sdr.smoother import Smoother
from causalhd.parallel import parallel_map
from causalhd.solvers.projection import Projection

NAMES = ("control", "treated", "propensity")


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows and columns of a design. The outcome is standardised."""

    x: Array
    y: Array
    d: Array
    groups: Array  # clusters, or each row's own number

    @classmethod
    def of(cls, design: Design, rows: Array, columns: Array) -> "Rows":
        y = (design.y - design.y.mean()) / design.y.std()
        groups = np.arange(design.n) if design.clusters is None else design.clusters
        return cls(design.x[np.ix_(rows, columns)], y[rows], design.d[rows], groups[rows])

    def take(self, rows: Array) -> "Rows":
        return Rows(self.x[rows], self.y[rows], self.d[rows], self.groups[rows])

    def used_by(self, model: int) -> Array | slice:
        """The rows of one regression of `NAMES`."""
        return self.d == model if model < 2 else slice(None)

    def block(self, model: int, whitened: Array) -> Block:
        """That regression, given the whitened controls of its rows."""
        own, response = self.used_by(model), self.y if model < 2 else self.d
        return Block(whitened, response[own].reshape(len(whitened), -1), self.groups[own], probability=model == 2)


@dataclass(frozen=True, eq=False)
class IndexModel:
    """A kernel regression on the indices `(x - centre) @ directions`."""

    centre: Array
    directions: Array
    smoother: Smoother
    bandwidth: float

    @property
    def dim(self) -> int:
        return self.directions.shape[1]

    def indices(self, x: Array) -> Array:
        return x @ self.directions - self.centre @ self.directions

    def predict(self, x: Array, groups: Array | None = None) -> Array:
        return self.smoother.predict(self.indices(x), [self.bandwidth], groups)[0, :, 0]


class _Whitened:
    """Columns turned to unit covariance, less the directions in which they do not vary."""

    def __init__(self, x: Array) -> None:
        self._projection, self.centre = Projection(x, np.ones(len(x))), x.mean(axis=0)
        self.x = self._projection.basis[:, 1:]

    def directions(self, basis: Array) -> Array:
        slopes = [self._projection.coefficients(index)[1] for index in (self.x @ basis).T]
        return np.reshape(slopes, (basis.shape[1], len(self.centre))).T

    def basis(self, indices: Array) -> Array:
        """The nearest to some earlier indices of the same rows."""
        return np.linalg.qr(self.x.T @ indices)[0]


def separate_models(rows: Rows, count: int, tuning: Tuning, starts: Sequence[IndexModel] = ()) -> list[IndexModel]:
    """Each regression on its own indices. With `starts`, their dimensions and bandwidths are kept."""
    seconds = 2e-5 * len(rows.y)
    return list(parallel_map(_separate_model, range(count), rows, tuning, starts, seconds=seconds, label="Regressions"))


def _separate_model(k: int, rows: Rows, tuning: Tuning, starts: Sequence[IndexModel]) -> IndexModel:
    x = rows.x[rows.used_by(k)]
    white = _Whitened(x)
    block = rows.block(k, white.x)
    if starts:
        basis, bandwidth = _refitted([block], white.basis(starts[k].indices(x))), starts[k].bandwidth
    else:
        basis, (bandwidth,) = find_directions([block], tuning)
    return IndexModel(white.centre, white.directions(basis), block.smoother(basis), bandwidth)


def joint_models(rows: Rows, count: int, tuning: Tuning, starts: Sequence[IndexModel] = ()) -> list[IndexModel]:
    """Every regression on one set of indices, which carry the treatment and each arm's whole distribution."""
    white, events = _Whitened(rows.x), replace(rows, y=_below_deciles(rows.y))
    blocks = [events.block(k, white.x[rows.used_by(k)]) for k in range(count)]
    basis = _refitted(blocks, white.basis(starts[0].indices(rows.x))) if starts else find_directions(blocks, tuning)[0]
    problems = [rows.block(k, block.x) for k, block in enumerate(blocks)]
    basis = strongest_first([block.thinned() for block in problems[:2]], basis)
    directions, models = white.directions(basis), []
    for k, block in enumerate(problems):
        smoother = block.smoother(basis)
        bandwidth = starts[k].bandwidth if starts else smoother.cross_validate(tuning.bandwidth)[0]
        models.append(IndexModel(white.centre, directions, smoother, bandwidth))
    return models


def _refitted(blocks: Sequence[Block], basis: Array) -> Array:
    return refine([block.thinned() for block in blocks], basis, warm=True) if basis.size else basis


def _below_deciles(y: Array) -> Array:
    """Nine centred indicators, whose squared errors add up to about that of a distribution function.

    A value at a decile counts half, so that negating the outcome only mirrors them.
    """
    ordered, tenths = np.sort(y), np.arange(1, 10) * (len(y) - 1)
    deciles = (ordered[tenths // 10] + ordered[-(-tenths // 10)]) / 2
    return np.sign(deciles - y[:, None]) / 6
