"""Sparse and very large jobs beside a peer or a floor, each with its own target: one thread, least CPU time."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    """`beside` maps a name to a function of the data that gives its seconds, or None if it is not installed.

    `met(ours, fastest beside, peak GB)` judges the `target`.
    """

    task: str
    size: str
    data: Callable
    ours: Callable
    beside: dict
    target: str
    met: Callable

    @property
    def key(self):
        return self.task, self.size
