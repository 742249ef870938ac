"""The searches that a design needs, and what they find."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.learners.search.columns import Columns, WithinColumns
from causalhd.learners.search.search import CANDIDATES, Search, ridge_logit, seeds_of
from causalhd.learners.search.terms import Term, columns_in, product, raw
from causalhd.learners.union import absorbed_inflation
from causalhd.matrices import passes
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample

_PAIRED = 20  # columns, whose 210 squares and products the top-up balances
_ABSORBED_CANDIDATES = 6  # in the look for nonlinearity; each must have the fixed effects taken out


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
    def of(
        cls,
        design: Design,
        sample: Sample,
        linear: Array,
        by_arm: bool,
        effect: float = 0.0,
        outcome_index: Array | None = None,
    ) -> "Models":
        """With `by_arm` effects may differ between rows, and the assignment is modelled by logits.

        `effect` is the estimate with linear controls, which matters only with an instrument. An `outcome_index`
        replaces the linear fit of the outcome.
        """
        part = design.assignment
        indicated, assigned = [], list(part.columns.T)
        if part.levels:
            # By size and then first row, so that no answer depends on the arms' labels.
            _, first, sizes = np.unique(part.arm, return_index=True, return_counts=True)
            indicated = np.lexsort((first, sizes)).tolist()
            if len(indicated) == 2:  # one indicator tells them apart
                indicated = indicated[:1]
            assigned = [(part.arm == k).astype(float) for k in indicated]
        elif design.instrument and len(assigned) > 1:
            # Terms that predict an instrument in directions which the first stage does not use would only weaken it.
            controls = Projection(sample.x, sample.shares, linear)
            left = controls.residual(part.columns)
            assigned = [part.columns @ Projection(left, sample.shares).coefficients(design.d)[1]]
        responses = [design.y]
        if design.instrument:
            # A coefficient needs the controls' own path to the outcome, and nothing of their path to take-up.
            responses = [design.y, design.d] if by_arm else [design.y - effect * design.d]
        if design.absorbed.rank:
            indices, columns = dict[int, Array](), _before_absorbing(design, assigned)
        else:
            indices = _indices(design, sample, linear, assigned) | ({} if outcome_index is None else {0: outcome_index})
            columns = Columns(sample, list(indices.values()), assigned)
            columns.unsearched = np.flatnonzero(design.summaries)
        own, seeds = range(columns.first_arm, columns.count), seeds_of(columns, linear)
        arm_seeds = [(factor,) for j in own for factor in _both_ways(columns, j)] if by_arm else []
        # A bend in the propensity of one arm alone is fitted where that arm is rarest, and then extrapolated.
        common = [j for j, which in enumerate(indices, columns.p) if which > 0]
        kept = raw([*own, *linear])
        return cls(
            design,
            linear,
            columns,
            indicated if by_arm else [],
            [Search(columns, y, kept, arms=by_arm, seeds=seeds + arm_seeds, common=common) for y in responses],
            [Search(columns, d, raw(linear), logistic=bool(part.levels), seeds=seeds) for d in assigned],
            indices,
        )

    @property
    def arm_terms(self) -> list[Term]:
        return [(self.columns.plain(self.columns.first_arm + k),) for k in range(len(self.indicated))]

    def applies(self, terms: list[Term]) -> Array:
        """Arms x terms: whether the term's arm factors are all 1 in that arm."""
        arms = range(len(self.design.assignment.levels))
        own = [self.indicated.index(k) if k in self.indicated else -1 for k in arms]
        return np.array([self.columns.applies_in(terms, k) for k in own])

    def look_nonlinear(self) -> bool:
        """Whether any term improves on the lasso's models, which have their own slopes in each arm."""
        slopes = [line + arm for arm in self.arm_terms for line in raw(self.linear)]
        responses = [replace(search, kept=[*search.kept, *slopes]) for search in self.responses]
        count = _ABSORBED_CANDIDATES if self.design.absorbed.rank else CANDIDATES
        return any(search.finds_anything(count) for search in responses + self.assignments)

    def search(self) -> "Terms":
        responses = [search.run() for search in self.responses]
        offered = self.columns.without_arms(term for terms in responses for term in terms)
        return Terms(self, responses, [search.run(offered, brief=True) for search in self.assignments])


def _indices(design: Design, sample: Sample, linear: Array, assigned: list[Array]) -> dict[int, Array]:
    """The linear fits of the outcome and of the assignment (of its first three columns), in which a bend may lie."""
    linear = linear[~design.summaries[linear]]
    if len(linear) < 2:
        return {}
    slopes = Projection(sample.x, sample.shares, linear, np.column_stack(assigned)).coefficients(design.y)[1]
    indices = [passes.combine(sample.x, linear, slopes[len(assigned) :])]
    for values in assigned[:3]:
        if design.assignment.levels:
            indices.append(ridge_logit(sample, values, np.asfortranarray(sample.x[:, linear])))
        else:
            indices.append(Projection(sample.x, sample.shares, linear).fitted(values))
    return {k: index for k, index in enumerate(indices) if sample.spread(index) > 1e-9 * np.abs(index).max()}


def _before_absorbing(design: Design, assigned: list[Array]) -> Columns:
    """A step in a demeaned control is not the demeaned step, so terms are made from the controls as they stood."""
    x = np.zeros((design.n, design.p), order="F")
    for j in np.flatnonzero(~design.controls.derived).tolist():
        x[:, j] = design.standardised(j)
    sample = Sample(x, design.weights, design.clusters)
    return WithinColumns(sample, assigned, design.absorbed.remove, absorbed_inflation(design) ** 2)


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
        uses = Counter([*columns_in(self.shared), *models.linear[~models.design.summaries[models.linear]].tolist()])
        lines = [columns.plain(j) for j, _ in uses.most_common(_PAIRED)]
        count = int(np.clip(models.design.n // 50, 3, 100))
        missed = models.responses[0].runners_up(self.responses[0], count)
        return list(dict.fromkeys([*map(product, combinations_with_replacement(lines, 2)), *missed]))
