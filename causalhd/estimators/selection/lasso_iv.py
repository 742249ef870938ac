"""Linear instrumental variables, with the lasso choosing controls, instruments or both."""

from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, counted, listing, require_between
from causalhd.inference import Estimate
from causalhd.learners.completion import Choice
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.refit import Fit, least_squares, projection_on
from causalhd.learners.samples import whole_sample
from causalhd.learners.union import linear_rule, sample_with
from causalhd.registry import register
from causalhd.scores.checks import refuse_reproduced, require_room
from causalhd.scores.instrument import ratio_of
from causalhd.scores.linear_instrument import best_index, residual_effects, topped_up_effects, with_joint_strength
from causalhd.scores.reporting import with_selection

FEW_INSTRUMENTS = 5  # up to which all are kept, since so few add little bias and selection could drop them all


@register(
    "lasso_iv",
    title="Lasso instrumental variables",
    estimands=("coefficient",),
    treatments=("continuous", "binary"),
    supports=("cluster", "weights", "keep", "absorb", "sparse"),
    instrument="required",
    published={"c": 1.1},
    selects=True,
    use_when="One constant effect of an endogenous treatment, with many controls, many instruments or both.",
    citation="Belloni, Chen, Chernozhukov and Hansen (2012); Chernozhukov, Hansen and Spindler (2015)",
)
def lasso_iv(
    design: Design,
    *,
    select: Literal["controls", "instruments", "controls and instruments"] | None = None,
    c: float = 0.8,
    instrument_c: float | None = None,
    gamma: float | None = None,
    post: bool = True,
    max_rounds: int = 15,
    top_up: bool = True,
) -> Estimate:
    """Two-stage least squares after selection. A weak first stage gives an Anderson-Rubin set.

    Args:
        select: What the lasso chooses among; by default the controls, and the instruments if more than five.
        c: The plug-in penalty's constant for controls.
        instrument_c: That for the first stage that selects instruments, where a false pick causes bias; by
            default `c`, but at least 1.1.
        gamma: The penalty's tail probability; 0.1 / log(n) by default.
        post: Use refitted residuals rather than the lasso's own.
        max_rounds: The most updates of the penalty's loadings.
        top_up: Adjust for the controls of every equation together, and rebalance those not selected.
    """
    sample, z = whole_sample(design), design.assignment.columns
    select = select or ("controls" if z.shape[1] <= FEW_INSTRUMENTS else "controls and instruments")
    if instrument_c is not None:
        require_between("instrument_c", instrument_c, 0)
        if select == "controls":
            raise CausalError("No instrument is being selected. Leave instrument_c= out, or change select=.")
    rule = linear_rule(design, c, gamma, post, max_rounds)
    strict = linear_rule(design, instrument_c or max(c, 1.1), gamma, post, max_rounds)
    kept = np.ones(design.p, dtype=bool) if select == "instruments" else design.kept
    require_room(design, int(kept.sum()) + 2, design.n, "the sample")

    def on_controls(values: Array) -> Fit:
        if kept.all():
            return least_squares(sample, values, np.arange(design.p))
        return plug_in_lasso(sample, values, rule, kept=kept)

    outcome, treatment = on_controls(design.y), on_controls(design.d)
    u, v = design.y - outcome.fitted, design.d - treatment.fitted
    if select == "controls":
        require_room(design, z.shape[1] + 1, design.n, "the first stage")
        chosen, hurdle, details = np.arange(z.shape[1]), 0.0, {}
        fits = [on_controls(values) for values in z.T]
        index = best_index(design, z - np.column_stack([fit.fitted for fit in fits]), v)
    else:
        first, chosen = _first_stage(design, strict, kept)
        hurdle = design.n * strict.level(design.n, int((~kept).sum()) + z.shape[1]) ** 2
        fits = [on_controls(first.fitted)]
        index, v = first.fitted - fits[0].fitted, design.d - fits[0].fitted
        names = [design.assignment.labels[j] for j in chosen]
        details = {"instruments": names, "first_stage_selected": names + design.named(first.selected[: -len(chosen)])}
    selected = np.unique(np.concatenate([fit.selected for fit in (outcome, treatment, *fits)]))
    choice = Choice.of(design, selected, complete=top_up)
    selected, controls = choice.columns, projection_on(sample, choice.columns)
    refuse_reproduced(design, controls, selected, design.d, design.treatment.name)
    offered = controls.residual(z)
    informative = offered.var(axis=0) > 1e-10 * z.var(axis=0)
    if not informative[chosen].any():
        refuse_reproduced(design, controls, selected, z[:, chosen[0]], design.assignment.labels[chosen[0]])
    used, left = offered[:, chosen[informative[chosen]]], controls.residual(np.column_stack([design.y, design.d])).T
    if top_up:
        both = topped_up_effects(design, design.y, design.d, best_index(design, used, left[1]), selected)
    else:
        both = residual_effects(design, u, v, index)
    sampling = design.sampling
    effect = ratio_of(both, sampling)
    if z.shape[1] > 1:
        effect = with_joint_strength(effect, left[0], left[1], used, offered[:, informative], sampling, hurdle)
    notes = [f"Selected instruments: {listing(details['instruments'], 12)}."] if details else []
    if not informative.all():
        repeated = listing(np.array(design.assignment.labels)[~informative])
        notes.append(f"Left out as instruments, since the controls reproduce them: {repeated}.")
    return with_selection(effect, design, choice).described(notes, {}, **details)


def _first_stage(design: Design, rule: PlugIn, kept: Array) -> tuple[Fit, Array]:
    """The lasso of the treatment on controls and instruments together, and the instruments that it takes."""
    z = design.assignment.columns
    fit = plug_in_lasso(sample_with(design, z), design.d, rule, kept=np.pad(kept, (0, z.shape[1])))
    chosen = fit.selected[fit.selected >= design.p] - design.p
    if len(chosen) == 0:
        raise CausalError(
            f"The lasso selected none of {counted(z.shape[1], 'instrument')}: each is too weak a predictor of "
            f"{design.treatment.name!r}. Keep them all, with an interval that allows for that.",
            {"select": "controls", "instrument_c": None},
        )
    return fit, chosen
