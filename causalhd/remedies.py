"""The call that ends a refusal. It is tried before it is offered."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from causalhd.analysis import Analysis
from causalhd.call import Call
from causalhd.catalogue import implied_method
from causalhd.design import Design
from causalhd.design.request import Request
from causalhd.design.table import Table
from causalhd.errors import CausalError, TooLarge, listing
from causalhd.multiple import fit_tables, tables_of
from causalhd.registry import ESTIMANDS, REGISTRY, Method
from causalhd.results.suggestions import written_call
from causalhd.several import for_outcome, outcomes_of
from causalhd.synonyms import estimand_named

Arguments = Mapping[str, Any]

_QUICK = 200_000  # cells of a design that any method fits in seconds; on a larger one only the checks are run
_MOST_STEPS = 3  # a remedy may meet a second refusal, whose own remedy is then added
_OF_THE_STUDY = ("weights", "cluster", "strata", "keep", "propensity", "trim")  # each changes what the answer means


@contextmanager
def ending_with_a_call(arguments: Arguments, data: Any) -> Iterator[None]:
    """Add to a refusal raised in the block the first of its remedies that works, as a whole call."""
    try:
        yield
    except CausalError as error:
        error.args = (with_a_call(error, arguments, data),)
        raise


def with_a_call(
    error: CausalError, arguments: Arguments, data: Any, rows_for: Callable[[Call], Table] | None = None
) -> str:
    """The message of a refusal of these arguments of `fit`, and then a call that works, if one is found.

    If `data` has only the columns' names, a call is tried on the `rows_for` it, which may refuse it.
    """
    return f"{error}{_Search(arguments, data, rows_for).ending(arguments, error, _MOST_STEPS)}"


@dataclass(frozen=True)
class _Search:
    """For a call that works, as near as may be to the one that was `given`."""

    given: Arguments
    data: Any
    rows_for: Callable[[Call], Table] | None

    def ending(self, arguments: Arguments, error: CausalError, steps: int) -> str:
        refused = []
        for remedy in remedies_of(error, arguments, self.data) if steps else ():
            changed = changed_by(remedy, arguments)
            try:
                return self._tried(changed, fitting=not isinstance(error, TooLarge))
            except CausalError as second:
                refused.append((changed, second))
        return self.ending(*refused[0], steps - 1) if refused else ""

    def _tried(self, arguments: dict[str, Any], fitting: bool) -> str:
        """The end of the message. It raises if this call is refused too."""
        call = Call.of(**{"method": "auto", **arguments})
        tables = [self.rows_for(call)] if self.rows_for else tables_of(self.data)
        outcomes = outcomes_of(call, tables[0])
        design = Analysis.of(for_outcome(call, outcomes[0]), tables[0]).design()
        wanted = self._wanted(design)
        estimand = call.method.estimand_for(design, call.estimand)
        if call.estimand is None and wanted != estimand and wanted and not call.method.obstacle(design, wanted):
            # Methods differ in their default estimand, and a change of method should keep the question.
            call, arguments, estimand = replace(call, estimand=wanted), arguments | {"estimand": wanted}, wanted
        if fitting and design.x.size <= _QUICK:
            fit_tables(call, tables)
        else:
            for outcome in outcomes:
                analysis = Analysis.of(for_outcome(call, outcome), tables[0])
                analysis.check(design if outcome is outcomes[0] else analysis.design())
        return f"{self._differences(arguments, wanted, estimand)} Try: {written_call(arguments)}"

    def _wanted(self, design: Design) -> str | None:
        """The estimand that was named, or else the default of the method that was."""
        if (named := self.given.get("estimand")) is not None:
            return str(estimand_named(str(named).lower()))
        method = _method_of(self.given)
        if method is not None and method.name == "auto":
            method = implied_method(self.given) or method
        return next(iter(method.estimands_for(design)), None) if method else None

    def _differences(self, arguments: Arguments, wanted: str | None, estimand: str) -> str:
        """Say where the offered call asks another question."""
        found = []
        if wanted not in (None, estimand):
            meaning = "an effect that is taken to be constant" if estimand == "coefficient" else ESTIMANDS[estimand]
            found.append(f"has another estimand, {estimand!r} ({meaning})")
        if "trim" in arguments and str(arguments["trim"]) != str(self.given.get("trim")):
            found.append("answers only for the rows that trimming leaves")
        if lost := [name for name in _OF_THE_STUDY if self.given.get(name) is not None and name not in arguments]:
            found.append(f"does without {listing(f'{name}=' for name in lost)}")
        return f" The call below {' and '.join(found)}." if found else ""


def remedies_of(error: CausalError, arguments: Arguments, data: Any) -> list[Arguments]:
    """The changes to try, the best first."""
    remedies = list(error.remedies)
    if error.edits:
        request = Request(arguments["formula"], keep=arguments.get("keep"), absorb=arguments.get("absorb"))
        texts = request.texts(tables_of(data)[0].names)
        remedies += [edit(texts) for edit in error.edits]
    return [remedy for remedy in (*remedies, *error.last_resorts) if _changes_something(arguments, remedy)]


def _method_of(arguments: Arguments) -> Method | None:
    name = arguments.get("method", "auto")
    return REGISTRY.get(name) if isinstance(name, str) else None


def _changes_something(arguments: Arguments, remedy: Arguments) -> bool:
    same = [name for name, value in remedy.items() if isinstance(value, str) and value == str(arguments.get(name))]
    absent = [name for name, value in remedy.items() if value is None and name not in arguments]
    return len(same) + len(absent) < len(remedy)


def changed_by(remedy: Arguments, arguments: Arguments) -> dict[str, Any]:
    """Another method sheds the options that only the old one had. A panel or a cutoff keeps its columns."""
    changed = {**arguments, **remedy}
    old, new = _method_of(arguments), _method_of(changed)
    shed = old.options.keys() - new.options.keys() if old and new and old.unconfounded else set()
    return {name: value for name, value in changed.items() if value is not None and name not in shed}
