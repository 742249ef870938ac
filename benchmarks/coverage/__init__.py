"""Coverage of 95% intervals on simulated samples with a known effect."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cell:
    """`design` and `arguments` (those of `fit`) are as `monte_carlo` takes them."""

    method: str  # as shown
    setting: str  # as shown
    design: str | Callable
    arguments: dict = field(default_factory=dict)
    draws: int = 1000

    @property
    def key(self):
        return self.method, self.setting
