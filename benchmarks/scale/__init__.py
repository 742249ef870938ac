"""How time and memory grow when the rows or columns grow tenfold: one thread, one run each."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Growth:
    """`data(n, p)` makes the input of each size, and `arguments` are those of `fit`."""

    task: str
    data: Callable
    small: tuple[int, int]
    large: tuple[int, int]
    arguments: dict

    @property
    def key(self):
        return self.task, "{:,} x {:,}".format(*self.large)
