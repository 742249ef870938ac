"""The dose-response curve of a fit, over the doses that its rows support."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from causalhd.arrays import Array
from causalhd.errors import CausalError, listing
from causalhd.learners.focus import focused
from causalhd.learners.prepared import winsorised_design
from causalhd.learners.summaries import with_count, with_summaries
from causalhd.parallel import workers
from causalhd.results.curves import DoseResponse
from causalhd.results.fitted import Fitted

if TYPE_CHECKING:
    from causalhd.scores.dose import DoseModel

_MOST_POINTS = 30  # enough for a line through them to look smooth, and few enough to print
_WIDE = 2  # times the usual step between doses, beyond which a step may be a gap
_TAIL = 0.025  # of the rows at each end, where the curve would rest on a line's extension


def dose_response(result: Fitted, doses: Sequence[float] | None) -> DoseResponse:
    from causalhd.scores.dose import DoseModel  # scipy's splines are slow to import

    _require_dose(result)
    name = result.design.treatment.name
    with workers(None, None):
        design = winsorised_design(focused(with_summaries(with_count(result.design))))
        model = DoseModel(design)
        supported = _supported_grid(model)
        chosen = supported if doses is None else _checked(model, doses, supported)
        estimate = model.means(chosen)
    notes = [
        f"Each row is the mean of {design.outcome} if everyone had that dose. It assumes that {name} is as good as "
        "random given the controls. The band holds at all these doses at once.",
        f"The rows support doses from {supported[0]:g} to {supported[-1]:g}; those seen run from {design.d.min():g} "
        f"to {design.d.max():g}.",
        f"The curve has a regression of its own, which may bend and vary with the controls, and is not the slope "
        f"that {result.method} gave.",
    ]
    title, axes = f"Mean of {design.outcome} at each dose of {name}", (name, f"Mean of {design.outcome}")
    curve = DoseResponse(estimate, design.sampling, title, notes, result.seed, axes)
    # Evenly spaced doses are joined by a line, though no row may lie between them.
    between = ((chosen[1:] + chosen[:-1]) / 2)[np.diff(chosen) > _WIDE * np.median(np.diff(supported))]
    curve.gaps = between[~model.supports(between)].tolist()
    return curve


def _require_dose(result: Fitted) -> None:
    design = result.design
    if design.treatment.kind != "continuous":
        instead = " For arms, see arm_means()." if design.treatment.levels else ""
        raise CausalError(
            f"A dose-response curve needs one continuous treatment, not {design.treatment.name}.{instead}"
        )
    if design.instrument or not result.run.entry.unconfounded:
        raise CausalError(
            f"A dose-response curve assumes that the dose is as good as random given the controls, and this "
            f"{result.method} fit rests on another assumption. If that one holds too, fit 'auto' with no instrument."
        )
    if design.absorbed.rank:
        raise CausalError(
            f"absorb= has removed the levels of the dose and the outcome. Fit again with "
            f"{listing(f'C({name})' for name in design.absorbed.names)} among the controls instead."
        )
    if design.missing is not None and design.missing.any():
        raise CausalError("A dose-response curve needs complete controls. Fill in or drop the missing values.")


def _supported_grid(model: "DoseModel") -> Array:
    """The doses themselves if they are few, and else round numbers."""
    d = model.design.d
    grid = np.unique(d)
    if len(grid) > _MOST_POINTS:
        fine = np.quantile(d, np.linspace(_TAIL, 1 - _TAIL, 200), method="nearest")
        grid = np.unique(fine[model.supports(fine)])
    if len(grid) > _MOST_POINTS:
        least = np.ptp(grid) / _MOST_POINTS
        power = int(np.floor(np.log10(least)))
        step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power >= least)
        grid = np.round(step * np.arange(np.ceil(grid[0] / step), np.floor(grid[-1] / step) + 1), -power) + 0.0
    grid = grid[model.supports(grid)]
    if len(grid) < 2:
        raise CausalError(
            f"No range of {model.design.treatment.name} is received by rows of every kind: the controls all but fix "
            "the dose, or the rows are too few. Fit a narrower population, or report the slope. Try: result.summary()"
        )
    return grid


def _checked(model: "DoseModel", doses: Sequence[float], supported: Array) -> Array:
    given = np.atleast_1d(doses)
    if given.ndim > 1 or given.size == 0 or given.dtype.kind not in "iuf":
        raise CausalError(f"doses= takes a list of numbers, not {doses!r}. Try: result.dose_response()")
    given = np.unique(given).astype(float)
    if len(outside := given[~model.supports(given)]):
        raise CausalError(
            f"Too few rows, or rows of too few kinds, have {model.design.treatment.name} near "
            f"{listing(f'{dose:g}' for dose in outside)}. The supported doses lie between {supported[0]:g} and "
            f"{supported[-1]:g}. Try: result.dose_response()"
        )
    return given
