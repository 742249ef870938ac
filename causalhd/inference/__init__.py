"""From influence values to covariances, intervals and tests, once for every method."""

from causalhd.inference.estimate import Estimate

__all__ = ["Estimate"]
