"""Regression discontinuity: local lines, robust bias correction, and a lasso among the controls."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sizes import LEAST_EVENTS
from causalhd.errors import CausalError, counted, listing, require_between
from causalhd.estimators.rd.bandwidths import has_mass_points, optimal_bandwidths
from causalhd.estimators.rd.cutoff import read_cutoff
from causalhd.estimators.rd.local import NEIGHBOURS, Side, control_slopes, without_vanishing
from causalhd.estimators.rd.window import AUTOMATIC_BANDWIDTHS, Window, wider
from causalhd.inference import Estimate
from causalhd.inference.anderson_rubin import WEAK_F, AndersonRubin
from causalhd.learners.completion import Choice
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.registry import register
from causalhd.scores.reporting import with_selection
from causalhd.solvers.sample import Sample

FEW_CONTROLS = 5  # up to which all are used


@register(
    "rd",
    title="Regression discontinuity",
    estimands=("late",),
    treatments=("binary", "continuous"),
    supports=("cluster", "keep"),
    unconfounded=False,
    per_row=("running",),
    use_when="The treatment, or its chance, jumps where a running variable crosses a cutoff.",
    citation="Calonico, Cattaneo and Titiunik (2014); Kreiss and Rothe (2023)",
)
def rd(
    design: Design,
    *,
    running: pd.Series,
    cutoff: float = 0.0,
    h: float | None = None,
    b: float | None = None,
    select: bool | None = None,
    small_sample: bool = True,
) -> Estimate:
    """The jump in the outcome at the cutoff, over the jump in the treatment. Sharp or fuzzy is read from the data.

    Args:
        running: The column that decides, or shifts, the treatment.
        cutoff: Its value at which that happens.
        h: The bandwidth of the local lines; by default the one of least mean squared error.
        b: The bandwidth of the bias correction; h if only that is given.
        select: Choose controls by a local lasso; by default when there are more than 5.
        small_sample: Allow in the interval for few rows or clusters near the cutoff, and for many controls.
    """
    for option, width in (("h", h), ("b", b)):
        if width is not None:
            require_between(option, width, 0)
    if h is None and b is not None:
        raise CausalError("b= needs h=. Give both, h= alone, or neither.", {"h": b}, {"b": None})
    split = read_cutoff(design, running, cutoff)
    sides, columns, details = split.sides, np.arange(design.p), {}
    if h is not None:
        _require_windows(sides, split.name, h, b or h)
    select = design.p > FEW_CONTROLS if select is None else select
    if select and design.p:
        details["selection_bandwidth"] = h or optimal_bandwidths(sides)[0]
        columns = _select_controls(design, sides, details["selection_bandwidth"])
    if len(columns):
        _require_room(len(columns), design.n)
        sides = [side.with_controls(design, columns) for side in sides]
    h, b = optimal_bandwidths(sides) if h is None else (float(h), float(b or h))
    _require_windows(sides, split.name, h, b)
    counts = [side.count(h) for side in sides]
    _require_room(len(columns), sum(counts))
    _require_events(design, np.concatenate([side.rows[:count] for side, count in zip(sides, counts)]), h)

    window = Window.around(design, sides, h, b, small_sample)
    slopes = control_slopes(sides, 1, h)
    responses = np.hstack([side.adjusted(slopes, side.count(max(h, b))) for side in sides])
    if small_sample:
        window = window.allowing_for(len(columns), counts)
    effect = _effect(design, window, responses, split.first_stage)

    notes = [*split.notes, *[f"{split.name} has mass points: many rows share a value."] * has_mass_points(sides)]
    effect = effect.described(
        notes,
        {"Bandwidth h": f"{h:.4g}", "Bias bandwidth b": f"{b:.4g}", "Rows within h": f"{counts[0]:,} / {counts[1]:,}"},
        **details,
        cutoff=cutoff,
        fuzzy=split.first_stage is None,
        h=h,
        b=b,
        n_left=counts[0],
        n_right=counts[1],
        lines=[_line(side, h) for side in sides],
        control_jumps=_control_jumps(design, window, columns),
    )
    return with_selection(effect, design, Choice(columns, columns)) if select else effect


def _effect(design: Design, window: Window, responses: Array, sharp_jump: float | None) -> Estimate:
    """The ratio of the two jumps, with the bias of its linearisation removed."""
    plain, corrected = window.jumps(responses)
    assert corrected.covariance is not None
    if not corrected.covariance[0, 0] > 1e-20 * design.y.var() * (window.corrected @ window.corrected):
        raise CausalError(
            f"Near the cutoff nothing in {design.outcome!r} is left unexplained, so no error can be estimated. "
            "Remove controls that the outcome is computed from, or widen h=.",
            AUTOMATIC_BANDWIDTHS,
        )
    bottom = sharp_jump or plain.params[1]
    if abs(bottom) <= 1e-9 * design.d.std():
        raise CausalError(f"{design.treatment.name!r} does not jump at the cutoff. Check running= and cutoff=.")
    ratio = plain.params[0] / bottom
    slope = np.array([[1, -ratio][: len(responses)]]) / bottom
    effect = replace(corrected.combined(slope), params=ratio + slope @ (corrected.params - plain.params))
    error = float(np.sqrt(slope @ plain.covariance @ slope.T)[0, 0])
    effect = effect.described(conventional_estimate=float(ratio), conventional_std_error=error)
    if window.sampling.clusters is not None:
        count = window.sampling.clusters.max() + 1
        effect = effect.described(facts={"Std. errors": f"{count:,} clusters ({design.sources['cluster']})"})
    if sharp_jump:
        return effect
    test = AndersonRubin(corrected.params[0], corrected.params[1], corrected.covariance)
    return replace(effect, weak=test if test.first_stage_f < WEAK_F else None).described(
        facts={"First-stage jump": f"{test.first_stage:.4g}", "First-stage F": f"{min(test.first_stage_f, 1e9):,.1f}"},
        first_stage=test.first_stage,
        first_stage_f=test.first_stage_f,
        reduced_form=test.reduced_form,
    )


def _select_controls(design: Design, sides: list[Side], h: float) -> Array:
    """The plug-in lasso of the outcome, and of a fuzzy treatment, on the controls near the cutoff."""
    k, rows = len(sides[0].responses), [side.rows[: side.count(h)] for side in sides]
    parts = [np.hstack([side.responses[:, : len(own)].T, design.x[own]]) for side, own in zip(sides, rows)]
    residuals = np.vstack([side.detrended(part, 1, h) for side, part in zip(sides, parts)])
    weights = np.concatenate([side.kernel(h, len(own)) for side, own in zip(sides, rows)])
    clusters = None if design.clusters is None else design.clusters[np.concatenate(rows)]
    sample = Sample(without_vanishing(residuals[:, k:], weights), weights, clusters)
    chosen = design.kept.copy()
    for response, whole in zip(residuals[:, :k].T, (design.y, design.d)):
        if sample.spread(response) > 1e-10 * whole.std():
            rule = PlugIn(c=1.1, gamma=0.05)
            chosen[plug_in_lasso(sample, response, rule, kept=design.kept, excluded=sample.sd == 0).selected] = True
    return np.flatnonzero(chosen)


def _control_jumps(design: Design, window: Window, columns: Array) -> Estimate | None:
    """In the controls' own units. Controls that are fixed before treatment should not jump."""
    if len(columns) == 0:
        return None
    order = np.argsort(design.controls.positions[columns])
    series = np.hstack([side.controls[order, : side.count(max(window.h, window.b))] for side in window.sides])
    return window.jumps(series)[1].combined(np.diag(design.controls.scale[columns[order]]), design.named(columns))


