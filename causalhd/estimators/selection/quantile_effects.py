"""The quantile effects of `lasso_aipw`, once its controls and weights are settled."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError, listing
from causalhd.inference import Estimate
from causalhd.inference.anderson_rubin import WEAK_F
from causalhd.inference.corrections import covariance_of
from causalhd.overlap import effective_sizes
from causalhd.parallel import generator
from causalhd.scores.distribution import EventEffects, Quantiles, distributions, thresholds

DECILES = np.arange(1, 10) / 10
LEAST_VALUES = 20  # distinct outcomes; on fewer, a quantile moves in jumps and its error is not normal
LEAST_BEYOND = 5  # effective rows of each arm beyond a quantile


def quantile_effects(design: Design, effects: EventEffects, quantiles: Any, grid: Any, seed: int) -> Estimate:
    """Estimate both distribution functions on grids of thresholds, invert them, and subtract."""
    sampling = design.sampling
    levels = DECILES if quantiles is None else _numbers("quantiles", quantiles, 0, 1)
    outcomes = [design.y[design.d == k] for k in (0, 1)]
    values = min(len(np.unique(own)) for own in outcomes)
    if values < 2 or len(np.unique(design.y)) < LEAST_VALUES:
        raise CausalError(
            f"Quantile effects need {LEAST_VALUES} distinct values of {design.outcome!r}, and one arm has {values}. "
            f"Compare means instead, or the shares below a value.",
            *_averages(design),
        )
    facts = _first_stage(effects, design, sampling) if design.instrument else {}
    if grid is None:
        # Interpolation errs by the square of the spacing, which must shrink as the standard error does.
        count, edge = max(40, int(4 * design.n**0.25)), min(0.01, levels.min() / 4, (1 - levels.max()) / 4)
        spaced = np.linspace(edge, 1 - edge, count)
        grids = [thresholds(own, effects.weights[design.d == k], spaced) for k, own in enumerate(outcomes)]
    else:
        grids = [np.sort(_numbers("grid", grid, -np.inf, np.inf))] * 2
    cdfs = distributions(effects, design.y, design.d, grids, sampling)
    if grid is not None:
        _require_within(cdfs.params.reshape(2, -1), levels)
    inverse = Quantiles(grids, [(own.min(), own.max()) for own in outcomes], levels)
    every = inverse.effects(cdfs, sampling, generator(seed))
    sound, notes = _sound_levels(design, effects, every, levels, asked=quantiles is not None)
    estimate = every.combined(
        np.eye(len(levels))[sound], [f"{design.treatment.labels[0]} q{q:g}" for q in levels[sound]]
    )
    names = design.treatment.levels
    curves = {
        "arm": np.repeat(names, [len(own) for own in grids]),
        "threshold": np.concatenate(grids),
        "cdf": cdfs.params,
        "std_err": np.sqrt(covariance_of(cdfs, sampling).diagonal()),
    }
    by_arm = {name: own[0, sound] for name, own in zip(names, inverse.by_arm(cdfs.params))}
    return replace(estimate, weights=effects.weights, final_weights=effects.final).described(
        notes, facts, quantiles=pd.DataFrame(by_arm, pd.Index(levels[sound], name="quantile")), cdf=pd.DataFrame(curves)
    )


def _numbers(option: str, given: Any, low: float, high: float) -> Array:
    try:
        numbers = np.atleast_1d(np.asarray(given, dtype=float))
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if (
        numbers.ndim > 1
        or not 0 < len(np.unique(numbers)) == len(numbers)
        or not (low < numbers.min() <= numbers.max() < high)
    ):
        raise CausalError(f"{option}= must be a list of distinct numbers between {low:g} and {high:g}, not {given!r}.")
    return numbers


def _averages(design: Design) -> list[dict[str, object]]:
    """The remedy where no quantile has an interval."""
    return [{"estimand": "late" if design.instrument else "ate", "quantiles": None, "grid": None}]


def _first_stage(effects: EventEffects, design: Design, sampling: Sampling) -> dict[str, str]:
    take_up = effects([design.d])
    strength = take_up.params[0] ** 2 / max(covariance_of(take_up, sampling)[0, 0], 1e-12)
    if strength < WEAK_F:
        raise CausalError(
            f"The instrument {design.assignment.name!r} is weak (first-stage F = {strength:.1f}), so the compliers' "
            "quantiles have no reliable interval. Their average effect has one that allows for it.",
            *_averages(design),
        )
    return {"First-stage F": f"{strength:,.1f}"}


def _require_within(cdfs: Array, levels: Array) -> None:
    low, high = cdfs.min(axis=1).max(), cdfs.max(axis=1).min()
    if levels.min() < low or levels.max() > high:
        raise CausalError(
            f"On this grid= the distribution functions run only from {low:.2f} to {high:.2f}. Widen it, or ask "
            "for quantiles= within that range."
        )


def _sound_levels(
    design: Design, effects: EventEffects, estimate: Estimate, levels: Array, *, asked: bool
) -> tuple[Array, list[str]]:
    """The quantiles that have an interval. Any other is refused if it was asked for, else left out with a note."""
    assert estimate.covariance is not None
    rows = effective_sizes(design.treatment.arm, effects.weights).min()
    is_extreme = rows * np.minimum(levels, 1 - levels) < LEAST_BEYOND
    is_exact = estimate.covariance.diagonal() < 1e-16 * design.y.var()
    faults = {
        f"an arm has fewer than {LEAST_BEYOND} effective rows beyond": is_extreme,
        f"both arms have a point mass of {design.outcome!r} at": is_exact,
    }
    sound = ~np.any(list(faults.values()), axis=0)
    notes = [
        f"There is no interval where {why} the quantile: {listing(levels[at], 9)}."
        for why, at in faults.items()
        if at.any()
    ]
    if notes and (asked or not sound.any()):
        raise CausalError(f"{' '.join(notes)} Choose other quantiles=.", {"quantiles": None}, *_averages(design))
    return sound, notes
