"""Estimates along a number, such as a dose or the share that is treated."""

from collections.abc import Sequence

import numpy as np

from causalhd.design.sampling import Sampling
from causalhd.inference import Estimate
from causalhd.results.block import Block
from causalhd.results.effects import Effects


class Curve(Effects):
    """Points of a curve, labelled by their positions. `conf_int(joint=True)` is a band that holds at all of them.

    Attributes:
        axes: What the positions are, and what the estimates are.
    """

    def __init__(
        self, estimate: Estimate, sampling: Sampling, title: str, notes: Sequence[str], seed: int, axes: tuple[str, str]
    ) -> None:
        super().__init__(estimate, sampling, title, notes, seed)
        self.axes = axes

    def plot_kinds(self) -> list[str]:
        return ["curve", "effects"]


class DoseResponse(Curve):
    """The mean outcome if every row had each dose. `t_test` compares doses.

    Attributes:
        gaps: Doses within the curve's range that the rows do not support.
    """

    gaps: list[float]
    no_effect = np.nan  # a mean has no value that stands for no effect

    def _blocks(self, alpha: float, joint: bool) -> list[Block]:
        """The band stands in place of tests that a mean is zero."""
        table, band = self.block(alpha, joint), self.band(alpha)
        header = [self.axes[0], "mean", "std err", *table.header[5:], "band lower", "band upper"]
        return [Block(header, [[*row[:3], *row[5:], *limits[1:]] for row, limits in zip(table.rows, band.rows)])]
