"""The times and event codes of a censored outcome, checked."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.table import Table
from causalhd.design.text import refuse_two_spellings
from causalhd.errors import CausalError, closest, counted, listing
from causalhd.formula.columns import Column, code_name
from causalhd.formula.edits import replacing
from causalhd.formula.factors import Factor, evaluate
from causalhd.formula.survival import Surv

# How follow-up ends. Among equal times they come in this order, so a row censored at t was free of the event at t.
EVENT, COMPETING, CENSORED, SURVIVED = range(4)

_MOST_CODES = 12  # with more, the column is no event code
_SAME_TIME = 1e-7  # relative: what subtracting dates, or a 32-bit float, leaves between equal times
_CENSORING_WORDS = {"0", "no", "n", "false", "none", "no event", "event-free", "alive", "living", "survived"}
_CENSORING_WORDS |= {"censor", "censored", "lost", "lost to follow-up"}


@dataclass(frozen=True, eq=False)
class FollowUp:
    """When and how each row's follow-up ends. The time is NaN where it or the event is missing."""

    time: Array
    status: Array
    time_name: str
    event_name: str  # as in "status = 2"
    has_competing: bool
    notes: tuple[str, ...]

    def at(self, rows: Array) -> "FollowUp":
        return replace(self, time=self.time[rows], status=self.status[rows])

    def until(self, horizon: float) -> "FollowUp":
        """An event at the horizon counts. A row censored there is known to have survived it."""
        time = np.where(np.abs(self.time - horizon) <= _SAME_TIME * horizon, horizon, self.time)
        survived = (time > horizon) | ((time == horizon) & (self.status == CENSORED))
        return replace(self, time=np.minimum(time, horizon), status=np.where(survived, SURVIVED, self.status))

    def ranks(self) -> Array:
        """Equal for rows that end at the same time and in the same way; NaN where the time is."""
        return np.where(np.isnan(self.time), np.nan, 4.0 * np.unique(self.time, return_inverse=True)[1] + self.status)


def read_follow_up(outcome: Surv, table: Table, cause: object) -> FollowUp:
    time, event = _values(outcome.time, table), _values(outcome.event, table)
    codes = pd.Categorical(event).remove_unused_categories()
    _require_codes(outcome, codes)
    time = _checked_times(outcome, time)
    names = [code_name(code) for code in codes.categories.tolist()]
    censoring = _censoring_codes(outcome, codes, names, time, cause)
    causes = [name for name in names if name not in censoring]
    chosen = _cause_among(outcome, causes, cause)
    others = [name for name in causes if name != chosen]
    status_of = {chosen: EVENT} | dict.fromkeys(others, COMPETING)
    status = np.array([status_of.get(name, CENSORED) for name in names])

    is_condition = bool(outcome.event.code) and set(names) <= {"0", "1"} and chosen == "1"
    event_name = outcome.event.name[2:-1] if is_condition else f"{outcome.event.name} = {chosen}"
    meanings = [f"The event is {event_name}."]
    if censoring and censoring != ["0"]:
        meanings.append(f"Where {outcome.event.name} is {listing(censoring)}, the row is censored.")
    if others:
        meanings.append(f"Where it is {listing(others)}, a competing event rules it out.")
    if is_condition:
        meanings += _merged_codes(outcome.event, table, np.asarray(event) == 0)
    time = np.where(codes.codes < 0, np.nan, time)
    return FollowUp(time, status[codes.codes], outcome.time.name, event_name, bool(others), (" ".join(meanings),))


def _values(factor: Factor, table: Table) -> Column:
    value = evaluate(factor, {name: table.column(name) for name in factor.variables}, {})
    if not isinstance(value, pd.Categorical) and len(value) > 1:
        raise CausalError(f"In Surv(), {factor.name} has {len(value)} columns. Give one time and one event.")
    return value if isinstance(value, pd.Categorical) else next(iter(value.values()))


