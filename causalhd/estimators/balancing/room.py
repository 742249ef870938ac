"""What the methods without a penalty cannot take."""

import numpy as np

from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.balancing.adjustment import few_controls
from causalhd.inference import Estimate
from causalhd.scores.checks import arm_name, refuse_reproduced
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
        raise CausalError(
            f"{found}; half is the most. Use a method for many controls, or fewer controls.", {"method": "arb"}
        )
    return [f"{found}. With so many, method='arb' usually gives a much shorter interval."]


def refuse_exact_fit(design: Design, effect: Estimate) -> None:
    """Exact balance leaves no error at all if the controls reproduce the outcome, so only then look for that."""
    assert effect.influence is not None
    if effect.influence.std() < 1e-4 * design.y.std():
        everyone = Projection(design.x, design.weights)
        refuse_reproduced(design, everyone, np.arange(design.p), design.y, design.outcome)
