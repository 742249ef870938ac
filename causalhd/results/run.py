"""The record of a call that a result keeps."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from causalhd.catalogue import find_method
from causalhd.overlap import Overlap
from causalhd.registry import Method


@dataclass(frozen=True)
class Run:
    """What was asked for, and what `fit` found before the method ran."""

    formula: str
    method: str
    title: str
    estimand: str
    published: bool
    options: dict[str, Any]  # as the method got them, published values included
    chosen: dict[str, Any]  # as the user gave them
    seed: int
    overlap: Overlap | None
    notes: Sequence[str]
    trimmed: bool = False  # the effect is for part of the population
    arguments: dict[str, Any] | None = None  # those of `fit` that every method shares, to suggest another call

    @property
    def entry(self) -> Method:
        return find_method(self.method)

    def __getstate__(self) -> dict[str, Any]:
        """A lambda among the options must not stop a result from being saved."""
        return self.__dict__ | {
            name: {option: _storable(value) for option, value in getattr(self, name).items()}
            for name in ("options", "chosen")
        }


def _storable(value: object) -> object:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return NotImplemented
    return value
