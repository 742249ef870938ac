"""The data beside a fit: conditional effects, an index, a counterfactual path, a cutoff."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from causalhd.arrays import Array
from causalhd.errors import CausalError, listing
from causalhd.results.numbers import number
from causalhd.results.plots import style
from causalhd.results.plots.estimates import effect_label, effects
from causalhd.results.plots.style import BLUE, GREY, ORANGE
from causalhd.results.variables import MOST_VALUES, variable

_MOST_POINTS = 3000  # more would hide one another, and slow the drawing


def _binned(x: Array, y: Array, count: int, weights: Array | None = None) -> tuple[Array, Array]:
    """The means of x and y in bins with equal numbers of rows."""
    bins = np.unique(np.searchsorted(np.quantile(x, np.linspace(0, 1, count + 1)[1:-1]), x), return_inverse=True)[1]
    weights = np.ones(len(x)) if weights is None else weights
    totals = np.bincount(bins, weights)
    return np.bincount(bins, weights * x) / totals, np.bincount(bins, weights * y) / totals


def _cloud(ax: Axes, x: Array, y: Array, k: int, name: str) -> None:
    some = slice(None, None, 1 + len(x) // _MOST_POINTS)
    ax.plot(x[some], y[some], style.marker(k), color=style.colour(k), markersize=2, alpha=0.25, rasterized=True)
    shape = style.marker(k) + style.line(k)
    ax.plot(*_binned(x, y, int(np.clip(len(x) // 25, 4, 20))), shape, color=style.colour(k), label=f" {name}")


def heterogeneity(result: Any, ax: Axes | None, *, by: Any = None) -> Axes:
    """The spread of the conditional effects, or how they change with the control `by`."""
    design = result.design
    values = variable(design, by) if isinstance(by, str) else None
    if by is not None and (not isinstance(values, np.ndarray) or len(np.unique(values)) <= MOST_VALUES):
        return style.label(effects(result.group_effects(by), ax), effect_label(result), title="Effects by group")
    ax, predictions = style.axes(ax), result.predict()
    contrasts = pd.DataFrame(predictions).iloc[design.rows]
    for k, (name, own) in enumerate(contrasts.items()):
        several, predicted = contrasts.shape[1] > 1, own.to_numpy()
        prefix, colour = (f"{style.plain(name, 40)}: ", style.colour(k)) if several else ("", ORANGE)
        average: dict[str, Any] = {"color": colour, "linestyle": ":", "label": f" {prefix}{result.estimand.upper()}"}
        if values is None:
            ax.hist(predicted, 40, color=style.colour(k), alpha=0.5, label=f" {prefix}predictions")
            ax.axvline(result.params.iloc[k], **average)
        else:
            _cloud(ax, values[~np.isnan(values)], predicted[~np.isnan(values)], k, f"{prefix}mean prediction")
            ax.axhline(result.params.iloc[k], **average)
    style.legend(ax)
    effect, title = f"Predicted effect on {design.outcome}", "Conditional effects"
    if clipped := predictions.attrs["clipped"]:
        title += f"; {clipped:,} clipped to what is possible"
    return style.label(ax, effect, "Rows", title) if values is None else style.label(ax, by, effect, title)


def index(result: Any, ax: Axes | None, by: str | None = None) -> Axes:
    """The outcome in each arm against one column of `indices()`, by default the first."""
    indices = result.indices()
    by = indices.columns[0] if by is None else by
    if not isinstance(by, str) or by not in indices:
        raise CausalError(
            f"There is no index {by!r}. Choose from {listing(map(repr, indices), 99)}. Try: result.plot('index')"
        )
    design, ax = result.design, style.axes(ax)
    values, part = indices[by].to_numpy()[design.rows], design.treatment
    for k, level in enumerate(part.levels):
        _cloud(ax, values[part.arm == k], design.y[part.arm == k], k, style.plain(f"{part.name} = {level}", 40))
    style.legend(ax)
    return style.label(ax, f"Fitted index: {by}", design.outcome, "The outcome along the index")


def path(result: Any, ax: Axes | None) -> Axes:
    frame, ax = result.path, style.axes(ax)
    periods, start = frame.index, frame.index.get_loc(result.first_treated)
    periods = periods.to_timestamp() if isinstance(periods, pd.PeriodIndex) else periods
    if periods.dtype.kind not in "iufM":
        step = 1 + len(periods) // 7
        ax.set_xticks(range(0, len(periods), step), [style.plain(period, 12) for period in periods[::step]])
        periods = pd.RangeIndex(len(periods))
    ax.plot(periods, frame.actual, color=BLUE, label=f" {style.plain(result.treated_unit, 40)}")
    ax.plot(periods, frame.counterfactual, "--", color=ORANGE, label=" without treatment, estimated")
    ax.axvline(periods[start], color=GREY, linestyle=":", label=" first treated period")
    after, effect = frame.iloc[start:], number(result.params.iloc[0], result.bse.iloc[0])
    gap = f" gap, whose mean is {effect}"
    ax.fill_between(periods[start:], after.actual, after.counterfactual, color=GREY, alpha=0.15, label=gap)
    style.legend(ax)
    design = result.design
    return style.label(ax, design.sources.get("time", "Period"), design.outcome, "Actual and counterfactual paths")


def gaps(result: Any, ax: Axes | None) -> Axes:
    """Each cohort's gap from its synthetic control, by the time since its start."""
    ax = style.axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.8)
    for k, (cohort, path) in enumerate(result.path.gap.groupby(level=0, sort=False)):
        times = np.arange(len(path)) - path.index.get_loc((cohort, cohort))
        ax.plot(times, path, color=BLUE, alpha=0.6, label=None if k else " a cohort's gap")
    effect = result.params.iloc[0]
    label = f" mean over treated units and periods, {number(effect, result.bse.iloc[0])}"
    ax.hlines(effect, 0, ax.dataLim.xmax, color=ORANGE, linestyle="--", label=label)
    ax.axvline(-0.5, color=GREY, linestyle=":")
    style.legend(ax)
    return style.label(ax, "Periods since treatment began", f"Gap in {result.design.outcome}", "Actual less synthetic")


