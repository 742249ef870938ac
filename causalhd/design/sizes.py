"""The smallest samples on which an interval can be believed."""

import numpy as np

from causalhd.arrays import Array
from causalhd.design.design import Design
from causalhd.design.seen import seen_events, seen_outcome
from causalhd.errors import CausalError, counted

# With fewer than these, a sandwich is too noisy, and a mean too far from normal, for an interval to hold its level.
LEAST_ROWS = 20
LEAST_IN_ARM = 10
LEAST_EVENTS = 5  # and as many non-events: the usual rule for a normal approximation to a proportion
FEWEST_CLUSTERS = 4  # two to an arm, the fewest that have any scatter
LEAST_CLUSTERS = 10  # for a sandwich that has no correction for their being few
LEAST_CLUSTERS_IN_ARM = 4


def require_enough(design: Design, group: Array | None = None, where: str = "") -> None:
    """Refuse too few rows, events or clusters, in the sample or in one `group` of its rows."""
    rows = np.ones(design.n, dtype=bool) if group is None else group
    arms = _arms(design, rows, where)
    for name, members in arms.items():
        if (count := int(members.sum())) < LEAST_IN_ARM:
            raise CausalError(
                f"The arm {name} has {counted(count, 'row')}, and an interval needs {LEAST_IN_ARM}. "
                "Add data, or merge or drop small arms."
            )
    count = design.n - design.absorbed.rank if group is None else int(group.sum())
    if count < LEAST_ROWS:
        raise CausalError(f"There are {count} usable rows{where}, and an interval needs {LEAST_ROWS}. Add data.")
    # Inference allows for an arm with few events in the effect itself, but not in a group's or the compliers'.
    require_events(design, group, where, by_arm=group is not None or design.instrument is not None)
    if group is None:
        require_clusters(design, in_all=FEWEST_CLUSTERS, in_arm=2)
    else:
        require_clusters(design, group, where)


def require_events(design: Design, group: Array | None = None, where: str = "", *, by_arm: bool = True) -> None:
    if design.absorbed.rank or (known := seen_events(design)) is None:
        return
    rows = np.ones(design.n, dtype=bool) if group is None else group
    arms = _arms(design, rows, where) if by_arm else {}
    for name, members in (arms or {f"the sample{where}": rows}).items():
        events, others = (int(own[members].sum()) for own in known)
        if min(events, others) < LEAST_EVENTS:
            raise CausalError(
                f"The outcome {design.outcome!r} is {np.nanmax(seen_outcome(design)):g} in {events:,} of the "
                f"{events + others:,} rows of {name}. This interval needs {LEAST_EVENTS} events and "
                f"{LEAST_EVENTS} non-events there.",
                {"method": "auto", "published": None, "small_sample": None},
            )


def fewest_events(design: Design) -> int:
    """Or non-events, in any arm."""
    known = seen_events(design)
    assert known is not None
    return int(min(np.bincount(design.treatment.arm, rows).min() for rows in known))


def require_clusters(
    design: Design,
    group: Array | None = None,
    where: str = "",
    in_all: int = LEAST_CLUSTERS,
    in_arm: int = LEAST_CLUSTERS_IN_ARM,
) -> None:
    """By default, the fewest on which a sandwich with no correction can be believed."""
    if design.clusters is None:
        return
    rows = np.ones(design.n, dtype=bool) if group is None else group
    limits = [(f"The sample{where}", rows, in_all)]
    limits += [(f"The arm {name}", members, in_arm) for name, members in _arms(design, rows, where).items()]
    for name, members, least in limits:
        if (count := int(np.count_nonzero(np.bincount(design.clusters[members])))) < least:
            raise CausalError(
                f"{name} lies in {counted(count, 'cluster')} of {design.sources['cluster']!r}, and this "
                f"interval needs {least}. Cluster at a finer level, if that is defensible.",
                {"small_sample": True},
                {"small_sample": None, "published": None},
            )


def _arms(design: Design, rows: Array, where: str) -> dict[str, Array]:
    parts = [part for part in (design.treatment, design.instrument) if part is not None and part.levels]
    arms: dict[str, Array] = {}
    for part in parts:
        arm = part.arm
        arms |= {f"{part.name} = {level}{where}": rows & (arm == k) for k, level in enumerate(part.levels)}
    return arms


def rows_per_unit(assigned: Array, clusters: Array | None) -> float:
    """How many rows count as one, because they were assigned together (Kish's design effect)."""
    if clusters is None:
        return 1.0
    centred = assigned - assigned.mean()
    totals = np.bincount(clusters, centred)
    return max(1.0, float(totals @ totals / max(centred @ centred, 1e-300)))