def _checked_times(outcome: Surv, time: Column) -> Array:
    name = outcome.time.name
    if isinstance(time, pd.Categorical):
        raise CausalError(f"The time {name!r} holds text or categories. Convert it to numbers.")
    if bad := int(((time < 0) | np.isinf(time)).sum()):
        mended = f"Surv(ifelse(({outcome.time.text} >= 0) & ({outcome.time.text} < Inf), {outcome.time.text}, NA), "
        raise CausalError(
            f"The time {name!r} is negative or infinite in {counted(bad, 'row')}. Follow-up starts at 0, and a row "
            "with no event has the time at which it was last seen. Correct them, or count them as missing.",
            edits=[replacing(outcome.text, f"{mended}{outcome.event.text})")],
        )
    distinct, position = np.unique(time, return_inverse=True)
    is_new = np.append(True, ~(np.diff(distinct) <= _SAME_TIME * distinct[1:]))
    return distinct[is_new][is_new.cumsum() - 1][position]


def _require_codes(outcome: Surv, codes: pd.Categorical) -> None:
    name, levels = outcome.event.name, codes.categories
    if not len(levels):
        raise CausalError(f"The event {name!r} is missing in every row.")
    is_odd = levels.dtype.kind in "fi" and outcome.censored is None and ((levels < 0) | (levels % 1 != 0)).any()
    if is_odd or len(levels) > _MOST_CODES:
        raise CausalError(
            f"The event {name!r} has the values {listing(map(code_name, levels.tolist()))}. Code censoring as 0 and "
            "each kind of event as 1, 2 and so on. The time comes first in Surv(time, event).",
            edits=[replacing(outcome.text, f"Surv({outcome.event.text}, {outcome.time.text})")],
        )
    refuse_two_spellings(name, codes)


def _censoring_codes(outcome: Surv, codes: pd.Categorical, names: list[str], time: Array, cause: object) -> list[str]:
    name = outcome.event.name
    if outcome.censored is not None:
        # 0 may be named and absent, which says that no row is censored.
        if unknown := [code for code in outcome.censored if code not in (*names, "0")]:
            raise CausalError(
                f"The code {unknown[0]!r} for censoring is not a value of {name!r}, which has {listing(names)}.",
                edits=[replacing(outcome.text, outcome.censoring(meant)) for meant in closest(unknown[0], names)],
            )
        return [code for code in names if code in outcome.censored]
    if found := [code for code in names if code.strip().casefold() in _CENSORING_WORDS]:
        return found
    if len(names) == 1:
        return []
    if sorted(names) == ["1", "2"] and cause is None:  # as R reads them
        return ["1"]
    longest = names[int(pd.Series(time).groupby(codes, observed=False).mean().argmax())]
    text = outcome.censoring(int(longest) if longest.isdecimal() else longest)
    raise CausalError(
        f"Nothing says which of the values of {name!r} ({listing(names)}) means censoring. Name it; rows with "
        f"{longest!r} are followed longest. If no row is censored, write {outcome.censoring(0)}.",
        edits=[replacing(outcome.text, text)],
    )


def _cause_among(outcome: Surv, causes: list[str], cause: object) -> str:
    name = outcome.event.name
    if not causes:
        raise CausalError(f"By {name!r} every row is censored, so there is no event to compare.")
    if cause is None and len(causes) == 1:
        return causes[0]
    if cause is not None and (chosen := code_name(cause.item() if isinstance(cause, np.generic) else cause)) in causes:
        return chosen
    found = "Name the one to study; the others then compete with it." if cause is None else f"{cause!r} is not one."
    raise CausalError(
        f"{name!r} has {counted(len(causes), 'kind')} of event: {listing(causes, _MOST_CODES)}. {found}",
        *({"cause": int(code) if code.isdecimal() else code} for code in [*closest(cause, causes), *causes]),
    )


def _merged_codes(event: Factor, table: Table, censored: Array) -> list[str]:
    """A condition such as `status == 2` may hide a competing event among the censored rows."""
    codes = pd.Categorical(table.column(event.variables[0])[censored]).remove_unused_categories().categories
    if len(event.variables) > 1 or not 1 < len(codes) <= _MOST_CODES:
        return []
    return [
        f"Rows where {event.variables[0]} is {listing(map(code_name, codes.tolist()))} all count as censored. If one "
        "of those is a competing event, the risk is that of a world without it: give the column itself, and a cause."
    ]
