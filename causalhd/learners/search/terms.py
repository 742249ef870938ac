"""Terms, which are products of lines, steps and hinges."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel

LINE, STEP, HINGE = range(3)
MOST_FACTORS = 4  # with three, sums of decision trees left a bias


class Factor(NamedTuple):
    """A line is the column. A step is 1{x > knot}, a hinge max(x - knot, 0); `down` turns them round."""

    column: int
    kind: int = LINE
    knot: float = 0.0
    down: bool = False

    def turned(self) -> "Factor":
        return self._replace(down=self.kind != LINE and not self.down)


Term = tuple[Factor, ...]


def product(factors: Iterable[Factor]) -> Term:
    """In a fixed order, with a repeated step once."""
    ordered = sorted(factors)
    return tuple(f for k, f in enumerate(ordered) if not (k and f.kind == STEP and f == ordered[k - 1]))


def columns_in(terms: Iterable[Term]) -> list[int]:
    """With repeats."""
    return [factor.column for term in terms for factor in term]


def raw(columns: Iterable[int]) -> list[Term]:
    """Each column as it stands."""
    return [(Factor(int(j)),) for j in columns]


@kernel
def evaluate(columns: Array, factors: Array, ends: Array, out: Array) -> None:
    """A row of `out` for each term, whose factors end at `ends`.

    A factor is a row of `columns`, a kind, a knot, and whether it is turned.
    """
    for k in range(len(ends)):
        term = out[k]
        for i in range(len(term)):
            term[i] = 1.0
        for f in range(ends[k - 1] if k else 0, ends[k]):
            column, kind, knot, down = columns[int(factors[f, 0])], factors[f, 1], factors[f, 2], factors[f, 3] > 0
            side, floor = -1.0 if down else 1.0, 0.0 if kind == HINGE else -np.inf
            if kind == STEP:
                for i in range(len(term)):
                    term[i] = term[i] if (column[i] > knot) != down else 0.0
                continue
            for i in range(len(term)):
                value = side * (column[i] - knot)
                term[i] *= value if value > floor else floor
