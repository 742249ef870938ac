"""How many controls a method without a penalty can take."""

import numpy as np

from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.methods.balancing.adjustment import few_controls
from causalhd.scores.checks import arm_name
from causalhd.scores.propensity import Arms
from causalhd.solvers.projection import Projection


def check_room(design: Design, arms: Arms) -> list[str]:
    """Refuse more parameters than half of a weighted arm's rows, and note more than a fifth."""
    if few_controls(design, arms):
        return []
    sizes = np.bincount(arms.arm)
    arm = min(arms.modelled, key=sizes.__getitem__)
    rows, parameters = sizes[arm], design.p + 1
    if rows / 2 < parameters <= 2 * rows:  # aliased columns may be all that is in excess
        parameters = Projection(design.x, design.weights).rank
    found = f"There are {parameters:,} parameters for the {rows:,} rows of {arm_name(design, arm)}"
    if parameters > rows / 2:
        raise CausalError(f"{found}; half is the most. Use 'arb', 'sbw', 'hdcbps' or 'rcal', or fewer controls.")
    return [f"{found}. With so many, method='arb' usually gives a much shorter interval."]
