"""Which rows enter a fit: those that are complete and have a positive weight."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError, counted, listing
from causalhd.formula.factors import Column, level_name

MOST_MISSING = 0.5


def positive_weights(name: str, weights: Column) -> Array:
    """The rows that a zero weight does not remove."""
    if isinstance(weights, pd.Categorical):
        raise CausalError(f"The weights {name!r} hold text or categories. Convert them to numbers.")
    if bad := int(((weights < 0) | np.isinf(weights)).sum()):
        raise CausalError(f"The weights {name!r} are negative or infinite in {counted(bad, 'row')}. Correct them.")
    if not (weights > 0).any():
        raise CausalError(f"The weights {name!r} are zero or missing in every row. Give positive weights.")
    return weights != 0


def gaps_in(columns: Mapping[str, Column]) -> dict[str, Array]:
    """Where each column is missing, for the columns that are missing anywhere."""
    with np.errstate(all="ignore"):  # a dot product is the quickest way to learn that there is no NaN
        suspect = {k: v for k, v in columns.items() if isinstance(v, pd.Categorical) or np.isnan(v.dot(v))}
    return {name: gap for name, values in suspect.items() if (gap := pd.isna(values)).any()}


def complete_rows(gaps: Mapping[str, Array], wanted: Array, missing: str | None) -> tuple[Array, list[str]]:
    """The wanted rows without a gap, and a note on the others."""
    if missing not in (None, "drop", "raise"):
        raise CausalError(f"missing= must be 'drop', 'raise' or None, not {missing!r}.")
    complete, counts = wanted.copy(), {}
    for name, gap in gaps.items():
        complete &= ~gap
        counts[name] = int((gap & wanted).sum())
    lost, total = int(wanted.sum() - complete.sum()), int(wanted.sum())
    if lost == 0:
        return complete, []
    worst = listing(f"{name} ({counts[name]:,})" for name in sorted(counts, key=lambda k: -counts[k]) if counts[name])
    found = f"{lost:,} of {total:,} rows have missing values: {worst}."
    if missing == "raise":
        raise CausalError(f"{found} Fill them in, or pass missing='drop'.")
    if lost == total:
        raise CausalError(f"{found} Leave out the worst columns.")
    if missing is None and lost > MOST_MISSING * total:
        raise CausalError(f"{found} Leave out the worst columns, or pass missing='drop' to use the other rows.")
    return complete, [f"{found} They were dropped."]


def arms_after_drops(name: str, arms: Column, used: Array, no_outcome: Array | None) -> list[str]:
    """Refuse if dropping rows emptied an arm; note missing outcomes by arm."""
    levels = pd.Categorical(arms).remove_unused_categories()
    if len(levels.categories) > 2 and not isinstance(arms, pd.Categorical):
        return []

    def tally(rows: Array) -> tuple[Array, str]:
        counts = np.bincount(levels.codes[rows & (levels.codes >= 0)], minlength=len(levels.categories))
        return counts, listing(f"{c:,} with {name} = {level_name(v)}" for v, c in zip(levels.categories, counts))

    remaining, after = tally(used)
    if not remaining.all():
        raise CausalError(
            f"An arm of {name!r} is empty once incomplete and zero-weight rows are dropped: there were "
            f"{tally(np.ones_like(used))[1]}, and there remain {after}. Leave out the columns that it lacks."
        )
    return [] if no_outcome is None else [f"The outcome is missing in {tally(no_outcome)[1]}."]
