"""The average over models in a pool of terms, each weighted by its posterior chance: a spike and some slabs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.learners.search.evidence import overstatement
from causalhd.learners.search.search import MOST_PER_ROW, Search
from causalhd.learners.search.stepwise import sweep, unit_scales
from causalhd.learners.search.terms import Term
from causalhd.parallel import generator

# The prior variances that a coefficient may have, in units of its squared error were it alone: from none, through
# barely visible, to as good as free.
_VARIANCES = np.array([0, 4, 32, 256, 4096, 1e6])
_PRIOR = np.array([4, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16])  # Dirichlet counts for those: most terms idle, few are large
# Lesser terms take only the first few. The search would have found a large one, unless the data cannot tell it from
# a term that was found, as where an arm is absent; and there it would only add noise.
_LESSER = 4
_RUNNERS_UP = 60  # the best products that the search left out, each with its family
# Runners-up were picked for looking good, so their chances cannot be learnt from them: about one in 100 is in.
_RUNNER_UP_CHANCES = _PRIOR * [50, 1, 1, 1, 1, 1]
_ARMS, _FOUND, _RUNNER_UP = range(3)  # the groups of terms, before any families
_SCANS, _BURN_IN = 60, 10  # few will do, since the chain starts at the search's optimum and each scan gives a mean


class Average(NamedTuple):
    """The fit is `level + (terms - centres) @ coef`; for a logit, its log odds."""

    terms: list[Term]
    centres: Array
    level: float
    coef: Array
    covariance: Array


@kernel
def _scan(swept: Array, held: Array, variances: Array, overstated: Array, chances: Array, first: int) -> None:
    """Draw each term's prior variance given the others', from the term `first` on.

    `held` has each one's position in `variances`. `swept` is the Gram matrix, response last, with the terms that have
    a variance swept in at a ridge of its inverse. `chances` are the log prior chances plus Gumbel noise.
    """
    for j in range(first, len(held)):
        precision, score = swept[j, j], swept[j, -1]  # given the others
        if held[j]:
            precision, score = -1 / precision - 1 / variances[held[j]], -score / precision
        drawn, best = 0, chances[j, 0]
        for k in range(1, len(variances)):
            growth = 1 + variances[k] * precision
            value = chances[j, k] + (score * score * variances[k] / growth / overstated[j] - np.log(growth)) / 2
            if value > best:
                drawn, best = k, value
        if drawn != held[j] and held[j]:
            sweep(swept, j, -1.0)
            swept[j, j] -= 1 / variances[held[j]]
        if drawn != held[j] and drawn:
            swept[j, j] += 1 / variances[drawn]
            sweep(swept, j, 1.0)
        held[j] = drawn


def averaged(search: Search, found: list[Term], peers: Sequence[Term], families: Sequence[Sequence[Term]]) -> Average:
    """Over the terms `found`, their `peers`, some `families` of lesser terms, and the runners-up.

    How often the terms of a family matter, and how much, is learnt from that family. The arms' own levels always stay.
    """
    columns, n, working = search.columns, search.columns.sample.n, search.working(found)
    arms = [term for term in search.kept if term[-1].column >= columns.first_arm]
    groups = {_ARMS: arms, _FOUND: [*search.kept, *found, *peers]} | dict(enumerate(families, _RUNNER_UP + 1))
    group_of: dict[Term, int] = {}
    for number, members in (groups | {_RUNNER_UP: search.runners_up(found, _RUNNERS_UP)}).items():
        group_of |= {term: number for term in members if term and term not in group_of}
    terms, group = list(group_of), np.array(list(group_of.values()))
    fitted, weights, residual = len({*search.kept, *found}), working.weights, working.residual
    moments = means, covariance = columns.covariance(terms, weights, working.response)
    overstated = overstatement(columns, terms, moments, fitted, working, residual, MOST_PER_ROW)

    unshrunk = n / max(n - fitted - 1, 1)
    noise = 1.0 if search.logistic else max(unshrunk * weights @ residual**2, 1e-12)
    unit = unit_scales(covariance)
    unit[-1] = np.sqrt(n / noise)
    meat = columns.score_products(terms, means[:-1], weights * residual) * np.outer(unit[:-1], unit[:-1])
    coef, spread = _posterior(covariance * np.outer(unit, unit), meat * unshrunk * n / noise, group, fitted, overstated)

    centre, size = 0.0, 1.0
    if not search.logistic:  # its working response is in standard units
        centre, size = columns.sample.shares @ search.y, columns.sample.spread(search.y)
    scale = size * unit[:-1] / unit[-1]
    return Average(terms, means[:-1], centre + size * means[-1], scale * coef, spread * np.outer(scale, scale))


def _posterior(gram: Array, meat: Array, group: Array, fitted: int, overstated: Array) -> tuple[Array, Array]:
    """The mean and covariance of the coefficients, by Gibbs sampling. `gram` is overwritten.

    Within a model the covariance is a sandwich, so that it allows for weights, clusters and uneven noise.
    """
    held, sizes = np.where(np.arange(len(group)) < fitted, len(_VARIANCES) - 1, 0), len(_VARIANCES)
    for j in np.flatnonzero(held).tolist():
        gram[j, j] += 1 / _VARIANCES[-1]
        sweep(gram, j, 1.0)
    rng, always = generator(0), np.count_nonzero(group == _ARMS)
    means, within = [], np.zeros_like(meat)
    for scan in range(_SCANS):
        counts = np.bincount(group * sizes + held, minlength=(group.max() + 1) * sizes).reshape(-1, sizes)
        prior = np.log(rng.gamma(_PRIOR + counts) + 1e-300)[group]  # a Dirichlet draw, up to a constant
        prior[group == _RUNNER_UP] = np.log(_RUNNER_UP_CHANCES)
        prior[group > _FOUND, _LESSER:] = -np.inf
        _scan(gram, held, _VARIANCES, overstated, prior + rng.gumbel(size=prior.shape), always)
        if scan >= _BURN_IN:
            model = np.ix_(held > 0, held > 0)
            bread = gram[:-1, :-1][model]
            within[model] += bread @ (meat[model] + np.diag(1 / _VARIANCES[held[held > 0]])) @ bread
            means.append(gram[:-1, -1] * (held > 0))
    return np.mean(means, axis=0), within / len(means) + np.cov(means, rowvar=False)
