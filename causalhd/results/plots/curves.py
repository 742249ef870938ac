"""Curves with their intervals and bands."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from causalhd.results.plots import style


def curve(table: Any, ax: Axes | None, *, alpha: float = 0.05) -> Axes:
    """No line crosses a NaN."""
    return _lines(table, ax, alpha, dict.fromkeys(getattr(table, "gaps", []), np.nan))


def _lines(table: Any, ax: Axes | None, alpha: float, fixed: dict[float, float]) -> Axes:
    """A line for each contrast, through some `fixed` points too.

    The labels are positions, after the contrast's name if there are several.
    """
    ax, level = style.axes(ax), f"{1 - alpha:.0%}"
    parts = [str(label).rpartition(", ") for label in table.params.index]
    points = pd.DataFrame(
        np.column_stack([table.params, table.conf_int(alpha), table.conf_int(alpha, joint=True)]),
        index=[float(position) for _, _, position in parts],
    )
    added = pd.DataFrame(dict.fromkeys(points.columns, fixed), dtype=float)
    if np.isfinite(table.no_effect):
        ax.axhline(table.no_effect, color=style.GREY, linewidth=0.8)
    for k, (name, own) in enumerate(points.groupby(np.array([name for name, _, _ in parts]), sort=False)):
        own, colour = (pd.concat([own, added]) if fixed else own).sort_index(), style.colour(k)
        alone = own[own[0].shift(1).isna() & own[0].shift(-1).isna()]  # such a point has no area to fill
        for low, strength, kind in ((3, 0.15, "simultaneous band"), (1, 0.25, "interval")):
            label = f"{level} {kind}" if k == 0 else None
            ax.fill_between(own.index, own[low], own[low + 1], color=colour, alpha=strength, linewidth=0, label=label)
            ax.vlines(alone.index, alone[low], alone[low + 1], color=colour, alpha=strength, linewidth=7)
        ax.plot(own.index, own[0], style.line(k), marker=".", color=colour, label=style.plain(name) or None)
    style.legend(ax)
    return style.label(ax, table.axes[0], table.axes[1], table.title)


def qini(rate: Any, ax: Axes | None, *, alpha: float = 0.05) -> Axes:
    """No ranking gains anything if no one is treated, or everyone."""
    return _lines(rate.qini, ax, alpha, {0.0: 0.0, 1.0: 0.0})
