"""Survival curves, with their band and the numbers at risk."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from causalhd.results.plots import style

_LINE = 13  # points between the rows of numbers at risk


def survival(curves: Any, ax: Axes | None, *, alpha: float = 0.05) -> Axes:
    ax, times, is_survival = style.axes(ax), curves.times, curves.kind == "Survival"
    estimates = curves.params.to_numpy().reshape(-1, len(times))
    bands = curves.conf_int(alpha, joint=True).to_numpy().reshape(-1, len(times), 2)
    drawn = "steps-post" if curves.is_exact else "default"
    for k, (name, estimate, band) in enumerate(zip(curves.exits, estimates, bands)):
        look: dict[str, Any] = {"color": style.colour(k), "alpha": 0.15, "linewidth": 0}
        ax.fill_between(times, band[:, 0], band[:, 1], step="post" if curves.is_exact else None, **look)
        points = np.append(0, times), np.append(is_survival, estimate)
        ax.plot(*points, style.line(k), drawstyle=drawn, color=style.colour(k), label=style.plain(name))
    ax.set_xlim(0, times[-1])
    ax.set_ylim(None if is_survival else 0, 1 if is_survival else None)
    style.legend(ax)
    style.label(ax, curves.time_name, curves.kind, f"{curves.kind}, with a {1 - alpha:.0%} simultaneous band")
    _numbers_at_risk(curves, ax)
    return ax


def _numbers_at_risk(curves: Any, ax: Axes) -> None:
    """Beneath the axis, at its ticks."""

    def write(text: str, time: float, row: int, shift: float = 0, **look: Any) -> None:
        offset = shift, -44 - _LINE * row
        look |= {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points", "annotation_clip": False}
        ax.annotate(text, (time, 0), offset, fontsize="small", **look)

    ticks = [tick for tick in ax.get_xticks() if 0 <= tick <= curves.times[-1]]
    write("At risk", 0, 0, -24, ha="right")
    for k, (name, counts) in enumerate(curves.at_risk(ticks).items()):
        write(style.plain(name, 24).replace("\n", " "), 0, k + 1, -24, ha="right", color=style.colour(k))
        for tick, count in counts.items():
            write(f"{count:,}", tick, k + 1, ha="center", color=style.colour(k))
