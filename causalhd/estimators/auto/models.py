"""The searches that a design needs, and what they find."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.learners.samples import whole_sample
from causalhd.learners.search.columns import Columns
from causalhd.learners.search.search import Search, ridge_logit, seeds_of
from causalhd.learners.search.terms import Term, columns_in, product, raw
from causalhd.solvers import passes
from causalhd.solvers.projection import Projection

_PAIRED = 20


@dataclass(frozen=True)
class Models:
    """Searches for the responses (the outcome, then take-up if there is an instrument) and for the assignment."""

    design: Design
    linear: Array  # the controls that the lasso chose
    columns: Columns
    indicated: list[int]  # the arm behind each of the columns' indicators
    responses: list[Search]
    assignments: list[Search]
    indices: dict[int, Array]  # the derived columns in their own units: 0 for the outcome, then each assignment

    @classmethod
    def of(cls, design: Design, linear: Array, by_arm: bool, effect: float) -> "Models":
        """With `by_arm` effects may differ between rows, and the assignment is modelled by logits.

        `effect` is the estimate with linear controls.
        """
        sample, part = whole_sample(design), design.assignment
        indicated, assigned = [], list(part.columns.T)
        if part.levels:
            # By size and then first row, so that no answer depends on the arms' labels.
            _, first, sizes = np.unique(part.arm, return_index=True, return_counts=True)
            indicated = np.lexsort((first, sizes))[: 1 if len(sizes) == 2 else None].tolist()
            assigned = [(part.arm == k).astype(float) for k in indicated]
        elif design.instrument and len(assigned) > 1:
            # Terms that predict an instrument in directions which the first stage does not use would only weaken it.
            controls = Projection(design.x, design.weights, linear)
            left = controls.residual(part.columns)
            assigned = [part.columns @ Projection(left, design.weights).coefficients(design.d)[1]]
        responses = [design.y]
        if design.instrument:
            # A coefficient needs the controls' own path to the outcome, and nothing of their path to take-up.
            responses = [design.y, design.d] if by_arm else [design.y - effect * design.d]
        indices = _indices(design, linear, assigned)
        columns = Columns(sample, list(indices.values()), assigned)
        own, seeds = range(columns.first_arm, columns.count), seeds_of(columns, linear)
        arm_seeds = [(factor,) for j in own for factor in _both_ways(columns, j) if by_arm]
        return cls(
            design,
            linear,
            columns,
            indicated if by_arm else [],
            [Search(columns, y, raw([*own, *linear]), arms=by_arm, seeds=seeds + arm_seeds) for y in responses],
            [Search(columns, d, raw(linear), logistic=bool(part.levels), seeds=seeds) for d in assigned],
            indices,
        )

    @property
    def arm_terms(self) -> list[Term]:
        return [(self.columns.plain(self.columns.first_arm + k),) for k in range(len(self.indicated))]

    def look_nonlinear(self) -> bool:
        """Whether any term improves on the lasso's models, which have their own slopes in each arm."""
        slopes = [line + arm for arm in self.arm_terms for line in raw(self.linear)]
        responses = [replace(search, kept=[*search.kept, *slopes]) for search in self.responses]
        return any(search.finds_anything() for search in responses + self.assignments)

    def search(self) -> "Terms":
        responses = [search.run() for search in self.responses]
        offered = self.columns.without_arms(term for terms in responses for term in terms)
        return Terms(self, responses, [search.run(offered, brief=True) for search in self.assignments])


def _indices(design: Design, linear: Array, assigned: list[Array]) -> dict[int, Array]:
    """The linear fits of the outcome and of the assignment, in which a bend may lie."""
    if len(linear) < 2:
        return {}
    slopes = Projection(design.x, design.weights, linear, np.column_stack(assigned)).coefficients(design.y)[1]
    indices = [passes.combine(design.x, linear, slopes[len(assigned) :])]
    for values in assigned[:3]:
        if design.assignment.levels:
            indices.append(ridge_logit(whole_sample(design), values, np.asfortranarray(design.x[:, linear])))
        else:
            indices.append(Projection(design.x, design.weights, linear).fitted(values))
    return {k: index for k, index in enumerate(indices) if np.ptp(index) > 1e-9 * np.abs(index).max()}


def _both_ways(columns: Columns, j: int) -> Term:
    return columns.plain(j), columns.plain(j).turned()


@dataclass(frozen=True)
class Terms:
    """The terms that each search found."""

    models: Models
    responses: list[list[Term]]
    assignments: list[list[Term]]

    @property
    def shared(self) -> list[Term]:
        """All of them without their arm factors: these go in every model."""
        found = [term for terms in self.responses + self.assignments for term in terms]
        return list(filter(None, dict.fromkeys(self.models.columns.without_arms(found))))

    @property
    def modifiers(self) -> list[Term]:
        """Those by which the effect varies."""
        first_arm = self.models.columns.first_arm
        return list(dict.fromkeys(term for terms in self.responses for term in terms if term[-1].column >= first_arm))

    @property
    def controls(self) -> list[Term]:
        return [*raw(self.models.linear), *self.shared]

    def are_lines_in(self, held: Array) -> bool:
        """Whether every term is just one of these controls."""
        lines = {(self.models.columns.plain(j),) for j in held.tolist()}
        return all(term in lines for terms in self.responses + self.assignments for term in terms)

    def pruned(self) -> "Terms":
        responses = [search.pruned(terms) for search, terms in zip(self.models.responses, self.responses)]
        assignments = [search.pruned(terms) for search, terms in zip(self.models.assignments, self.assignments)]
        return Terms(self.models, responses, assignments)

    def near_misses(self) -> list[Term]:
        """Terms for the top-up to balance: products of the most used columns, and the search's runners-up."""
        models, columns = self.models, self.models.columns
        uses = Counter([*columns_in(self.shared), *models.linear.tolist()])
        lines = [columns.plain(j) for j, _ in uses.most_common(_PAIRED)]
        count = int(np.clip(models.design.n // 50, 3, 100))
        missed = models.responses[0].runners_up(self.responses[0], count)
        return list(dict.fromkeys([*map(product, combinations_with_replacement(lines, 2)), *missed]))
