"""What `fit` returns. A family with verbs of its own adds a thin subclass in `families`."""

from causalhd.results.effects import Effects
from causalhd.results.results import Results
from causalhd.results.run import Run

__all__ = ["Effects", "Results", "Run"]
