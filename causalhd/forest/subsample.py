"""Which rows each tree uses to choose its cuts, and which to fill its leaves."""

import math
from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.compiled import kernel
from causalhd.errors import CausalError
from causalhd.forest.settings import Settings

_CUTTING, _FILLING = 1, 2


@dataclass(frozen=True)
class Rows:
    """The rows of several trees end to end: tree b has `rows[starts[b] : starts[b + 1]]`."""

    rows: Array
    starts: Array


def subsamples(units: Array, trees: int, settings: Settings, rng: np.random.Generator) -> tuple[Rows, Rows, Array]:
    """The cutting rows, the filling rows, and a bit for each tree and unit that says whether it is used.

    `units` holds each row's cluster, or its own number. A group of trees draws from one half of them.
    """
    count = int(units.max()) + 1
    drawn = int(count * settings.sample_fraction)
    cutting = min(math.ceil(drawn * settings.honesty_fraction), drawn - 1) if settings.honesty else drawn
    if cutting < 1:
        raise CausalError(
            f"Each tree would have {drawn} of the {count} rows or clusters. Raise sample_fraction=.",
            {"sample_fraction": None},
        )
    pool = count // 2 if settings.group_size > 1 else count
    roles = np.zeros((trees, count), dtype=np.uint8)
    _deal(roles, settings.group_size, pool, drawn, cutting, rng)
    used = np.packbits(roles, axis=1, bitorder="little")
    filling = _FILLING if settings.honesty else _CUTTING
    return Rows(*_rows_with(roles, units, _CUTTING)), Rows(*_rows_with(roles, units, filling)), used


@kernel
def _shuffle(order: Array, first: int, among: int, rng: np.random.Generator) -> None:
    """Draw the `first` entries of `order` at random from its first `among`."""
    for i in range(first if first < among else 0):
        j = i + int(rng.random() * (among - i))
        order[i], order[j] = order[j], order[i]


@kernel
def _deal(roles: Array, group_size: int, pool: int, drawn: int, cutting: int, rng: np.random.Generator) -> None:
    order = np.arange(roles.shape[1])
    for tree in range(len(roles)):
        if tree % group_size == 0:
            _shuffle(order, pool, len(order), rng)
        _shuffle(order, drawn if drawn < pool else cutting, pool, rng)
        for i in range(drawn):
            roles[tree, order[i]] = _CUTTING if i < cutting else _FILLING


@kernel
def _rows_with(roles: Array, units: Array, role: int) -> tuple[Array, Array]:
    rows, starts = np.empty(len(roles) * len(units) + 1, dtype=np.uint32), np.empty(len(roles) + 1, dtype=np.int64)
    starts[0] = count = 0
    for tree in range(len(roles)):
        for i in range(len(units)):
            rows[np.uint64(count)] = i
            count += roles[tree, units[i]] == role
        starts[tree + 1] = count
    return rows[:count].copy(), starts
