"""The call that ends a forest's refusal. It is tried before it is offered."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from causalhd.errors import CausalError
from causalhd.remedies import changed_by, remedies_of
from causalhd.results.suggestions import written_call

P = ParamSpec("P")
T = TypeVar("T")

_TRIAL = {"num_trees": 200}  # a tenth of the default shows that a call runs


def refusing_with_a_call(forest: Callable[P, T]) -> Callable[P, T]:
    """Add to the function's refusals the first of their remedies that works."""

    @wraps(forest)
    def offering(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return forest(*args, **kwargs)
        except CausalError as error:
            arguments = dict(inspect.signature(forest).bind(*args, **kwargs).arguments)
            data, options = arguments.pop("data"), arguments.pop("options", {})
            error.args = (f"{error}{_ending(forest, error, arguments | options, data)}",)
            raise

    return offering


def _ending(forest: Callable[..., Any], error: CausalError, arguments: dict[str, Any], data: Any) -> str:
    for remedy in remedies_of(error, arguments, data):
        changed = changed_by(remedy, arguments)
        try:
            forest(data=data, **_TRIAL | changed)
        except CausalError:
            continue
        return f" Try: {written_call(changed, forest.__name__)}"
    return ""
