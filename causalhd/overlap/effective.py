"""How many rows an arm's weights amount to."""

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.scores.checks import arm_name

LEAST_EFFECTIVE = 10  # rows, as many as an arm without weights needs


def effective_sizes(arm: Array, weights: Array) -> Array:
    """(sum w)^2 / sum w^2 in each arm."""
    return np.bincount(arm, weights) ** 2 / np.bincount(arm, weights**2)


def require_effective_sizes(design: Design, weights: Array) -> None:
    sizes = effective_sizes(design.assignment.arm, weights)
    if not sizes.min() >= LEAST_EFFECTIVE - 1e-9:
        raise CausalError(
            f"A few rows carry nearly all the weight of {arm_name(design, int(sizes.argmin()))}: its effective size "
            f"is {sizes.min():.1f}, and an interval needs {LEAST_EFFECTIVE}. Use milder weights, trim the "
            "rows that have few counterparts, or ask for the effect in one arm's population.",
            {"method": "auto"},  # another method's weights may be milder, and it answers the same question
            *({"trim": level} for level in (0.05, 0.1)),
            *({"estimand": name} for name in ("att", "atc")),
            {"estimand": "coefficient", "method": "double_selection"},
        )
