"""The search for a box, of one or two conditions on the controls, that holds target rows and none of an arm's.

A coarse grid on a few hundred rows proposes boxes, and each is then grown on all rows until it meets the arm.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.matrices import Matrix, passes

_COLUMNS = 30  # in which the arm differs most from the target; a box shows in the margins of both its columns
_ROWS = 512  # of the arm and of the target; a box with 3% of the target holds 15 of them
_CUTS = 15  # on such a grid, a box with a tenth of the target still holds a box with 3%
_PROPOSED = 0.03  # of the target; a smaller box on the grid is not worth growing
_TRIED = 3  # proposals of each size that are grown


class Condition(NamedTuple):
    """`sign * x[:, column] <= edge`."""

    column: int
    sign: int
    edge: float

    def holds(self, x: Matrix) -> Array:
        return self.sign * x[:, self.column] <= self.edge


Box = tuple[Condition, ...]


def empty_boxes(x: Matrix, member: Array, target: Array, strays: int) -> Iterator[list[Box]]:
    """Boxes of one condition, then of two, with at most `strays` of the rows in the mask `member`.

    `target` holds each row's share of the target population.
    """
    columns, members = _most_different(x, member, target), np.flatnonzero(member)
    of_target = np.cumsum(target).searchsorted((np.arange(_ROWS) + 0.5) / _ROWS)
    of_arm = members[:: math.ceil(len(members) / _ROWS)]
    wanted, held = (passes.gather(x, columns, rows) for rows in (of_target, of_arm))
    cuts = np.sort(wanted)[:, _ROWS * np.arange(1, _CUTS + 1) // (_CUTS + 1)]
    # Conditions are numbered by column, then sign, then cut.
    edges = np.stack([cuts, -cuts], axis=1).ravel()
    sizes, partners = np.zeros((2, len(edges), 2), dtype=np.int64)
    _largest_empty(_bits(wanted, cuts), _bits(held, cuts), strays, sizes, partners)

    def condition(k: int) -> Condition:
        return Condition(int(columns[k // (2 * _CUTS)]), 1 - 2 * (k // _CUTS % 2), float(edges[k]))

    for paired in (0, 1):
        proposals: dict[frozenset[tuple[int, int]], Box] = {}
        for k in np.argsort(-sizes[:, paired], kind="stable").tolist():
            if sizes[k, paired] < _PROPOSED * _ROWS or len(proposals) == _TRIED:
                break
            box = (condition(k), condition(int(partners[k, 1]))) if paired else (condition(k),)
            proposals.setdefault(frozenset(part[:2] for part in box), box)
        orders = [order for box in proposals.values() for order in dict.fromkeys([box, box[::-1]])]
        yield [_grown(x, members, box, strays) for box in orders]


def _most_different(x: Matrix, member: Array, target: Array) -> Array:
    if x.shape[1] <= _COLUMNS:
        return np.arange(x.shape[1])
    gap = target - member / member.sum()
    # A box in the middle of a column moves its variance and not its mean.
    difference = np.abs(gap @ x) + np.abs(passes.centred_squares(x, np.zeros(x.shape[1]), gap)) / 2
    return np.sort(np.argsort(-difference, kind="stable")[:_COLUMNS])


def _bits(values: Array, cuts: Array) -> Array:
    """For each condition, the rows that meet it, 64 to a word."""
    meets = np.zeros((len(cuts), 2, _CUTS, _ROWS), dtype=bool)
    np.less_equal(values[:, None], cuts[:, :, None], out=meets[:, 0, :, : values.shape[1]])
    np.greater_equal(values[:, None], cuts[:, :, None], out=meets[:, 1, :, : values.shape[1]])
    return np.packbits(meets.reshape(-1, _ROWS), axis=1).view(np.uint64)


@kernel
def _largest_empty(wanted: Array, held: Array, strays: int, sizes: Array, partners: Array) -> None:
    """For each condition: the target rows of the box that it makes alone, and with its best partner, if empty."""
    one = np.uint64(1)
    for a in range(len(held)):
        for b in range(a + 1):
            found = 0
            for w in range(held.shape[1]):
                word = held[a, w] & held[b, w]
                while word and found <= strays:
                    word, found = word & (word - one), found + 1
                if found > strays:
                    break
            if found <= strays:
                size, paired = 0, int(a != b)
                for w in range(wanted.shape[1]):
                    word = wanted[a, w] & wanted[b, w]
                    while word:
                        word, size = word & (word - one), size + 1
                if size > sizes[a, paired]:
                    sizes[a, paired], partners[a, paired] = size, b


def _grown(x: Matrix, members: Array, box: Box, strays: int) -> Box:
    """Move each edge in turn, out or in, to just short of the arm's rows."""
    grown = list(box)
    for k, (column, sign, _) in enumerate(box):
        inside = members
        for other in grown[:k] + grown[k + 1 :]:
            inside = inside[other.sign * x[inside, other.column] <= other.edge]
        values = np.append(sign * x[inside, column], np.full(strays + 1, np.inf))
        grown[k] = Condition(column, sign, float(np.partition(values, strays)[strays]) - 1e-9)
    return tuple(grown)
