"""What every balancing method says about its weights."""

from collections.abc import Mapping
from typing import TypeVar

from causalhd.design import Design
from causalhd.errors import counted
from causalhd.inference import Estimate
from causalhd.overlap import effective_sizes
from causalhd.scores.checks import arm_name
from causalhd.scores.propensity import Arms

T = TypeVar("T")


def by_arm(design: Design, values: Mapping[int, T]) -> dict[str, T]:
    """Keyed by the treatment's levels."""
    return {design.treatment.levels[k]: value for k, value in values.items()}


def with_diagnostics(effect: Estimate, design: Design, arms: Arms) -> Estimate:
    """Add the plain weighted difference, and notes on weights that are concentrated or negative."""
    assert effect.weights is not None
    shares = arms.normalised(effect.weights)
    sizes, notes = effective_sizes(arms.arm, shares), []
    for k in arms.modelled:
        own = shares[arms.arm == k]
        if sizes[k] < len(own) / 10 or own.max() > 0.1:
            notes.append(
                f"The weights of {arm_name(design, k)} are concentrated: its {len(own):,} rows count as "
                f"{sizes[k]:,.0f}, and one carries {own.max():.1%} of the total."
            )
        if negative := int((own < 0).sum()):
            notes.append(f"The weight is negative in {counted(negative, 'row')} of {arm_name(design, k)}.")
    plain = float((2 * arms.arm - 1) * shares @ (design.y - design.y.mean()))
    facts = {"Weighting alone": f"{plain:.4g}"} if effect.facts.get("Outcome model", "none") != "none" else {}
    return effect.described(notes, facts, plain_estimate=plain)
