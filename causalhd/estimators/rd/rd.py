"""Regression discontinuity: local polynomials, robust bias correction, and a lasso among the controls."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sizes import LEAST_EVENTS
from causalhd.errors import CausalError, counted, listing, require_count
from causalhd.estimators.rd.bandwidths import has_mass_points, optimal_bandwidths
from causalhd.estimators.rd.cutoff import read_cutoff
from causalhd.estimators.rd.local import NEIGHBOURS, Kernel, Side, Widths, control_slopes, without_vanishing
from causalhd.estimators.rd.window import AUTOMATIC_BANDWIDTHS, Window, as_given, read_widths, wider
from causalhd.inference import Estimate
from causalhd.inference.anderson_rubin import WEAK_F, AndersonRubin
from causalhd.learners.completion import Choice
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.registry import register
from causalhd.scores.reporting import with_selection
from causalhd.solvers.sample import Sample

FEW_CONTROLS = 5  # up to which all are used
HIGHEST_DEGREE = 4  # choosing its bandwidth takes 8 of the 10 distinct values that a side must have


@register(
    "rd",
    title="Regression discontinuity",
    estimands=("late",),
    treatments=("binary", "continuous"),
    supports=("cluster", "weights", "keep"),
    unconfounded=False,
    per_row=("running",),
    implied_by=("running",),
    use_when="The treatment, or its chance, jumps where a running variable crosses a cutoff.",
    citation="Calonico, Cattaneo and Titiunik (2014); Kreiss and Rothe (2023)",
)
def rd(
    design: Design,
    *,
    running: pd.Series,
    cutoff: float = 0.0,
    h: float | Widths | None = None,
    b: float | Widths | None = None,
    each_side: bool = False,
    kernel: Kernel = "triangular",
    degree: int = 1,
    select: bool | None = None,
    small_sample: bool = True,
) -> Estimate:
    """The jump in the outcome at the cutoff, over the jump in the treatment. Sharp or fuzzy is read from the data.

    Args:
        running: The column that decides, or shifts, the treatment.
        cutoff: Its value at which that happens.
        h: The bandwidth of the local fits, or a pair (left, right); by default the one of least mean squared error.
        b: The bandwidth of the bias correction; h if only that is given.
        each_side: Choose a bandwidth for each side, in place of one for both.
        kernel: How a row's weight falls with its distance from the cutoff.
        degree: Of the local polynomials, from 0 to 4. The bias is estimated with one more.
        select: Choose controls by a local lasso; by default when there are more than 5.
        small_sample: Allow in the interval for few rows or clusters near the cutoff, and for many controls.
    """
    require_count("degree", degree, 0)
    if degree > HIGHEST_DEGREE:
        raise CausalError(f"degree= is at most {HIGHEST_DEGREE}, and 1 or 2 is usual.", {"degree": 2})
    if h is None and b is not None:
        raise CausalError("b= needs h=. Give both, h= alone, or neither.", {"h": b}, {"b": None})
    if h is not None and each_side:
        raise CausalError("each_side= chooses the bandwidths, and h= gives them.", {"each_side": None})
    given = None if h is None else (read_widths("h", h), read_widths("b", h if b is None else b))
    split = read_cutoff(design, running, cutoff, kernel)
    sides, columns, details = split.sides, np.arange(design.p), {}
    if given:
        _require_windows(sides, split.name, degree, *given)
    select = design.p > FEW_CONTROLS if select is None else select
    if select and design.p:
        widths = (given or optimal_bandwidths(sides, degree, each_side))[0]
        columns, details["selection_bandwidth"] = _select_controls(design, sides, degree, widths), as_given(widths)
    if len(columns):
        _require_room(len(columns), design.n)
        sides = [side.with_controls(design, columns) for side in sides]
    h, b = given or optimal_bandwidths(sides, degree, each_side)
    _require_windows(sides, split.name, degree, h, b)
    counts = [side.count(width) for side, width in zip(sides, h)]
    _require_room(len(columns), sum(counts))
    _require_events(design, np.concatenate([side.rows[:count] for side, count in zip(sides, counts)]), h)

    window = Window.around(design, sides, degree, h, b, small_sample)
    slopes = control_slopes(sides, degree, h)
    responses = np.hstack([side.adjusted(slopes, count) for side, count in zip(sides, window.counts)])
    if small_sample:
        window = window.allowing_for(len(columns), counts)
    effect = _effect(design, window, responses, split.first_stage)

    notes = list(split.notes)
    if has_mass_points(sides):
        notes.append(f"{split.name} has mass points: many rows share a value.")
    effect = effect.described(
        notes,
        {"Bandwidth h": _shown(h), "Bias bandwidth b": _shown(b), "Rows within h": f"{counts[0]:,} / {counts[1]:,}"},
        **details,
        cutoff=cutoff,
        fuzzy=split.first_stage is None,
        h=as_given(h),
        b=as_given(b),
        n_left=counts[0],
        n_right=counts[1],
        lines=[_polynomial(side, degree, width) for side, width in zip(sides, h)],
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


def _select_controls(design: Design, sides: list[Side], degree: int, h: Widths) -> Array:
    """The plug-in lasso of the outcome, and of a fuzzy treatment, on the controls near the cutoff."""
    k, rows = len(sides[0].responses), [side.rows[: side.count(width)] for side, width in zip(sides, h)]
    parts = [np.hstack([side.responses[:, : len(own)].T, design.x[own]]) for side, own in zip(sides, rows)]
    residuals = np.vstack([side.detrended(part, degree, width) for side, part, width in zip(sides, parts, h)])
    weights = np.concatenate([side.kernel(width, len(own)) for side, own, width in zip(sides, rows, h)])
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
    series = np.hstack([side.controls[order, :count] for side, count in zip(window.sides, window.counts)])
    return window.jumps(series)[1].combined(np.diag(design.controls.scale[columns[order]]), design.named(columns))


def _polynomial(side: Side, degree: int, h: float) -> list[float]:
    """The unadjusted outcome's value at the cutoff, its slope, and so on."""
    y = side.responses[0, : side.count(h)]
    level, *others = (float(side.weights(degree, power, h) @ y) for power in range(degree + 1))
    return [float(side.origins[0] + level), *others]


def _shown(widths: Widths) -> str:
    return " / ".join(f"{width:.4g}" for width in dict.fromkeys(widths))


def _require_windows(sides: list[Side], name: str, degree: int, hs: Widths, bs: Widths) -> None:
    for side, where, h, b in zip(sides, ("below", "above"), hs, bs):
        needs = (("h", h, degree + 1), ("b", b, degree + 2))
        short = [f"{option}={width:g}" for option, width, needed in needs if side.distinct(width) < needed]
        if short or side.count(max(h, b)) <= NEIGHBOURS:
            raise CausalError(
                f"Too few values of {name!r} lie within {listing(short) or f'h={h:g}'} {where} the cutoff for a "
                f"local fit. Set h= and b= above {side.nth_distance(max(NEIGHBOURS, degree) + 2):g}.",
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


def _require_events(design: Design, rows: Array, h: Widths) -> None:
    if design.binary_outcome and min(events := int(design.events[rows].sum()), len(rows) - events) < LEAST_EVENTS:
        raise CausalError(
            f"The outcome {design.outcome!r} is {design.y.max():g} in {events:,} of the {len(rows):,} rows near "
            f"the cutoff. An interval needs {LEAST_EVENTS} events and {LEAST_EVENTS} non-events there. "
            "Add data, or widen h=.",
            AUTOMATIC_BANDWIDTHS,
            *wider(h),
        )
