"""From a method's plain score to the errors that are reported. Every small-sample correction is made here."""

from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design.absorb import is_nested
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError
from causalhd.inference.estimate import Estimate, stacked
from causalhd.inference.few_units import Allowance, allowances
from causalhd.inference.jackknife import MOST_LEVERAGE
from causalhd.inference.residuals import Residuals, mean_fit
from causalhd.inference.skew import tilts

_FEW_LEVELS = 0.05  # fixed effects for each row, up to which they need no allowance of their own
MARGIN_DF = 20  # leave-one-out residuals already allow for as few degrees of freedom as these
_MANY_CLUSTERS, _CLUSTERS_PER_PARAMETER = 5000, 100  # beyond both, the allowance is slow and under 1%
MOST_UNSEEN = 0.25  # of the variance; other clusters cannot stand in for more
_MOST_UNSEEN_IN_ROWS = 0.9  # a row alone at a rare level is ordinary, and as noisy as the others


class NoInterval(CausalError):
    """The estimate rests on a unit whose noise the data cannot show."""


def corrected(estimate: Estimate, sampling: Sampling) -> Estimate:
    """The estimate with its covariance and degrees of freedom. One that has a covariance already keeps it."""
    if estimate.arm_means is not None:
        estimate = replace(estimate, arm_means=corrected(estimate.arm_means, sampling))
    if not sampling.small_sample:
        estimate = replace(estimate, shift=None)
    if estimate.influence is None or estimate.covariance is not None:
        return replace(estimate, residuals=None, explained=None)
    if sampling.in_sample and estimate.explained is not None:
        return _given_the_controls(estimate, sampling)
    df, tilt, residuals = estimate.df, None, estimate.residuals
    left_out = _leaves_rows_out(estimate, sampling)
    if left_out:
        estimate = _rows_left_out(estimate)
    if sampling.small_sample and sampling.summarised:
        estimate = _inflated_by(estimate, np.full((len(sampling.weights), 1), (1 - sampling.summarised) ** -0.5))
    if sampling.small_sample and estimate.jackknifed:
        count = np.inf if sampling.clusters is None else sampling.clusters.max() + 1
        # The jackknife has (G - 1) / G for the sandwich's G / (G - 1).
        estimate = _inflated_by(estimate, np.full((len(sampling.weights), 1), 1 - 1 / count))
    elif sampling.small_sample and sampling.clusters is not None:
        factors, cluster_df = _for_clusters(residuals or _as_means(estimate, sampling), left_out, sampling)
        estimate = _inflated_by(estimate, factors)
        cluster_df = np.broadcast_to(cluster_df, estimate.params.shape)
        df = cluster_df if df is None else np.minimum(df, cluster_df)
    elif sampling.small_sample and residuals is not None and df is None:
        estimate = _for_rows(estimate, residuals, sampling)
        df = estimate.df
    covariance = sampling.sandwich(estimate.inflated)
    if sampling.small_sample and residuals is not None and residuals.values is not None:
        tilt = tilts(residuals.weights, residuals.values, covariance.diagonal())
    return replace(estimate, covariance=covariance, df=df, tilt=tilt, residuals=None, explained=None)


def _given_the_controls(estimate: Estimate, sampling: Sampling) -> Estimate:
    """With the errors of what the controls leave unexplained. The score stays whole, since groups are cut from it."""
    explained = estimate.explained
    assert explained is not None and estimate.influence is not None
    residuals = explained.residuals or estimate.residuals
    if explained.fits:
        assert residuals is not None and residuals.leverage is not None
        residuals = replace(residuals, leverage=residuals.leverage + sum(fit.leverage for fit in explained.fits))
    rest = replace(estimate, influence=estimate.influence - explained.values, residuals=residuals, explained=None)
    rest = corrected(rest, sampling)
    whole = (_rows_left_out(estimate) if _leaves_rows_out(estimate, sampling) else estimate).influence
    assert whole is not None
    return replace(rest, influence=whole, between=whole - rest.influence)


def _leaves_rows_out(estimate: Estimate, sampling: Sampling) -> bool:
    return estimate.residuals is not None and estimate.residuals.terms is not None and sampling.leverage_correction


def _inflated_by(estimate: Estimate, factors: Array) -> Estimate:
    return replace(estimate, inflation=factors if estimate.inflation is None else factors * estimate.inflation)


def covariance_of(estimate: Estimate, sampling: Sampling) -> Array:
    """With half of any shift counted as error; NaN throughout for an estimate that has no interval."""
    estimate = corrected(replace(estimate, arm_means=None), sampling)
    if estimate.covariance is None:
        return np.full((len(estimate.params),) * 2, np.nan)
    return estimate.covariance + (0 if estimate.shift is None else np.outer(estimate.shift, estimate.shift) / 4)


def degrees_of_freedom(estimate: Estimate, sampling: Sampling) -> Array:
    """Of each effect of a corrected estimate; infinite for the normal."""
    return np.broadcast_to(sampling.df if estimate.df is None else estimate.df, estimate.params.shape).astype(float)


def tilt_of(estimate: Estimate) -> Array:
    return np.zeros((len(estimate.params), 2)) if estimate.tilt is None else estimate.tilt


