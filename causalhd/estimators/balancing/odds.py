"""Weights from each arm's own fitted odds against being in it, as `hdcbps` and `rcal` make them."""

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.balancing.lassos import Penalties
from causalhd.scores.propensity import Arms


def odds_weights(design: Design, arms: Arms, odds: Array) -> Array:
    """An arm stands for the other arm's rows by its odds, and for the ATE also for itself."""
    own = odds + 1 if arms.target is None else np.where(arms.arm == arms.target, 1, odds)
    return arms.normalised(design.weights * own)


def known_log_odds(design: Design, penalties: Penalties) -> Array | None:
    """Of treatment, if the propensity was given."""
    if design.propensity is None:
        return None
    if penalties.propensity_penalty is not None:
        raise CausalError("propensity= is known, so there is no propensity to penalise. Leave propensity_penalty= out.")
    return np.log(design.propensity / (1 - design.propensity))
