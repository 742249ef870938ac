"""Coverage where few rows or clusters carry the estimate, and under each sampling scheme."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    """`draw(rng)` gives a sample, and `limits(result)` the intervals that must all hold `truth`, or `truth(sample)`."""

    name: str
    draw: Callable
    formula: str
    truth: float | tuple | Callable
    arguments: dict = field(default_factory=dict)
    limits: Callable = lambda result: result.conf_int()
    draws: int = 1000

    @property
    def key(self):
        return (self.name,)
