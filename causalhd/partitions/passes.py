"""Passes over the partitions, as graphs of pure tasks for whichever scheduler Dask is set to use."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import chain
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd

from causalhd.parallel import workers

Sums = dict[Any, Any]  # numbers and arrays, by name

_FAN_IN = 8  # answers that one task merges
_KEYS_PER_TASK = 1_000_000  # whose totals take some tens of megabytes


def added(parts: Iterable[Sums]) -> Sums:
    """A name that some parts lack, as an empty partition does, counts as zero there."""
    total: Sums = {}
    for part in parts:
        for name, value in part.items():
            total[name] = total[name] + value if name in total else value
    return total


def mapped(function: Callable[..., Any], parts: Sequence[Any], *shared: object) -> list[Any]:
    """The tasks `function(part, *shared)`. What they share travels to each worker once."""
    sent = dask.delayed(_Job(function, shared), traverse=False)
    return [dask.delayed(_run)(sent, part) for part in parts]


def merged(tasks: Sequence[Any], merge: Callable[[Sequence[Any]], Any] = added) -> Any:
    """The task that merges the answers of some others, a few at a time."""
    level = [dask.delayed(merge)(list(tasks[k : k + _FAN_IN])) for k in range(0, len(tasks), _FAN_IN)]
    return level[0] if len(level) == 1 else merged(level, merge)


def total(function: Callable[..., Sums], parts: Sequence[Any], *shared: object) -> Sums:
    return merged(mapped(function, parts, *shared)).compute()


def totals_by_key(tables: Sequence[Any], like: pd.DataFrame, rows: int) -> list[Any]:
    """Tasks for the totals of tables by their columns of hashes, which may take as many values as `rows`.

    Each value ends in the index of one task's answer, so no machine holds them all.
    """
    whole = dd.from_delayed(list(tables), meta=like, verify_meta=False)
    pieces = min(len(tables), 1 + rows // _KEYS_PER_TASK)
    return whole.groupby(list(like.select_dtypes("uint64"))).sum(split_out=pieces, shuffle_method="tasks").to_delayed()


def computed(*tasks: Any) -> tuple[Any, ...]:
    """In one pass."""
    return dask.compute(*tasks)


def joined(pieces: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Partitions as one frame, whose categories do not depend on which partition came first."""
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    whole = pd.concat(pieces)
    for k in range(whole.shape[1]):
        dtypes = [piece.iloc[:, k].dtype for piece in pieces]
        if all(isinstance(dtype, pd.CategoricalDtype) for dtype in dtypes):
            whole.isetitem(k, pd.Categorical(whole.iloc[:, k], dtype=reduce(common_levels, dtypes)))
    return whole


def common_levels(one: pd.CategoricalDtype, other: pd.CategoricalDtype) -> pd.CategoricalDtype:
    """An order that every partition declares stands. Any other levels are sorted."""
    if one.categories.equals(other.categories):
        return one
    return pd.Categorical(list(chain(one.categories, other.categories))).dtype


class _Job:
    def __init__(self, function: Callable[..., Any], shared: tuple[object, ...]) -> None:
        self.function, self.shared = function, shared


def _run(job: _Job, part: Any) -> Any:
    with workers(1, False):
        return job.function(part, *job.shared)
