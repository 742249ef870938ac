"""Whether every target row has counterparts in the other arms, for methods that adjust for controls."""

from causalhd.overlap.check import MOST_UNMATCHED, Overlap, check_overlap, propensities
from causalhd.overlap.effective import LEAST_EFFECTIVE, effective_sizes, require_effective_sizes

__all__ = [
    "LEAST_EFFECTIVE",
    "MOST_UNMATCHED",
    "Overlap",
    "check_overlap",
    "effective_sizes",
    "propensities",
    "require_effective_sizes",
]
