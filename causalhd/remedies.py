"""The call that ends a refusal. It is tried before it is offered."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from causalhd.call import Call
from causalhd.design.build import build_design
from causalhd.design.request import Request
from causalhd.design.table import Table
from causalhd.errors import CausalError
from causalhd.results.suggestions import written_call

_QUICK = 200_000  # cells of a design that any method fits in seconds; on a larger one only the checks are run
_MOST_STEPS = 3  # a remedy may meet a second refusal, whose own remedy is then added


@contextmanager
def ending_with_a_call(arguments: Mapping[str, Any], data: Any) -> Iterator[None]:
    """Add to a refusal raised in the block the first of its remedies that works, as a whole call."""
    try:
        yield
    except CausalError as error:
        if (works := _first_that_works(arguments, data, error, _MOST_STEPS)) is not None:
            error.args = (f"{error} Try: {written_call(works)}",)
        raise


def _first_that_works(arguments: Mapping[str, Any], data: Any, error: CausalError, steps: int) -> dict[str, Any] | None:
    refused = []
    remedies = list(error.remedies)
    if error.edits:
        request = Request(arguments["formula"], keep=arguments.get("keep"), absorb=arguments.get("absorb"))
        texts = request.texts(Table(data).names)
        remedies += [edit(texts) for edit in error.edits]
    for remedy in remedies if steps else ():
        changed = {name: value for name, value in {**arguments, **remedy}.items() if value is not None}
        try:
            call, table = Call.of(**{"method": "auto", **changed}), Table(data)
            design = build_design(call.request, table)
            (call.run if design.x.size <= _QUICK else call.check)(design, table)
        except CausalError as second:
            refused.append((changed, second))
        else:
            return changed
    return _first_that_works(refused[0][0], data, refused[0][1], steps - 1) if refused else None
