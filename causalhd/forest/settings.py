"""How a forest is grown."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from causalhd.errors import CausalError, require_between, require_count

# Remedies for too few trees: the default number, or four times as many.
MORE_TREES = ({"num_trees": None}, {"num_trees": 8000})


@dataclass(frozen=True)
class Settings:
    """The options of `causal_forest` that every forest shares, with grf's defaults but for `screen`."""

    num_trees: int = 2000
    sample_fraction: float = 0.5
    mtry: int | None = None
    min_node_size: int = 5
    honesty: bool = True
    honesty_fraction: float = 0.5
    prune: bool = True
    alpha: float = 0.05
    imbalance_penalty: float = 0.0
    group_size: int = 2
    screen: int = 5

    def __post_init__(self) -> None:
        for option in ("num_trees", "min_node_size", "group_size"):
            require_count(option, getattr(self, option))
        require_count("screen", self.screen, 0)
        if self.mtry is not None:
            require_count("mtry", self.mtry)
        require_between("sample_fraction", self.sample_fraction, 0, 1)
        require_between("honesty_fraction", self.honesty_fraction, 0, 1)
        for option, most, wanted in (("alpha", 0.25, "from 0 to 0.25"), ("imbalance_penalty", 1e300, "of 0 or more")):
            if not isinstance(value := getattr(self, option), Real) or not 0 <= float(value) <= most:
                raise CausalError(f"{option}= must be a number {wanted}, not {value!r}.", {option: None})
        for option in ("honesty", "prune"):
            if not isinstance(getattr(self, option), bool | np.bool_):
                raise CausalError(f"{option}= must be True or False, not {getattr(self, option)!r}.", {option: None})
        if self.group_size > 1 and self.sample_fraction > 0.5:
            raise CausalError(
                "A group of trees shares half the sample, so sample_fraction= can be at most 0.5. "
                "Lower it, or give up pointwise intervals with group_size=1.",
                {"sample_fraction": 0.5},
            )
        if not self.honesty and (self.honesty_fraction != 0.5 or not self.prune):
            raise CausalError(
                "honesty_fraction= and prune= are for honest trees. Leave them out with honesty=False.",
                {"honesty_fraction": None, "prune": None},
            )

    def columns_tried(self, p: int) -> int:
        """The mean number of candidate columns at a node."""
        return min(p, self.mtry or math.ceil(math.sqrt(p) + 20))

    def screened(self, p: int) -> int:
        """How many of a tree's candidates its root chooses. At least half are left to chance."""
        tried = self.columns_tried(p)
        return min(self.screen, tried // 2) if p > tried else 0
