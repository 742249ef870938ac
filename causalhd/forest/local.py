"""A linear moment condition solved around each point, with the variance of the solution."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError, counted
from causalhd.forest.forest import Forest, Points, Transform
from causalhd.forest.leaves import little_bags
from causalhd.forest.relabel import LinearMoment
from causalhd.forest.settings import MORE_TREES

_LEAST_GROUPS = 10  # of trees; the variance among fewer is mostly noise


@dataclass(frozen=True)
class Solution:
    theta: Array  # points x parameters
    inverse: Array  # of the Jacobian averaged over trees


@dataclass(frozen=True, eq=False)
class LocalFit:
    """`moment` under the weights of `forest`. It is solved once on the trees' average, never tree by tree."""

    forest: Forest
    moment: LinearMoment
    values: Array | None = None  # with `transform`, for leaves whose statistics are not means of the moment's
    transform: Transform = None

    @property
    def _values(self) -> Array:
        return self.moment.values if self.values is None else self.values

    def solve(self, points: Points) -> Solution:
        if points.codes.shape[1]:
            sums = self.forest.sums(points, self._values, self.transform)
        else:  # with no columns every point has the whole sample around it
            whole = self._values.mean(axis=0, keepdims=True)
            sums = (whole if self.transform is None else self.transform(whole)).repeat(len(points), axis=0)
        theta, inverse = self.moment.solve(sums / sums[:, :1])
        if count := int(np.isnan(theta).any(axis=1).sum()):
            raise CausalError(
                f"The rows around {counted(count, 'point')} do not vary enough to solve for it. "
                "Raise min_node_size= or num_trees=.",
                {"num_trees": None},
                {"min_node_size": 20},
            )
        return Solution(theta, inverse)

    @cached_property
    def out_of_bag(self) -> Solution:
        return self.solve(self.forest.points(None))

    def at(self, x: Array | None) -> Solution:
        return self.out_of_bag if x is None else self.solve(self.forest.points(x))

    def predict(self, x: Array | None) -> Array:
        """The targets at new rows, or out of bag at the training rows."""
        return self.at(x).theta[:, self.moment.targets]

    def bags(self, points: Points, solution: Solution, direction: Array) -> Array:
        """The sums of `add_bags` for each tree's influence on direction'theta."""
        functions = self.moment.influence(solution.theta, np.einsum("...i,...ij->...j", direction, solution.inverse))
        return self.forest.bags(points, self._values, functions, self.transform)

    def variance(self, x: Array | None, solution: Solution) -> Array:
        """Of each target about its own expectation, from the little bags of trees that share a half-sample."""
        size, points = self.forest.settings.group_size, self.forest.points(x)
        if size < 2:
            raise CausalError(
                "A forest's variance comes from groups of trees. Fit with group_size=2.",
                {"group_size": None, "sample_fraction": None},
            )
        variances = []
        for direction in np.eye(self.moment.size)[self.moment.targets]:
            bags = self.bags(points, solution, direction)
            if bags[:, 0].min() < _LEAST_GROUPS:
                raise CausalError(
                    "There are too few trees to estimate the forest's variance. Raise num_trees=.", *MORE_TREES
                )
            variances.append(little_bags(bags, size))
        return np.column_stack(variances)
