"""The outcome itself, where `Design.y` is a transform of it."""

import numpy as np

from causalhd.arrays import Array
from causalhd.design.design import Design
from causalhd.errors import CausalError


def seen_outcome(design: Design) -> Array:
    """With any fixed effects still in it, and NaN where it is censored or missing."""
    if np.isnan(design.absorbed.outcome).any():
        raise CausalError("This result was stored without its outcome's fixed effects, which this needs. Fit it again.")
    given = design.variables.get(design.outcome)
    is_transformed = isinstance(given, np.ndarray) and np.isnan(given).any()
    return np.asarray(given) if is_transformed else design.y + design.absorbed.outcome


def seen_events(design: Design) -> tuple[Array, Array] | None:
    """Of an outcome with two values, the rows that are known to have the higher, and the lower."""
    seen = seen_outcome(design)
    high, low = seen == np.nanmax(seen), seen == np.nanmin(seen)
    return (high, low) if (high | low | np.isnan(seen)).all() else None
