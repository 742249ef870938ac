"""Adjustment for thousands of codes or levels, each of which confounds too little for a lasso to see.

Fit the outcome and the treatment on all of them by least squares, and keep the fitted values as controls. A
regression on those few columns has the coefficient and the residuals of the regression on all, and weights that
balance them remove the same bias. The fits take some passes over the entries, and no matrix of all the columns.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.absorb import is_nested
from causalhd.errors import ConvergenceError, listing
from causalhd.learners.completion import independent_rows, is_plentiful
from causalhd.learners.focus import focus_of
from causalhd.learners.levels import LevelMeans, predicts
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.refit import projection_on
from causalhd.learners.samples import whole_sample
from causalhd.learners.union import arms_with_a_propensity, assignment_lasso, outcome_lasso
from causalhd.matrices import passes
from causalhd.solvers.projection import Projection

MANY_LEVELS = 200  # a factor with fewer enters as it stands, with its own effects in each arm
_LEAST_ROWS = 4  # for each level on average; with fewer, most levels would hold one arm only
_FOR_A_TEST, _FOR_A_FIT = 1e-3, 1e-7  # tolerances for the residual's correlation with the columns; a test needs less
_STEPS = 2000  # only a cap on the time: each is two passes over the entries
_NOTHING = 1e-6  # of a variable's standard deviation; a fit that adds less is rounding


def with_summaries(design: Design) -> Design:
    """Large factors are replaced by such columns. Other codes get them if they matter beyond the selected ones."""
    if not design.controls.code_rows.any():
        return design
    responses = design.responses
    factors = _large_factors(design, list(responses.values()))
    levels = np.any([np.zeros(design.p, dtype=bool), *factors.values()], axis=0)
    held = np.flatnonzero(~levels)[_chosen(design.without(levels) if factors else design)]
    base = projection_on(whole_sample(design), held)
    residuals = [base.residual(values) for values in responses.values()]
    summed = _to_sum_up(design, base, residuals, np.setdiff1d(np.arange(design.p), held), np.flatnonzero(levels))
    if len(summed) == 0:
        return design
    added = []
    for name, left in zip(responses, residuals):
        fitted = _fitted(design, base, summed, left, _FOR_A_FIT)
        if fitted.std() > _NOTHING * left.std():
            added.append((None, f"fit of {name} on {listing(factors) or 'the other codes'}", fitted))
    ready = design.with_columns(added)
    kept = np.isin(np.arange(ready.p), held) | (np.arange(ready.p) >= design.p)
    sampling = replace(design.sampling, summarised=(len(summed) - _within_clusters(design, factors)) / design.n)
    what = f"levels of {listing(factors)}" if factors else "unselected controls"
    if factors and len(summed) > np.count_nonzero(levels):
        what += " and other controls"
    note = f"All {len(summed):,} {what} are adjusted for, through their least-squares fits of {listing(responses)}."
    ready = replace(ready, kept=kept, sampling=sampling, notes=(*design.notes, note))
    return ready.without(np.pad(levels, (0, len(added))))


def less_codes(design: Design) -> Array:
    """The outcome less what the codes that are out of focus add to a regression on the treatment and the controls."""
    ready = with_summaries(with_count(design))
    columns = np.union1d(_chosen(ready), focus_of(ready))
    fit = whole_sample(ready).projection(columns, design.treatment.columns)
    slopes = fit.coefficients(design.y)[1][len(design.treatment.labels) :]
    unread = ~np.isin(ready.controls.positions[columns], design.controls.positions[focus_of(design)])
    return design.y - passes.combine(ready.x, columns, slopes * unread)


def with_count(design: Design) -> Design:
    """How many codes a row has. Sicker patients have more of every kind, though no single one shows it."""
    columns = np.flatnonzero(design.controls.codes & ~design.controls.of_factors)
    if len(columns) < MANY_LEVELS:
        return design
    shares = design.controls.code_rows[columns] / design.n
    # Each column is standardised, so this sums the codes as 0 and 1, less a constant.
    count = passes.combine(design.x, columns, np.sqrt(shares * (1 - shares)))
    if count.std() < _NOTHING:
        return design
    return design.with_columns([(None, "the number of codes", count)], kept=False)


def _large_factors(design: Design, responses: Sequence[Array]) -> dict[str, Array]:
    """The columns of each that matters, or that has so many rows for each level that it costs little."""
    controls, factors = design.controls, {}
    term_of = np.where(controls.of_factors, np.array(controls.encoder.term_of)[controls.positions], -1)
    for term in np.flatnonzero(np.bincount(term_of + 1)[1:] >= MANY_LEVELS):
        members = term_of == term
        means = LevelMeans(design, np.flatnonzero(members))
        centred = (values - means.shares @ values for values in responses)
        if _LEAST_ROWS * means.rank <= design.n and (
            is_plentiful(design, means.rank, by_arm=False)
            or design.kept[members].all()
            or any(predicts(means.fitted(values), values, means.shares, means.rank) for values in centred)
        ):
            factors[controls.at(np.flatnonzero(members)[:1]).terms[0]] = members
    return factors


def _chosen(design: Design) -> Array:
    """The controls that lassos choose for the outcome or the assignment."""
    part, fits = design.assignment, [outcome_lasso(design)]
    if part.levels:
        fits += [assignment_lasso(design, PlugIn(), arm) for arm in arms_with_a_propensity(len(part.levels))]
    else:
        fits += [plug_in_lasso(whole_sample(design), values, PlugIn(), kept=design.kept) for values in part.columns.T]
    return np.unique(np.concatenate([fit.selected for fit in fits]))


def _to_sum_up(design: Design, base: Projection, residuals: Sequence[Array], others: Array, levels: Array) -> Array:
    """All the `others` if there is room and they matter beyond the `levels` of large factors; else those levels."""
    count, by_arm = len(others) - len(levels), bool(design.assignment.levels)
    # A fit may use half of the rows. On more columns than its smallest arm has rows, it would separate the arms.
    room = independent_rows(design, design.assignment.columns[:, 0], by_arm) / (1 if by_arm else 2)
    if count == 0 or count > room or len(others) > design.n / 2:
        return levels
    if len(levels) and is_plentiful(design, count, by_arm=by_arm):
        return others
    for left in residuals:
        if len(levels):
            left = left - _fitted(design, base, levels, left, _FOR_A_TEST)
        if predicts(_fitted(design, base, others, left, _FOR_A_TEST), left, base.shares, count + 1):
            return others
    return levels


def _fitted(design: Design, base: Projection, columns: Array, residual: Array, tolerance: float) -> Array:
    """What the columns add to the fit `base`, whose residual is given."""
    from scipy.sparse.linalg import LinearOperator, lsqr  # slow to import

    root = np.sqrt(base.shares)

    def forward(coef: Array) -> Array:
        return root * base.residual(passes.combine(design.x, columns, coef))

    def backward(values: Array) -> Array:
        return passes.dots(design.x, columns, root * values)  # these are orthogonal to the base already

    operator = LinearOperator((design.n, len(columns)), forward, backward, dtype=float)
    coef, reason, *_ = lsqr(operator, root * residual, atol=tolerance, btol=tolerance, conlim=0, iter_lim=_STEPS)
    if reason == 7:  # lsqr's code for running out of steps
        raise ConvergenceError(
            "The least-squares fit on the codes did not converge. Use absorb= for factors with many levels."
        )
    return forward(coef) / root


def _within_clusters(design: Design, factors: dict[str, Array]) -> int:
    """Levels that lie within clusters take nothing from the clusters' scores."""
    if design.clusters is None:
        return 0
    each = (np.flatnonzero(members) for members in factors.values())
    return sum(len(own) for own in each if is_nested(LevelMeans(design, own).labels, design.clusters))
