"""The time up to which arms are compared."""

import math

import numpy as np

from causalhd.arrays import Array
from causalhd.censoring.predictors import arms_of
from causalhd.design import Design
from causalhd.design.follow_up import CENSORED, EVENT, FollowUp
from causalhd.design.sizes import LEAST_EVENTS, LEAST_IN_ARM
from causalhd.errors import CausalError, counted

_DEFAULT_SHARE, _DEFAULT_ROWS = 0.1, 20  # of each arm, still followed; curves are commonly cut off there
_LITTLE_CENSORING = 0.5  # an arm with this chance of being followed has run out of rows by its events alone


def arm_names(design: Design) -> list[str]:
    return [f"{design.treatment.name} = {level}" for level in design.treatment.levels] or ["the sample"]


def default_horizon(design: Design, follow_up: FollowUp) -> float:
    """The last time at which every arm has a fair number of rows. It is an observed one, so units do not matter."""
    arm, latest = arms_of(design), []
    for k in range(arm.max() + 1):
        times = np.sort(follow_up.time[arm == k])
        followed = max(_DEFAULT_ROWS, math.ceil(_DEFAULT_SHARE * len(times)))
        latest.append(times[-min(followed, len(times) // 2)])
    return float(min(latest))


def require_reached(design: Design, follow_up: FollowUp, horizon: float) -> None:
    """Refuse a horizon that almost nobody in some arm reaches, or before which too little happens."""
    problem = _problem_with(design, follow_up.until(horizon), horizon)
    if problem is None:
        return
    arm, name = arms_of(design), follow_up.time_name
    usual = default_horizon(design, follow_up)
    last = min(np.sort(follow_up.time[arm == k])[-LEAST_IN_ARM:][0] for k in range(arm.max() + 1))
    offered = [_rounded_down(time) for time in (usual, last) if time > 0]
    raise CausalError(f"{problem} The horizon is in the units of {name}.", *({"horizon": time} for time in offered))


def _problem_with(design: Design, cut: FollowUp, horizon: float) -> str | None:
    arm, name, events = arms_of(design), cut.time_name, int((cut.status == EVENT).sum())
    if cut.time.max() < horizon:
        return f"No row is followed until {name} = {horizon:g}: the longest time is {cut.time.max():g}."
    if min(events, design.n - events) < LEAST_EVENTS:
        return (
            f"By {name} = {horizon:g}, {events:,} of the {design.n:,} rows have had the event, and an interval needs "
            f"{LEAST_EVENTS} with it and {LEAST_EVENTS} without."
        )
    for k, label in enumerate(arm_names(design)):
        time, status = cut.time[arm == k], cut.status[arm == k]
        left = int((time == horizon).sum())
        if left < LEAST_IN_ARM and _chance_of_follow_up(time, status) < _LITTLE_CENSORING:
            return (
                f"In {label}, {counted(left, 'row')} {'is' if left == 1 else 'are'} still followed at {name} = "
                f"{horizon:g}, and an interval needs {LEAST_IN_ARM}."
            )
    return None


def _chance_of_follow_up(time: Array, status: Array) -> float:
    censored = status[np.lexsort((status, time))] == CENSORED
    return float(np.prod(1 - censored / np.arange(len(time), 0, -1)))


def _rounded_down(time: float) -> float:
    """To three digits."""
    digits = 2 - math.floor(math.log10(time))
    rounded = round(math.floor(time * 10**digits + 1e-6) / 10**digits, digits)
    return int(rounded) if rounded.is_integer() else rounded