def rd(result: Any, ax: Axes | None, *, bins: int = 20) -> Axes:
    """Bin means on each side of the cutoff, and the local lines within the bandwidth."""
    ax, cutoff, points = style.axes(ax), result.cutoff, result.points
    x, y = points.running.to_numpy(), points.outcome.to_numpy()
    weights = points["weight"].to_numpy() if "weight" in points else np.ones(len(x))
    for side, (rows, reach) in enumerate(zip((x < cutoff, x >= cutoff), np.multiply(result.bandwidth, [-1, 1]))):
        means = _binned(x[rows], y[rows], bins, weights[rows])
        ax.plot(*means, "o", color=BLUE, markersize=4, label=("bin means" if side else ""))
        coefficients = result.local_lines().iloc[side].to_numpy()
        end = np.clip(reach, x.min() - cutoff, x.max() - cutoff)
        along = np.linspace(0, end, 50 if len(coefficients) > 2 else 2)
        fitted = np.polynomial.polynomial.polyval(along, coefficients)
        ax.plot(cutoff + along, fitted, color=ORANGE, linewidth=2, label=("local fits" if side else ""))
    ax.axvline(cutoff, color=GREY, linestyle=":")
    style.legend(ax)
    design = result.design
    return style.label(ax, design.sources.get("running", "Running variable"), design.outcome, "The jump at the cutoff")


def bandwidth(result: Any, ax: Axes | None, *, alpha: float = 0.05) -> Axes:
    """The estimate and its interval from half to twice the fit's bandwidth."""
    table = result.by_bandwidth(alpha=alpha).dropna(subset="coef")
    ax, is_shared = style.axes(ax), np.ndim(result.bandwidth) == 0
    x = table.h_left if is_shared else table.index.to_series()
    bounded = np.isfinite(table.ci_lower) & np.isfinite(table.ci_upper)
    ax.vlines(x[bounded], table.ci_lower[bounded], table.ci_upper[bounded], BLUE, label=f"{1 - alpha:.0%} interval")
    for k, at in enumerate(x[~bounded]):
        ax.axvline(at, color=BLUE, linestyle="--", linewidth=1, label=None if k else "unbounded interval")
    ax.plot(x, table.coef, "o", color=BLUE, markersize=4)
    ax.plot(x.loc[1.0], table.coef.loc[1.0], "D", color=ORANGE, label="this fit")
    style.legend(ax)
    name = "Bandwidth h" if is_shared else "Multiple of each side's bandwidth"
    return style.label(ax, name, effect_label(result), "The estimate by bandwidth")
