"""A result as a tree of records, and back.

Our objects become records. Everything else (arrays, frames, a user's learner) stays as it is, for pickle to write.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import is_
from types import FunctionType, MethodType, ModuleType
from typing import Any

import pandas as pd

from causalhd.storage.kinds import definition_of, kind_of

_KEPT_CACHES = {"_pretrend"}  # the summary quotes it, so a later version must not compute another


@dataclass(eq=False)
class Record:
    """One object. Saved files name this class, so it must not move."""

    kind: Any  # a name from `KINDS`, "partial" or "method"; or a user's own subclass of a result
    fields: dict[str, Any]


class _Walk:
    """Converts each object of a graph once, so that what was shared stays shared."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[Any, Any]] = {}  # holding the original keeps its id from being used again

    def __call__(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if id(value) not in self._seen:
            self._becomes(value, value)  # ends a cycle
            self._becomes(value, self._converted(value))
        return self._seen[id(value)][1]

    def _becomes(self, value: Any, converted: Any) -> None:
        self._seen[id(value)] = value, converted

    def _converted(self, value: Any) -> Any:
        """A container is copied only if something in it changes."""
        if type(value) in (list, tuple, set, frozenset):
            parts = [self(part) for part in value]
            return value if all(map(is_, parts, value)) else type(value)(parts)
        if type(value) is dict:
            keys, parts = [self(key) for key in value], [self(part) for part in value.values()]
            return value if all(map(is_, keys + parts, [*value, *value.values()])) else dict(zip(keys, parts))
        if _is_plain_instance(value) and (attributes := self(vars(value))) is not vars(value):
            value = copy.copy(value)
            vars(value).update(attributes)
        return value


def _is_plain_instance(value: Any) -> bool:
    """It pickles as its attributes, which may be ours: a user's predictor may keep the design."""
    hooks = ("__reduce_ex__", "__reduce__", "__getstate__")
    as_attributes = all(getattr(type(value), hook) is getattr(object, hook) for hook in hooks)
    return as_attributes and hasattr(value, "__dict__") and not isinstance(value, type | FunctionType | ModuleType)


class _ToRecords(_Walk):
    def __init__(self, root: Any, is_finished: Callable[[Any], bool]) -> None:
        super().__init__()
        self._root, self._is_finished = root, is_finished

    def _converted(self, value: Any) -> Any:
        if value is not self._root and self._is_finished(value):
            return value
        if type(value) is partial:
            return Record("partial", self({"function": value.func, "args": value.args, "keywords": value.keywords}))
        if isinstance(value, MethodType) and kind_of(type(value.__self__)):
            return Record("method", {"owner": self(value.__self__), "name": value.__name__})
        if isinstance(value, FunctionType):
            return Record(kind, {}) if (kind := kind_of(value)) else value
        kind = kind_of(type(value))
        if kind is None and value is not self._root:
            return super()._converted(value)
        record = Record(kind or type(value), {})
        self._becomes(value, record)
        record.fields = {name: self(part) for name, part in _fields(value).items()}
        return record


def _fields(value: Any) -> dict[str, Any]:
    if isinstance(value, pd.DataFrame):
        return {"frame": pd.DataFrame(value), "arms": value.arms}
    if isinstance(value, tuple):
        return value._asdict()  # type: ignore[attr-defined]
    return {
        name: part
        for name, part in value.__getstate__().items()
        if name in _KEPT_CACHES or not isinstance(getattr(type(value), name, None), cached_property)
    }


class _ToObjects(_Walk):
    def _converted(self, value: Any) -> Any:
        if not isinstance(value, Record):
            return super()._converted(value)
        if value.kind == "partial":
            fields = self(value.fields)
            return partial(fields["function"], *fields["args"], **fields["keywords"])
        if value.kind == "method":
            return getattr(self(value.fields["owner"]), value.fields["name"])
        definition: Any = definition_of(value.kind) if isinstance(value.kind, str) else value.kind
        if isinstance(definition, FunctionType):
            return definition
        if hasattr(definition, "_fields"):  # a named tuple
            return definition(**self(value.fields))
        if value.kind == "balance":
            table: Any = definition(value.fields["frame"])
            table.arms = value.fields["arms"]
            return table
        # `__init__` is not run: it would compute the covariance again, perhaps in another way.
        instance: Any = object.__new__(definition)
        self._becomes(value, instance)
        vars(instance).update(self(value.fields))
        return instance


class _Collect(_Walk):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[Record] = []

    def _converted(self, value: Any) -> Any:
        if not isinstance(value, Record):
            return super()._converted(value)
        self(value.fields)
        self.records.append(value)
        return value


def to_state(root: Any, is_finished: Callable[[Any], bool] = lambda value: False) -> Record:
    """Parts for which `is_finished` holds are left as objects."""
    return _ToRecords(root, is_finished)(root)


def from_state(state: Any) -> Any:
    return _ToObjects()(state)


def records_in(state: Any) -> list[Record]:
    """Each record once, after those that it holds."""
    collect = _Collect()
    collect(state)
    return collect.records
