"""Intervals for the mean gap of one treated unit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError, listing, require_count
from causalhd.estimators.one_unit.study import Model, Study, described
from causalhd.inference import Estimate
from causalhd.learners.refit import Fit, least_squares
from causalhd.solvers.sample import Sample

Inference = Literal["auto", "holdout", "crossfit", "paper"]
PublishedVariance = Callable[[Array, Array], float]  # of the gaps before and after

HOLDOUT_BLOCKS, CROSSFIT_BLOCKS = 5, 3  # few, so that a block is long beside the dependence between periods
PERSISTENT_PANEL, PERSISTENT_UNIT = 0.7, 0.8  # autocorrelations above which a holdout undercovers
SHORT_HISTORY = 30  # periods; in fewer, a random walk can pass for stationary
# The t statistics of a linear trend that stationary series seldom reach: the treated unit's or the mean's; the median.
CLEAR_TREND, COMMON_TREND = 3.0, 2.0
_MOST_CORRELATION = 0.97  # removing its bias can take an autocorrelation past 1, where the formulas fail


def mean_gap(study: Study, model: Model, inference: Inference, published_variance: PublishedVariance) -> Estimate:
    """The mean effect on the treated unit after treatment, with the chosen kind of interval."""
    why: list[str] = []
    if inference == "auto":
        inference, why = _choose(study)
    fits = counterfactuals(study, model, inference)
    fit = _averaged(fits)
    before, after = np.split(study.y - fit.index, [study.before])
    if before.std() <= 1e-9 * study.y[: study.before].std():
        raise CausalError(
            f"Before treatment {study.treated!r} is an exact linear function of {listing(study.donors[fit.selected])}, "
            "so no error can be estimated. Leave copies and totals out of donors=, or allow fewer donors.",
            {"donors": study.donors.delete(fit.selected[np.abs(fit.coef).argmax()]).tolist()},
        )
    if inference == "holdout":
        effect = _holdout(study, model, after.mean())
    elif inference == "crossfit":
        effect = _crossfit(study, fits)
    elif study.after < 2:
        raise CausalError(
            "The published interval needs two treated periods. Use inference='auto'.",
            {"inference": "auto", "lags": None},
        )
    else:
        note = "The published interval is too short on dependent series; inference='auto' is not."
        effect = Estimate(after.mean(), covariance=np.array(published_variance(before, after)), notes=[note])
    return described(effect.described(why, {"Std. errors": inference}, inference=inference), study, model, fit)


def _autocorrelation(series: Array) -> Array:
    """At lag 1, about zero, with its small-sample bias removed."""
    r = (series[1:] * series[:-1]).sum(axis=0) / (series**2).sum(axis=0)
    return r + (1 + 3 * r) / len(series)


def _is_trending(series: Array) -> bool:
    """Noise hides a trend from the autocorrelation, yet the trend is what a long forecast gets wrong."""
    series = np.column_stack([series, (series / series.std(axis=0)).mean(axis=1)])
    series, time = series - series.mean(axis=0), np.arange(len(series)) - (len(series) - 1) / 2
    slopes = time @ series / (time @ time)
    noise = series - np.outer(time, slopes)
    if not noise.any(axis=0).all():
        return True
    rho = np.clip(_autocorrelation(noise), 0, _MOST_CORRELATION)
    t = np.abs(slopes) * np.sqrt((time @ time) * (1 - rho) / (1 + rho)) / noise.std(axis=0, ddof=2)
    return bool(max(t[0], t[-1]) > CLEAR_TREND or np.median(t) > COMMON_TREND)


def _choose(study: Study) -> tuple[Inference, list[str]]:
    series = np.column_stack([study.y, study.x])[: study.before]
    r = _autocorrelation(series - series.mean(axis=0))
    doubt = max(SHORT_HISTORY - study.before, 0) / (2 * SHORT_HISTORY)
    persistent = np.median(r) + doubt > PERSISTENT_PANEL or r[0] + doubt > PERSISTENT_UNIT
    found = f"(autocorrelation {r[0]:.2f} for the treated unit, median {np.median(r):.2f})"
    if persistent:
        return "crossfit", [f"The series look persistent {found}, so the interval is the cross-fitted one."]
    if _is_trending(series):
        return "crossfit", ["The series trend before treatment, so the interval is the cross-fitted one."]
    return "holdout", [f"The series do not look persistent {found}, so the error comes from held-out periods."]


def _holdout(study: Study, model: Model, estimate: float) -> Estimate:
    """Treat out-of-sample errors, with selection repeated, as a first-order autoregression."""
    blocks = np.array_split(np.arange(study.before), HOLDOUT_BLOCKS)
    errors = np.concatenate([study.gaps(model, block)[block] for block in blocks])
    rho = float(np.clip(_autocorrelation(errors), 0, _MOST_CORRELATION))

    def variance_of_mean(count: int) -> float:
        lags = np.arange(1, count)
        return (1 + 2 * (1 - lags / count) @ rho**lags) / count

    variance = np.mean(errors**2) * (variance_of_mean(study.before) + variance_of_mean(study.after))
    return Estimate(np.array(estimate), covariance=variance, df=max(2, study.before * (1 - rho) / (1 + rho)))


def counterfactuals(study: Study, model: Model, inference: Inference) -> list[Fit]:
    """The fits whose mean is the path without treatment: one, or for "crossfit" one for each block.

    Those are Chernozhukov, Wuthrich and Zhu's: each is corrected by its gap on a block that it did not see.
    """
    if inference != "crossfit":
        return [study.fit(model)]

    def refitted(sample: Sample, y: Array) -> Fit:  # shrunken slopes would leave part of a trend in the gaps
        return least_squares(sample, y, model(sample, y).selected)

    fits = []
    for block in _last_blocks(study):
        fit = study.fit(refitted, block)
        bias = (study.y - fit.index)[block].mean()
        fits.append(replace(fit, intercept=fit.intercept + bias, index=fit.index + bias))
    return fits


def _last_blocks(study: Study) -> Array:
    length = min(study.before // CROSSFIT_BLOCKS, study.after)
    return np.arange(study.before - CROSSFIT_BLOCKS * length, study.before).reshape(CROSSFIT_BLOCKS, length)


def _averaged(fits: list[Fit]) -> Fit:
    """Donors stay in their order of entry."""
    position, donors = pd.factorize(np.concatenate([fit.selected for fit in fits]))
    coef = np.bincount(position, np.concatenate([fit.coef for fit in fits])) / len(fits)
    return Fit(donors, float(np.mean([fit.intercept for fit in fits])), coef, np.mean([fit.index for fit in fits], 0))


def _crossfit(study: Study, fits: list[Fit]) -> Estimate:
    """A t-test on the scatter of the fits' own mean gaps."""
    effects = np.array([(study.y - fit.index)[study.before :].mean() for fit in fits])
    variance = (1 + _last_blocks(study).size / study.after) * effects.var(ddof=1) / CROSSFIT_BLOCKS
    note = f"The counterfactual path is the mean of {CROSSFIT_BLOCKS} fits, each corrected on periods that it left out."
    return Estimate(effects.mean(), covariance=variance, df=CROSSFIT_BLOCKS - 1, notes=[note])


def newey_west(lags: int | None, inference: Inference, study: Study) -> PublishedVariance:
    """Shi and Huang's variance, from the gaps after treatment alone."""
    if lags is not None:
        require_count("lags", lags, 0)
        if inference != "paper":
            raise CausalError(
                "lags= belongs to the published interval. Add inference='paper', or leave lags= out.", {"lags": None}
            )
        if lags >= study.after:
            raise CausalError(
                f"lags={lags} must be less than the number of treated periods, {study.after}.", {"lags": None}
            )
    most = int(study.after**0.25) if lags is None else lags

    def variance(_: Array, after: Array) -> float:
        if most == 0:
            return after.var(ddof=1) / len(after)
        gaps = after - after.mean()
        lagged = sum((1 - lag / (most + 1)) * (gaps[lag:] @ gaps[:-lag]) for lag in range(1, most + 1))
        return (gaps @ gaps + 2 * lagged) / len(gaps) ** 2

    return variance
