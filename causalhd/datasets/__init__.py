"""Teaching data that ship with the package, and simulated data with known effects."""

from causalhd.datasets.simulation import designs, simulate
from causalhd.datasets.teaching import describe, load, names

__all__ = ["describe", "designs", "load", "names", "simulate"]
