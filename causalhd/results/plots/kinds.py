"""Every kind of plot by name. Each result lists those that it offers."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from matplotlib.axes import Axes

from causalhd.errors import CausalError, listing, nearest
from causalhd.results.plots import curves, data, diagnostics, estimates, survival

PLOTS: dict[str, Callable[..., Axes]] = {
    "rd": data.rd,
    "bandwidth": data.bandwidth,
    "path": data.path,
    "gaps": data.gaps,
    "event_study": estimates.event_study,
    "quantiles": estimates.quantiles,
    "index": data.index,
    "heterogeneity": data.heterogeneity,
    "curve": curves.curve,
    "survival": survival.survival,
    "qini": curves.qini,
    "effects": estimates.effects,
    "balance": diagnostics.balance,
    "overlap": diagnostics.overlap,
    "weights": diagnostics.weights,
    "sensitivity": diagnostics.sensitivity,
}


def draw(result: Any, kind: str | None, ax: Axes | None, options: Mapping[str, Any]) -> Axes:
    offered = result.plot_kinds()
    kind = offered[0] if kind is None else kind
    if not isinstance(kind, str) or kind not in offered:
        hint = "" if str(kind) in PLOTS else nearest(kind, offered)
        raise CausalError(
            f"This result has no {kind!r} plot.{hint} It offers: {listing(offered, 99)}. Try: result.plot()"
        )
    if kind == "sensitivity":
        known = list(inspect.signature(result.sensitivity).parameters)
    else:
        known = list(inspect.signature(PLOTS[kind]).parameters)[2:]  # after the result and the axes
    if unknown := sorted(options.keys() - set(known)):
        raise CausalError(
            f"The {kind} plot has no option {unknown[0]!r}. Its options are: {listing(known) or 'none'}. "
            f"Try: result.plot({kind!r})"
        )
    return PLOTS[kind](result, ax, **options)