def side_by_side(estimates: list[Estimate], sampling: Sampling) -> Estimate:
    """Separate estimates on the same rows as one, each corrected for its own regressions."""
    if len(estimates) == 1:
        return estimates[0]
    each = [corrected(estimate, sampling) for estimate in estimates]
    joined = stacked(each)
    if joined.influence is None:
        return joined
    has_df, has_tilt = (any(getattr(own, name) is not None for own in each) for name in ("df", "tilt"))
    return replace(
        joined,
        covariance=sampling.sandwich(joined.inflated),
        df=np.concatenate([degrees_of_freedom(own, sampling) for own in each]) if has_df else None,
        tilt=np.vstack([tilt_of(own) for own in each]) if has_tilt else None,
    )


def _leverage(residuals: Residuals, given: Array | None = None) -> Array:
    fitted = sum(fit.leverage for fit in residuals.fits) if given is None else given
    return np.minimum(fitted + residuals.absorbed.unnested_leverage, MOST_LEVERAGE)


def _rows_left_out(estimate: Estimate) -> Estimate:
    """With each residual as it would be had its row been left out (HC3)."""
    residuals = estimate.residuals
    assert estimate.influence is not None and residuals is not None and residuals.terms is not None
    factors = 1 / (1 - _leverage(residuals, residuals.leverage))[:, None]
    levels = residuals.absorbed.unnested_rank + residuals.levels
    if not levels:
        return replace(estimate, influence=estimate.influence + residuals.terms * (factors - 1))
    # HC3 counts leverage twice, as a margin for selection and for unusual rows. Many fixed effects need none.
    return _inflated_by(estimate, factors * np.sqrt(1 - max(levels / len(factors) - _FEW_LEVELS, 0)))


def _as_means(estimate: Estimate, sampling: Sampling) -> Residuals:
    """Of a score that says nothing of its regressions: each effect is at least a weighted mean."""
    slope = sampling.weights if estimate.slope is None else estimate.slope
    weights = np.abs(np.nan_to_num(slope.reshape(len(slope), -1), nan=1.0))
    return Residuals(weights / weights.sum(axis=0), ())


def _each(residuals: Residuals, units: Array, sampling: Sampling) -> list[Allowance]:
    if residuals.fits:
        return list(allowances(residuals, units, sampling.weights))
    alone = (replace(residuals, weights=own[:, None], fits=[mean_fit(own)]) for own in residuals.weights.T)
    return [allowance for own in alone for allowance in allowances(own, units, sampling.weights)]


def _for_clusters(residuals: Residuals, left_out: bool, sampling: Sampling) -> tuple[Array, Array]:
    """The factor on each row that its own leverage has not made up for already, and the degrees of freedom."""
    leverage = _leverage(residuals) if left_out else 0.0
    factors, df, squares = np.zeros(residuals.weights.shape), np.inf, residuals.weights**2
    for clusters in sampling.clusterings:
        by_cluster = [np.bincount(clusters, column) for column in squares.T]
        effective = np.array([variances.sum() ** 2 / (variances @ variances) for variances in by_cluster])
        fewest = effective.min()
        if fewest > _MANY_CLUSTERS and fewest > _CLUSTERS_PER_PARAMETER * _parameters(residuals, clusters):
            factors, df = np.maximum(factors, 1), np.minimum(df, effective)
            continue
        each, count = _each(residuals, clusters, sampling), clusters.max() + 1
        if residuals.fits:
            require_seen(each, "cluster", MOST_UNSEEN)
        for k, allowance in enumerate(each):
            whole, left = (np.bincount(clusters, squares[:, k] * part) for part in (1, 1 - leverage))
            # The sandwich has G / (G - 1) already.
            done = np.divide(left, whole, out=np.ones(count), where=whole > 0) * (count - 1) / count
            factors[:, k] = np.maximum(factors[:, k], (allowance.factors * np.sqrt(done))[clusters])
        df = np.minimum(df, [allowance.df for allowance in each])
    return factors, sampling.df_given(df)


def _parameters(residuals: Residuals, clusters: Array) -> int:
    """Those that take something from the clusters' scores."""
    unnested = (codes for codes in residuals.absorbed.factors if not is_nested(codes, clusters))
    return sum(fit.rank for fit in residuals.fits) + sum(int(codes.max()) + 1 for codes in unnested)


def _for_rows(estimate: Estimate, residuals: Residuals, sampling: Sampling) -> Estimate:
    """With degrees of freedom, where a handful of rows carry the estimate."""
    squares = residuals.weights**2
    if (squares.sum(axis=0) ** 2 > 1.5 * MARGIN_DF * (squares**2).sum(axis=0)).all():
        return estimate
    # Fixed effects are in the rows' leverage already, and would make this slow.
    plain = replace(residuals, absorbed=replace(residuals.absorbed, factors=()))
    each = _each(plain, np.arange(len(squares)), sampling)
    if (_leverage(residuals) >= MOST_LEVERAGE).any():  # short of that, leaving the row out shows its noise
        require_seen(each, "row", _MOST_UNSEEN_IN_ROWS)
        seen = np.array([1 - allowance.unseen for allowance in each])
        estimate = _inflated_by(estimate, np.broadcast_to(seen**-0.5, squares.shape))
    beyond = 1 / np.array([allowance.df for allowance in each]) - 1 / MARGIN_DF
    df = np.divide(1, beyond, out=np.full(len(beyond), np.inf), where=beyond > 0)
    return replace(estimate, df=sampling.df_given(df)) if beyond.max() > 0 else estimate


def require_seen(each: list[Allowance], unit: str, most: float) -> None:
    if (unseen := max(allowance.unseen for allowance in each)) > most:
        raise NoInterval(
            f"No interval exists: {unseen:.0%} of the estimate's variance comes from a {unit} that the model fits "
            f"exactly, as when only one {unit} is treated, so its noise cannot be told from the effect."
        )
