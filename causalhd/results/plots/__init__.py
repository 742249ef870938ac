"""Plots of results. matplotlib is imported here alone, on first use."""

from causalhd.results.plots.kinds import draw

__all__ = ["draw"]
