"""Plots of results. matplotlib is imported here alone, on first use."""

from causalhd.results.plots.kinds import draw, kinds

__all__ = ["draw", "kinds"]
