"""Design A with strong confounding, where weights are extreme."""

from dataclasses import replace

from causalhd.datasets.generators import linear

DESIGNS = {"strong": replace(linear.DESIGNS["A"], binary=(1.3, 1.5))}
