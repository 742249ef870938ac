"""Moment conditions that are not linear: quantiles, and a user's own, solved by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError, ConvergenceError, counted
from causalhd.forest.routing import PARENT, START, STOP

_STEPS, _HALVINGS = 20, 10  # few will do, since a node starts from its parent's solution
_TOLERANCE = 1e-8  # of a step, beside the spread of the rows' influence
Function = Callable[[Array, Array], Any]


def weighted_quantiles(y: Array, levels: Array, weights: Any) -> Array:
    """For each row of the sparse `weights`, the least of the sorted `y` at which they add up to each level."""
    weights = weights.tocsc().tocsr()  # sorts each row in linear time
    reached = np.append(0, weights.data.cumsum())
    first, last = weights.indptr[:-1, None], weights.indptr[1:, None] - 1
    entries = np.searchsorted(reached, reached[first] + levels - 1e-10) - 1
    return y[weights.indices[entries.clip(first, last)]]


@dataclass(frozen=True, eq=False)
class SmoothMoment:
    """E[psi(theta, rows) | x] = 0. A row's label is its influence on the `targets` of theta."""

    psi: Function
    jacobian: Function | None  # each row's derivatives, rows x equations x parameters
    start: Array
    targets: Array
    positions: Array  # of the training rows, as `psi` knows them
    weights: Array

    @property
    def label_count(self) -> int:
        return len(self.targets)

    def _call(self, name: str, function: Function, theta: Array, rows: Array, *shape: int) -> Array:
        with np.errstate(all="ignore"):
            values = np.asarray(function(theta.copy(), self.positions[rows]), dtype=float)
        if values.shape != (len(rows), *shape) and not (len(theta) == 1 and values.size == len(rows)):
            raise CausalError(f"{name}= must return an array of shape {(len(rows), *shape)}, not {values.shape}.")
        return values.reshape(len(rows), *shape)

    def _values(self, theta: Array, rows: Array) -> Array:
        return self._call("psi", self.psi, theta, rows, len(theta))

    def _inverse_slope(self, theta: Array, rows: Array, shares: Array) -> Array:
        """Of the mean of psi; NaN where there is none."""
        if self.jacobian is not None:
            slope = np.tensordot(shares, self._call("jacobian", self.jacobian, theta, rows, *theta.shape * 2), 1)
        else:
            steps = np.diag(1e-5 * (np.abs(theta) + 1))
            rises = [shares @ (self._values(theta + h, rows) - self._values(theta - h, rows)) for h in steps]
            slope = np.column_stack(rises) / (2 * steps.diagonal())
        scaled = slope / (np.abs(slope).max(axis=0) + 1e-300)
        scaled /= np.abs(scaled).max(axis=1, keepdims=True) + 1e-300
        regular = np.isfinite(scaled).all() and np.linalg.cond(scaled) < 1e8
        return np.linalg.inv(slope) if regular else np.full_like(slope, np.nan)

    def _root(self, theta: Array, rows: Array, weights: Array, steps: int = _STEPS) -> tuple[Array, Array]:
        """The solution and each row's influence on it, by damped Newton steps from `theta`; NaN on failure."""
        shares = weights / weights.sum()
        with np.errstate(all="ignore"):
            values = self._values(theta, rows)
            for _ in range(steps):
                inverse = self._inverse_slope(theta, rows, shares)
                influence = -values @ inverse.T
                step, spread = shares @ influence, np.sqrt(shares @ influence**2) + 1e-6 * np.abs(theta) + 1e-300
                if not np.isfinite(step).all():
                    break
                if (np.abs(step) <= _TOLERANCE * spread).all():
                    return theta + step, influence - step
                for length in 0.5 ** np.arange(_HALVINGS):
                    values = self._values(theta + length * step, rows)
                    if np.linalg.norm(inverse @ (shares @ values) / spread) < np.linalg.norm(step / spread):
                        break
                theta = theta + length * step
        return np.full_like(theta, np.nan), np.zeros((len(rows), len(theta)))

    @cached_property
    def overall(self) -> tuple[Array, float]:
        """The solution on all rows, and the spread of their labels there."""
        theta, influence = self._root(self.start, np.arange(len(self.weights)), self.weights, 5 * _STEPS)
        if np.isnan(theta).any():
            raise ConvergenceError(
                "The moment condition has no unique solution near start= on the whole sample. "
                "Check that psi= is finite and smooth in theta, or give a closer start=."
            )
        return theta, float(np.sqrt(np.mean(influence[:, self.targets] ** 2))) or 1.0

    def relabel(self, frontier: Array, rows: Array, labels: Array, before: Array | None) -> Array:
        (overall, unit), solved = self.overall, np.empty((len(frontier), len(self.start)))
        for f, node in enumerate(frontier):
            own = rows[node[START] : node[STOP]]
            solved[f], influence = self._root(
                overall if before is None else before[node[PARENT]], own, self.weights[own]
            )
            labels[node[START] : node[STOP]] = influence[:, self.targets] * self.weights[own, None] / unit
        return solved

    def solve(self, weights: Any) -> Array:
        """The targets under each row of the sparse `weights`."""
        spans = map(slice, weights.indptr[:-1], weights.indptr[1:])
        theta = np.array([self._root(self.overall[0], weights.indices[s], weights.data[s])[0] for s in spans])
        if count := int(np.isnan(theta).any(axis=1).sum()):
            raise ConvergenceError(
                f"The moment condition has no unique solution around {counted(count, 'point')}. "
                "Raise min_node_size= or num_trees=."
            )
        return theta[:, self.targets]