def _line(side: Side, h: float) -> tuple[float, float]:
    """The unadjusted outcome's value at the cutoff, and its slope."""
    y = side.responses[0, : side.count(h)]
    return float(side.origins[0] + side.weights(1, 0, h) @ y), float(side.weights(1, 1, h) @ y)


def _require_windows(sides: list[Side], name: str, h: float, b: float) -> None:
    for side, where in zip(sides, ("below", "above")):
        short = [f"{option}={g:g}" for option, g, needed in (("h", h, 2), ("b", b, 3)) if side.distinct(g) < needed]
        if short or side.count(max(h, b)) <= NEIGHBOURS:
            raise CausalError(
                f"Too few values of {name!r} lie within {listing(short) or f'h={h:g}'} {where} the cutoff for a "
                f"local fit. Set h= and b= above {side.nth_distance(NEIGHBOURS + 2):g}.",
                AUTOMATIC_BANDWIDTHS,
            )


def _require_room(controls: int, rows: int) -> None:
    if controls and controls + 4 > rows / 2:
        raise CausalError(
            f"{counted(controls, 'control')} are too many for the {rows:,} rows near the cutoff. Use select=True, "
            "fewer controls, or a wider h=.",
            {"select": True},
            AUTOMATIC_BANDWIDTHS,
        )


def _require_events(design: Design, rows: Array, h: float) -> None:
    if design.binary_outcome and min(events := int(design.events[rows].sum()), len(rows) - events) < LEAST_EVENTS:
        raise CausalError(
            f"The outcome {design.outcome!r} is {design.y.max():g} in {events:,} of the {len(rows):,} rows near "
            f"the cutoff. An interval needs {LEAST_EVENTS} events and {LEAST_EVENTS} non-events there. "
            "Add data, or widen h=.",
            AUTOMATIC_BANDWIDTHS,
            *wider(h),
        )
