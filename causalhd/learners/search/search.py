"""The search: fit, move the steps, offer candidates, step; until a pass gains nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design.columns import standardise
from causalhd.learners.search.candidates import candidates, pairs, parents_of
from causalhd.learners.search.columns import Columns
from causalhd.learners.search.evidence import Working, overstatement
from causalhd.learners.search.stepwise import stepwise
from causalhd.learners.search.terms import STEP, Factor, Term, product
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Logistic
from causalhd.solvers.newton import Newton
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.sample import Sample

MOST_TERMS = 250  # a pass costs their square
FAMILIAR_PRICE = 11.0  # of a term whose columns are all in use already, which are far fewer to choose from
MOST_PER_ROW = 4.0  # of t^2, as from a residual of two standard deviations; so a term needs four or five rows
CANDIDATES = 60  # in a pass. Few of them enter, and their Gram matrix is most of its cost
_SEEDS = 30  # each costs a histogram in every pass
_CLEARLY = 4  # times its price, which is twice the t statistic


def seeds_of(columns: Columns, linear: Array) -> list[Term]:
    """The first parents: columns that a lasso chose."""
    return [(columns.plain(j),) for j in linear[~np.isin(linear, columns.unsearched)][:_SEEDS].tolist()]


def ridge_logit(sample: Sample, y: Array, matrix: Array) -> Array:
    """The index of a logit with the penalty |b|^2 / 2 on unit-variance columns, so that it always exists.

    The column-major `matrix` is standardised in place.
    """
    standardise(matrix, sample.shares * len(matrix))
    problem = Newton(Sample(matrix, sample.shares), Logistic(y))
    minimise(problem, Penalty(np.zeros(matrix.shape[1]), 1 / sample.n))
    return problem.index


@dataclass(frozen=True)
class Search:
    """A model of `y` in the terms `kept` and whichever terms are worth their price."""

    columns: Columns
    y: Array
    kept: Sequence[Term]
    logistic: bool = False
    arms: bool = False  # terms may hold an arm's indicator
    seeds: Sequence[Term] = ()  # parents beside the model's own terms
    common: Sequence[int] = ()  # columns that never share a term with an arm's indicator

    @property
    def price(self) -> float:
        """The t^2 that a term of one factor must reach: the largest of p by chance, and 6 for the choice of a knot."""
        return 2 * np.log(max(self.columns.p, 20)) + 6

    def finds_anything(self, count: int = CANDIDATES) -> bool:
        """One pass over `count` candidates, at a price that linear data rarely reach and wild rows never do."""
        price = 2 * np.log(max(self.columns.p, 10) * max(len(self.seeds), 4)) + 9
        working = self.working([])
        offered = self._candidates([], working, count) + pairs(
            self.columns, working.residual, working.weights, 1 + count // 15
        )
        return bool(self._step([], offered, working, price, familiar=price, most_per_row=1))

    def run(self, offered: Sequence[Term] = (), *, brief: bool = False) -> list[Term]:
        """Some terms are `offered` in every pass. A `brief` search suits an assignment, which says less."""
        turns, count = (4, CANDIDATES) if brief else (12, 100)  # passes, and candidates in each
        terms, error = list[Term](), np.inf
        for turn in range(turns):
            terms = terms if self.logistic else self._with_steps_moved(terms)
            working = self.working(terms)
            before, error = error, np.log(working.weights @ working.residual**2 + 1e-18)
            if turn > 2 and not self.logistic and self.columns.sample.n * abs(before - error) < FAMILIAR_PRICE:
                break
            found = self._candidates(terms, working, count)
            if turn < 2:
                found += pairs(self.columns, working.residual, working.weights, 10)
            terms, previous = self._step(terms, [*offered, *found], working, self.price, FAMILIAR_PRICE), terms
            if set(terms) == set(previous) and turn:
                break
        return self._step(terms, [], self.working(terms), self.price, FAMILIAR_PRICE)

    def pruned(self, terms: list[Term]) -> list[Term]:
        """Only the terms that are clearly needed."""
        return self._step(terms, [], self.working(terms), _CLEARLY * self.price, _CLEARLY * FAMILIAR_PRICE)

    def runners_up(self, terms: list[Term], count: int) -> list[Term]:
        return self._candidates(terms, self.working(terms), count)

    def index(self, terms: Sequence[Term]) -> Array:
        """The fit on every row; for a logit, its log odds."""
        if self.logistic:
            return ridge_logit(self.columns.sample, self.y, self.columns.matrix([*self.kept, *terms]))
        return self.columns.projection([*self.kept, *terms]).fitted(self.y)

    def working(self, terms: Sequence[Term]) -> Working:
        """In standard units of `y`; for a logit, Newton's step."""
        sample, index = self.columns.sample, self.index(terms)
        if not self.logistic:
            unit = sample.spread(self.y)
            return Working(sample.centred(self.y) / unit, (self.y - index) / unit, sample.shares, False)
        chance = 1 / (1 + np.exp(-index.clip(-30, 30)))
        # The floor keeps one surprising row from having an enormous residual.
        curvature = np.maximum(chance * (1 - chance), min(0.01, sample.spread(self.y) ** 2 / 10))
        residual = (self.y - chance) / curvature
        return Working(index + residual, residual, sample.shares * curvature, True)

    def _candidates(self, terms: list[Term], working: Working, count: int) -> list[Term]:
        parents, first_arm = list(dict.fromkeys([*parents_of(terms), *self.seeds])), self.columns.first_arm
        found = candidates(self.columns, parents, working.residual, working.weights, count, arms=self.arms)
        return [term for term in found if term[-1].column < first_arm or all(f.column not in self.common for f in term)]

    def _step(
        self,
        terms: list[Term],
        offered: list[Term],
        working: Working,
        price: float,
        familiar: float,
        most_per_row: float = MOST_PER_ROW,
    ) -> list[Term]:
        """Stepwise regression twice: at the plain prices, to see the noise; then at prices raised where it is large."""
        columns, sample, forced = self.columns, self.columns.sample, len(self.kept)
        pool = [term for term in dict.fromkeys([*terms, *offered]) if term]
        uses, current = Counter(j for term in terms for j in {f.column for f in term}), set(terms)
        prices = np.zeros(forced + len(pool))
        for k, term in enumerate(pool, forced):
            known = all(uses[f.column] > (term in current) for f in term)
            prices[k] = ((familiar if known else price) + 2 * (len(term) - 1)) * columns.price_factor
        ones = self.y[sample.rows].sum()
        information = min(ones, sample.n - ones) if self.logistic else sample.n
        most = int(min(max(5, information // 10), MOST_TERMS))  # the usual ten rows, or events, for a parameter
        every, start = [*self.kept, *pool], forced + len(terms)
        moments = means, covariance = columns.covariance(every, working.weights, working.response)
        rich, coef = stepwise(covariance, prices, forced, start, most, sample.n, self.logistic)
        if not terms and not (rich >= forced).any():
            return []  # prices can only rise
        noise = working.response - columns.combine([every[k] for k in rich], coef) - (means[-1] - means[rich] @ coef)
        prices *= overstatement(columns, every, moments, start, working, noise, most_per_row)
        chosen, _ = stepwise(covariance, prices, forced, start, most, sample.n, self.logistic)
        return [every[k] for k in chosen[chosen >= forced]]

    def _with_steps_moved(self, terms: list[Term]) -> list[Term]:
        """Move each step, in all terms that share it, to the threshold of least squared error."""
        columns, shares = self.columns, self.columns.sample.shares
        steps = {(f.column, f.knot): None for term in terms for f in term if f.kind == STEP}
        steps = {step: None for step in steps if not columns.binary[step[0]]}
        if not steps:
            return terms
        projection = columns.projection([*self.kept, *terms])
        residual, coef = projection.residual(self.y), projection.coefficients(self.y)[1][len(self.kept) :]
        del projection
        terms = list(terms)
        for j, knot in steps:
            up = Factor(j, STEP, knot)
            uses = [(k, f) for k, term in enumerate(terms) for f in term if f in (up, up.turned())]
            rests = [tuple(other for other in terms[k] if other != f) for k, f in uses]
            jump = columns.gross.combine(rests, np.array([-coef[k] if f.down else coef[k] for k, f in uses]))
            column = columns.column(j)
            residual, order = residual + jump * (column > knot), np.argsort(column)
            values = column[order]
            cost = np.cumsum((shares * jump * (2 * residual - jump))[order])[:-1]  # of leaving the first rows off
            cost[values[1:] - values[:-1] < 1e-7] = np.inf
            best = int(np.argmax(cost <= cost.min() + 1e-9 * (shares @ jump**2)))
            now = int(np.searchsorted(values, knot, side="right")) - 1
            if cost[best] < cost[now] - 1e-9 * (shares @ jump**2):
                up = Factor(j, STEP, float(values[best : best + 2].mean()))
                for k, f in uses:
                    terms[k] = product(up._replace(down=f.down) if other == f else other for other in terms[k])
            residual = residual - jump * (column > up.knot)
        return list(dict.fromkeys(terms))
