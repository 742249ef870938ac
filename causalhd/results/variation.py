"""How the effect varies, from any fit that has a score: the scores, their projection, and a ranking's worth."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from causalhd.arrays import Array
from causalhd.design.sizes import require_enough
from causalhd.errors import CausalError, listing, nearest, require_between
from causalhd.inference.estimate import stacked
from causalhd.parallel import generator
from causalhd.results.effects import Effects
from causalhd.results.fitted import Fitted
from causalhd.results.groups import refuse_own_predictions, require_score
from causalhd.results.ranking_tables import Rate, by_contrast, is_terms, regressors
from causalhd.results.suggestions import refitting
from causalhd.scores.heterogeneity import projected, rank_weighted

DECILES = tuple(k / 10 for k in range(1, 10))


def contrasts_named(result: Fitted, effect: str | None) -> dict[Any, int]:
    """The position of one contrast, or of each, for a verb that gives intervals."""
    if result.estimate.weak is not None:
        raise CausalError(
            "The first stage is too weak to say how the effect varies. The average has an interval. "
            "Try: result.conf_int()"
        )
    labels = list(result.params.index)
    if effect is not None and effect not in labels:
        raise CausalError(
            f"There is no effect {effect!r}.{nearest(effect, labels)} They are: {listing(labels)}. "
            "Leave effect= out for all."
        )
    return {label: k for k, label in enumerate(labels) if effect in (None, label)}


def score_parts(result: Fitted, column: int) -> tuple[Array, Array]:
    """The estimate as the ratio of two sums over the rows."""
    estimate = result.estimate
    assert estimate.influence is not None and estimate.slope is not None
    slope = np.broadcast_to(estimate.slope.reshape(result.nobs, -1), estimate.influence.shape)[:, column]
    slope, influence = slope / slope.mean(), estimate.influence[:, column]
    return influence + slope * (estimate.params[column] - influence.mean()), slope


def population_scores(result: Fitted, column: int, verb: str) -> Array:
    """Each row's score, where every row counts in the estimand as much as its weight. A refusal ends with `verb`."""
    for_everyone = {"method": "auto", "estimand": "ate"}, {"method": "causal_forest", "estimand": "late"}
    require_score(result, verb, *for_everyone)
    numerator, slope = score_parts(result, column)
    if not np.allclose(slope, result._weights):
        raise CausalError(
            f"Scores are for the whole population, not the {result.estimand!r}. Fit the 'ate', or a forest's 'late'."
            + refitting(result, verb, {"estimand": "ate"}, *for_everyone)
        )
    return numerator / slope


def _regressors(result: Fitted, given: Any) -> tuple[list[str], Array]:
    names, columns = regressors(result.design, given)
    if not is_terms(given):
        for values in columns.T:
            refuse_own_predictions(result, values)
    return names, columns


def best_linear_projection(result: Fitted, on: Any, effect: str | None) -> Effects:
    require_score(result, f".best_linear_projection({on!r})" if is_terms(on) else "")
    contrasts, shifts, estimates = contrasts_named(result, effect), result.estimate.shift, []
    names, columns = _regressors(result, on)
    for k in contrasts.values():
        own = projected(*score_parts(result, k), columns, result._weights, result.design.clusters)
        if result.design.absorbed.rank or result.design.kept.any():  # its own jackknife misses fixed effects
            own = replace(own, inflation=result.estimate.inflation_of([k]))
        estimates.append(replace(own, shift=None if shifts is None else np.append(shifts[k], np.zeros(len(names)))))
    labels, df = by_contrast(contrasts, ["Intercept", *names]), result.df_resid
    sampling = replace(result.sampling, weights=result._weights, small_sample=True)
    title = f"Best linear projection of the effect of {', '.join(contrasts)}"
    notes = ["These intervals are for the population, not only for these rows."] if result.target == "sample" else []
    return Effects(replace(stacked(estimates), labels=labels, df=df), sampling, title, notes, result.seed)


def rank_average_effect(
    result: Fitted,
    priority: Any,
    q: Sequence[float],
    effect: str | None,
    scores_of: Callable[[int], Array],
    ranked_by_the_rest: Callable[[Array], Array],
) -> Rate:
    """Without a `priority`, `ranked_by_the_rest(rows)` ranks half of the rows from the other half."""
    contrasts, design, rng = contrasts_named(result, effect), result.design, generator(result.seed, 7)
    shares = np.atleast_1d(q)
    for share in shares.tolist():
        require_between("q", share, 0, 1 + 1e-12)
    if design.sampling.crossed is not None:
        raise CausalError(
            "This error comes from random halves of the clusters, which two-way clusters do not have. "
            "Use best_linear_projection() on the priority."
        )
    scores = {k: scores_of(k) for k in contrasts.values()}
    units = np.arange(design.n) if design.clusters is None else design.clusters
    rows, notes = np.ones(design.n, dtype=bool), []
    if priority is None:
        rows = (rng.permutation(units.max() + 1) <= units.max() // 2)[units]
        require_enough(design, rows, " in the half that is ranked")
        priorities = {"": ranked_by_the_rest(rows)}
        notes.append(f"A model learnt from the other half ranked the {rows.sum():,} rows evaluated here.")
    else:
        given = priority if isinstance(priority, Mapping) else {"": priority}
        priorities = {str(name): _priority(result, values) for name, values in given.items()}
    if not 0 < len(priorities) < 3 or any(np.ptp(values) == 0 for values in priorities.values()):
        raise CausalError("Give one priority, or a dict of two. Each must differ between rows.")
    units = np.unique(units[rows], return_inverse=True)[1]
    answers = {}
    for name, k in contrasts.items():  # the same halves serve each, which gives the covariance between them
        ranks = [values[:, k] for values in priorities.values()]
        answers[name] = rank_weighted(scores[k][rows], result._weights[rows], units, ranks, shares, copy.deepcopy(rng))
    df = np.inf if design.clusters is None else float(units.max())
    return Rate.of(list(priorities), answers, shares, df, notes, result.seed)


def _priority(result: Fitted, given: Any) -> Array:
    """The same column for each contrast."""
    names, values = _regressors(result, given)
    if len(names) != 1:
        raise CausalError(f"A priority is one number for each row, not {len(names)}.")
    return values.repeat(len(result.params), axis=1)
