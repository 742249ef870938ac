"""Two-stage least squares."""

from dataclasses import replace

from causalhd.design import Design
from causalhd.errors import listing
from causalhd.inference import Estimate
from causalhd.inference.anderson_rubin import WEAK_F
from causalhd.registry import register
from causalhd.scores.linear_model import Errors, require_no_corrections
from causalhd.scores.linear_two_stage import TwoStages


@register(
    "2sls",
    title="Two-stage least squares",
    estimands=("coefficient",),
    treatments=("continuous", "binary", "categorical", "several"),
    supports=("cluster", "weights", "keep", "absorb", "extrapolation"),
    instrument="required",
    published={"variance": "fixest", "weak_instruments": False},
    use_when="One or several endogenous treatments, with few instruments and few controls, which are all kept.",
    citation="Anderson and Rubin (1949); Hansen (1982); Sanderson and Windmeijer (2016)",
)
def two_stage(
    design: Design, *, variance: Errors | None = None, small_sample: bool | None = None, weak_instruments: bool = True
) -> Estimate:
    """Least squares on the controls and on the part of each treatment that the instruments predict.

    Args:
        variance: As in `ols`.
        small_sample: As in `ols`.
        weak_instruments: If one treatment's first-stage F is under 10, report the test and the interval that
            hold however weak the instruments are.
    """
    require_no_corrections(variance, small_sample)
    stages, labels = TwoStages.of(design, variance), design.treatment.labels
    estimate, strengths = stages.effects(), stages.conditional_strengths()
    name = "First-stage F" if len(labels) == 1 else "Conditional F"
    facts = stages.second.facts() | {name: " / ".join(f"{f:,.1f}" for f in strengths)}
    notes = []
    if unused := [label for label in design.assignment.labels if label not in stages.instruments]:
        notes.append(f"Left out as instruments, since the controls and the others reproduce them: {listing(unused)}.")
    if weak := [label for label, f in zip(labels, strengths) if f < WEAK_F]:
        if len(labels) == 1 and weak_instruments:
            estimate = replace(estimate, weak=stages.robust_test(estimate, strengths[0]))
        else:
            verb = "weak_instrument_set()" if len(labels) == 1 else "anderson_rubin_test()"
            notes.append(
                f"The instruments are weak for {listing(weak)}, so these errors, tests and intervals mislead. "
                f"Use {verb}, which holds however weak they are."
            )
    return estimate.described(notes, facts, first_stage_f=min(strengths))
