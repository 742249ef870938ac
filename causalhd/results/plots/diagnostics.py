"""Whether to believe an estimate: balance, overlap, weights and sensitivity."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from causalhd.arrays import Array
from causalhd.errors import require_count
from causalhd.inference.sensitivity import strength
from causalhd.overlap import effective_sizes
from causalhd.results.plots import style
from causalhd.results.plots.style import BLUE, GREY, ORANGE

_BALANCED = 0.1  # the customary limit for a standardised difference
_CONTOURS = 9  # at most, so that their labels stay apart


def _differences(table: pd.DataFrame, stage: str) -> pd.Series:
    """Of each control; with several arms, of each control in each contrast."""
    gaps = table[stage].abs()
    if isinstance(gaps, pd.Series):
        return gaps
    return pd.concat([own.rename(lambda control, name=name: f"{control}, {name}") for name, own in gaps.items()])


def _least_balanced(before: pd.Series, weighted: pd.DataFrame, top: int) -> pd.Index:
    """What weighting left unbalanced comes first, however much larger the imbalances that it removed."""
    after = weighted.max(axis=1)
    left = after.nlargest(int(np.clip((after > _BALANCED).sum(), 1, top))).index
    others = np.maximum(before, after).drop(left).nlargest(top - len(left)).index
    return before[left.append(others)].sort_values(ascending=False).index


def balance(result: Any, ax: Axes | None, *, top: int = 25) -> Axes:
    """The `top` controls that are furthest apart: first after weighting, then before it."""
    require_count("top", top)
    if hasattr(result, "results"):  # a comparison
        tables = {name: own.balance() for name, own in result.results.items() if own.has_weights}
        stages = {name: _differences(table, "after") for name, table in tables.items()}
        before = pd.DataFrame({name: _differences(table, "before") for name, table in tables.items()}).max(axis=1)
    else:
        table = result.balance()
        names = {"after": "weighted", "final": "weighted and adjusted"}
        stages = {name: _differences(table, stage) for stage, name in names.items() if stage in table}
        before = _differences(table, "before")
    frame = pd.DataFrame(stages).reindex(before.index)
    order = _least_balanced(before, frame, top)
    ax, rows = style.axes(ax, len(order)), np.arange(len(order))
    ax.axvline(_BALANCED, color=GREY, linestyle="--", linewidth=0.8)
    ax.plot(before[order], rows, "x", color=GREY, label="unweighted")
    for k, name in enumerate(frame):
        shown = f" {style.plain(name)}"  # matplotlib hides labels that start with an underscore
        ax.plot(frame.loc[order, name], rows, style.marker(k), color=style.colour(k), fillstyle="none", label=shown)
    style.row_labels(ax, order)
    ax.grid(axis="y", linewidth=0.3)
    style.legend(ax)
    which = f": the {len(order)} least balanced of {len(before):,}" if len(order) < len(before) else ""
    return style.label(ax, "Absolute standardised difference between arms", title=f"Balance{which}")


def _histogram(ax: Axes, values: Array, edges: Array, colour: str, line: str, name: str) -> None:
    shares = np.histogram(values, edges)[0] / len(values)
    ax.stairs(shares, edges, color=colour, linestyle=line, linewidth=1.6, label=f" {name}")
    ax.stairs(shares, edges, color=colour, fill=True, alpha=0.15)
    ax.yaxis.set_major_formatter(PercentFormatter(1))


def _by_arm(result: Any, values: Array, edges: Array, ax: Axes | None, notes: list[str]) -> Axes:
    part, ax = result.design.assignment, style.axes(ax)
    for k, (level, note) in enumerate(zip(part.levels, notes)):
        name = f"{style.plain(f'{part.name} = {level}', 40)} ({note})"
        _histogram(ax, values[part.arm == k], edges, style.colour(k), style.line(k), name)
    style.legend(ax)
    return ax


def overlap(result: Any, ax: Axes | None) -> Axes:
    """The chance of treatment in each arm. With several arms, the chance of each among its rows and the others."""
    part, own, edges = result.design.assignment, result.details.get("propensity"), np.linspace(0, 1, 41)
    if len(part.levels) > 2:
        ax = style.axes(ax)
        for k, (level, chance) in enumerate(zip(part.levels, result.run.overlap.propensity.T)):
            name = style.plain(f"{part.name} = {level}", 40)
            _histogram(ax, chance[part.arm == k], edges, style.colour(k), "-", f"{name}, in its own rows")
            _histogram(ax, chance[part.arm != k], edges, style.colour(k), ":", f"{name}, in the other rows")
        style.legend(ax)
        return style.label(ax, "Probability of being in the arm", "Share of the rows", "Overlap")
    chance = own.to_numpy()[result.design.rows] if isinstance(own, pd.Series) else result.run.overlap.propensity[:, 1]
    ax = _by_arm(result, chance.clip(0, 1), edges, ax, [f"{n:,} rows" for n in np.bincount(part.arm)])
    return style.label(ax, f"Probability that {part.name} = {part.levels[-1]}", "Share of the arm", "Overlap")


def weights(result: Any, ax: Axes | None) -> Axes:
    values = result.weights.to_numpy()[result.design.rows]
    notes = [f"effective size {n:,.0f}" for n in effective_sizes(result.design.assignment.arm, values)]
    ax = _by_arm(result, values, np.linspace(min(values.min(), 0), values.max() * 1.02, 41), ax, notes)
    ax.set_yscale("log")  # the few largest weights are what matters
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return style.label(ax, "Weight, with mean 1 in each arm", "Share of the arm (log scale)", "Weights")


def sensitivity(result: Any, ax: Axes | None, **options: Any) -> Axes:
    """Contours of the bound that is nearer to the null. `options` are those of `Results.sensitivity`."""
    found, ax = result.sensitivity(**options), style.axes(ax)
    marks: list[tuple[Any, ...]] = [("robustness value", found.robustness_value, found.robustness_value, "o", ORANGE)]
    if (mark := found.benchmark) is not None:
        marks.append((" + ".join(mark.terms), mark.cf_d, mark.cf_y, "D", BLUE))
    reach = [min(0.95, max(2 * found.robustness_value, 0.02, *(1.2 * mark[k] for mark in marks))) for k in (1, 2)]
    cf_d, cf_y = np.meshgrid(*(np.linspace(0, limit, 200) for limit in reach))
    bias = np.sqrt(found.sigma2 * found.nu2) * strength(cf_y, cf_d, found.rho)
    bound = found.estimate - np.sign(found.estimate - found.null) * bias
    levels = MaxNLocator(_CONTOURS).tick_values(bound.min(), bound.max())
    levels = levels[np.abs(levels - found.null) > (levels[1] - levels[0]) / 4]  # the null's line would cross a label
    lines = ax.contour(cf_d, cf_y, bound, levels=levels, colors=GREY, linewidths=0.7, linestyles="solid")
    ax.clabel(lines, fontsize="small")
    null = ax.contour(cf_d, cf_y, bound, levels=[found.null], colors=ORANGE, linewidths=2, linestyles="dashed")
    ax.clabel(null, fontsize="small", fmt="%g")
    for name, x, y, shape, colour in marks:
        ax.plot(
            min(x, reach[0]), min(y, reach[1]), shape, color=colour, clip_on=False, label=f" {style.plain(name, 40)}"
        )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    style.legend(ax)
    title = f"The effect under a hidden confounder; dashed at {found.null:g}"
    return style.label(ax, "Share of the treatment that it explains (cf_d)", f"Share of {found.outcome} (cf_y)", title)
