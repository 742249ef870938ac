"""Linear and logistic models fitted by Newton's method, whose sums over the rows take one pass for each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import ConvergenceError
from causalhd.partitions.passes import Sums
from causalhd.partitions.regressors import Block
from causalhd.solvers.losses import Logistic, Squared, expit

Summand = Callable[[Block], Sums]

_RIDGE = 0.01  # on a logit's summed loss: a twenty-fifth of a row, which only settles a level that separates
_ALIASED = 1e-13  # of the largest eigenvalue; rounding leaves a hundredth of this of an exact relation
_SETTLED = 0.01  # the squared length of a step in standard errors; what is left enters the score at second order
_LONGEST_STEP = 5.0  # in any coefficient, since a rare level's curvature may be far too small at the start
_MOST_STEPS = 50


class Parameter(NamedTuple):
    """The slope of one column of `Block.z`, which some arms share. The others have none."""

    column: int
    arms: tuple[bool, ...] = (True,)


@dataclass(frozen=True, eq=False)
class Model:
    """Of the outcome, or of being in the arm `indicated`."""

    parameters: Sequence[Parameter]
    coef: Array
    logistic: bool = False
    indicated: int | None = None
    root: Array | None = None  # times its transpose, the inverse of the loss's Hessian
    before: tuple[float, Array] | None = None  # the loss and the coefficients from which the last step was taken

    @classmethod
    def of(cls, parameters: Sequence[Parameter], logistic: bool = False, indicated: int | None = None) -> "Model":
        return cls(list(parameters), np.zeros(len(parameters)), logistic, indicated)

    def with_more(self, parameters: Sequence[Parameter]) -> "Model":
        coef = np.append(self.coef, np.zeros(len(parameters)))
        return Model([*self.parameters, *parameters], coef, self.logistic, self.indicated)

    @cached_property
    def columns(self) -> Array:
        return np.unique([parameter.column for parameter in self.parameters])

    @cached_property
    def loadings(self) -> Array:
        """For each arm, or for all rows at once, the matrix that turns `coef` into slopes of `columns`."""
        columns, arms = map(np.array, zip(*self.parameters))
        return (self.columns[:, None] == columns) * arms.T[:, None, :].astype(float)

    def rows_of(self, block: Block) -> list[Array | slice]:
        """Those to which each of the `loadings` applies."""
        count = len(self.loadings)
        return [slice(None)] if count == 1 else [np.flatnonzero(block.arm == k) for k in range(count)]

    def means(self, block: Block) -> Array:
        """Rows x arms."""
        slopes = np.zeros((block.z.shape[1], len(self.loadings)))
        slopes[self.columns] = (self.loadings @ self.coef).T
        return expit(block.z @ slopes) if self.logistic else block.z @ slopes

    def sums(self, block: Block, name: object) -> Sums:
        sums: Sums = {}
        response = block.y if self.indicated is None else block.arm == self.indicated
        held = block.z.T[self.columns]
        for k, (rows, loading) in enumerate(zip(self.rows_of(block), self.loadings)):
            z, weights = held[:, rows], block.weights[rows]
            loss = (Logistic if self.logistic else Squared)(response[rows])
            value, slope, curvature = loss.at(loading @ self.coef @ z) * weights
            scaled = z * np.sqrt(curvature)
            sums |= {(name, k, "loss"): value.sum(), (name, k, "slope"): z @ slope}
            sums[name, k, "curvature"] = scaled @ scaled.T
        return sums

    def stepped(self, sums: Sums, name: object) -> tuple["Model", bool]:
        """The model after one step, and whether it has settled. A logit that has stays where its sums were taken."""
        each, ridge = list(enumerate(self.loadings)), _RIDGE * self.logistic
        loss = sum(sums[name, k, "loss"] for k, _ in each) + ridge * self.coef @ self.coef / 2
        if self.before is not None and loss > self.before[0] + _SETTLED:
            return replace(self, coef=(self.coef + self.before[1]) / 2), False
        slope = sum(sums[name, k, "slope"] @ own for k, own in each) + ridge * self.coef
        values, vectors = np.linalg.eigh(sum(own.T @ sums[name, k, "curvature"] @ own for k, own in each))
        real = values > _ALIASED * values[-1]
        root = vectors[:, real] / np.sqrt(values[real] + ridge)
        step = -root @ (slope @ root)
        if not self.logistic:
            return replace(self, coef=self.coef + step, root=root), True
        if -slope @ step < _SETTLED:
            return replace(self, root=root, before=None), True
        step *= min(1, _LONGEST_STEP / np.abs(step).max())
        return replace(self, coef=self.coef + step, before=(loss, self.coef)), False


@dataclass(frozen=True)
class _Step:
    """What one pass sums."""

    models: Sequence[Model]
    also: Callable[[Sequence[Model], Block], Sums] | None

    def __call__(self, block: Block) -> Sums:
        sums = {} if self.also is None else self.also(self.models, block)
        for number, model in enumerate(self.models):
            sums |= model.sums(block, number)
        return sums


def fitted(
    models: Sequence[Model],
    total: Callable[[Summand], Sums],
    also: Callable[[Sequence[Model], Block], Sums] | None = None,
) -> tuple[list[Model], Sums]:
    """The models, fitted together; and what `also` sums at the logits' final coefficients."""
    for _ in range(_MOST_STEPS):
        sums = total(_Step(models, also))
        models, settled = zip(*(model.stepped(sums, number) for number, model in enumerate(models)))
        if all(settled):
            return list(models), sums
    raise ConvergenceError(
        "A logit did not converge on the partitions. Remove controls that all but determine the treatment or the "
        "outcome.",
        {"method": "double_selection", "estimand": None},
    )
