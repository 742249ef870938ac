"""Estimates with their intervals: in rows, or along quantiles or event time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from causalhd.arrays import Array
from causalhd.results.plots import style
from causalhd.results.plots.style import BLUE, GREY


def _finite(limits: Array, estimates: Array) -> Array:
    """An unbounded interval runs to the edge of the plot."""
    known = np.append(limits, estimates)
    known = known[np.isfinite(known)]
    reach = np.ptp(known) or abs(known[0]) or 1
    return limits.clip(known.min() - reach, known.max() + reach)


def effect_label(table: Any) -> str:
    results = table.results.values() if hasattr(table, "results") else [table]
    outcomes = dict.fromkeys(result.design.outcome for result in results if hasattr(result, "design"))
    return f"Effect on {' or '.join(outcomes)}" if outcomes else "Estimate"


def effects(table: Any, ax: Axes | None, *, alpha: float = 0.05) -> Axes:
    frame = table.summary_frame(alpha)
    ax, rows = style.axes(ax, len(frame)), np.arange(len(frame))
    limits = frame[["ci_lower", "ci_upper"]].to_numpy()
    drawn = _finite(limits, frame.coef.to_numpy())
    ax.axvline(getattr(table, "no_effect", 0), color=GREY, linewidth=0.8)
    ax.hlines(rows, *drawn.T, color=BLUE)
    ax.plot(frame.coef, rows, "o", color=BLUE, markersize=6 if len(rows) <= 40 else 2)
    for side, arrow in enumerate("<>"):
        ax.plot(drawn[np.isinf(limits[:, side]), side], rows[np.isinf(limits[:, side])], arrow, color=BLUE)
    style.row_labels(ax, [f"{name} (no estimate)" if np.isnan(coef) else name for name, coef in frame.coef.items()])
    title = getattr(table, "title", "Methods compared")
    return style.label(ax, f"{effect_label(table)}, with {1 - alpha:.0%} interval", title=title)


def _along(table: Any, positions: Array, ax: Axes | None, alpha: float) -> Axes:
    ax = style.axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.8)
    for joint, width, strength, name in ((True, 7, 0.25, "simultaneous band"), (False, 1.5, 1, "interval")):
        limits = _finite(table.conf_int(alpha, joint=joint).to_numpy(), table.params.to_numpy())
        ax.vlines(positions, *limits.T, color=BLUE, linewidth=width, alpha=strength, label=f"{1 - alpha:.0%} {name}")
    ax.plot(positions, table.params, "o", color=BLUE)
    if (bare := table.bse.isna().to_numpy() & (table.params != 0).to_numpy()).any():  # else they would look exact
        ax.plot(positions[bare], table.params[bare], "o", color=BLUE, markerfacecolor="white", label="no interval")
    ax.margins(y=0.2)  # room for the legend
    style.legend(ax)
    return ax


def quantiles(result: Any, ax: Axes | None, *, alpha: float = 0.05) -> Axes:
    ax = _along(result, result.details["quantiles"].index.to_numpy(), ax, alpha)
    return style.label(ax, f"Quantile of {result.design.outcome}", effect_label(result), "Quantile effects")


def event_study(result: Any, ax: Axes | None, *, alpha: float = 0.05) -> Axes:
    study = result.event_study() if hasattr(result, "event_study") else result
    ax = _along(study, study.params.index.to_numpy(), ax, alpha)
    ax.axvline(-0.5, color=GREY, linestyle="--", linewidth=0.8)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return style.label(ax, "Periods since treatment began", effect_label(result), "Event study")
