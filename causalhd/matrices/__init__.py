"""The design's columns: a dense array, or `Blocks` where most are sparse. Only this package knows which.

Both have `shape`, `x @ b`, `v @ x` and `x[rows, columns]`. All else goes through `passes`.
"""

from typing import TypeAlias

from causalhd.arrays import Array
from causalhd.matrices.blocks import Blocks

Matrix: TypeAlias = Array | Blocks
