"""Which rows enter a fit: those that are complete and have a positive weight."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError, Edit, closest, counted, listing
from causalhd.formula.columns import Column, is_long, level_name
from causalhd.formula.factors import Factor, evaluate, missing_rows
from causalhd.formula.terms import Term, variables_of, without_columns

MOST_MISSING = 0.5  # of the rows; to drop a majority, the user must ask
KEEPING = ("impute", "indicator")  # the values of missing= under which a row may lack controls or the outcome
KEEPING_ROWS = "To keep such rows pass missing='impute', or in an experiment missing='indicator'."


class MostlyMissing(CausalError):
    """Dropping the incomplete rows would leave a minority."""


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
        suspect = {
            k: v for k, v in columns.items() if isinstance(v, pd.Categorical) or is_long(v) or np.isnan(v.dot(v))
        }
    return {name: gap for name, values in suspect.items() if (gap := pd.isna(values)).any()}


def gaps_left(factors: Sequence[Factor], columns: Mapping[str, Column], rows: Array) -> dict[str, Array]:
    """Where, among some rows, the factors that fill in or make missing values are missing."""
    gaps = {}
    for factor in factors:
        gaps[factor.name] = np.zeros_like(rows)
        gaps[factor.name][rows] = missing_rows(evaluate(factor, {k: columns[k][rows] for k in factor.variables}, {}))
    return gaps


def complete_rows(
    gaps: Mapping[str, Array], wanted: Array, missing: str | None, controls: Sequence[Term] = ()
) -> tuple[Array, list[str]]:
    """The wanted rows without a gap, and a note on the others."""
    if missing not in (None, "drop", "raise"):
        meant = [{"missing": choice} for choice in closest(missing, ("drop", "raise", *KEEPING))]
        raise CausalError(
            f"missing= must be 'drop', 'raise' or None, or in fit() 'impute' or 'indicator', not {missing!r}.",
            *meant,
            {"missing": None},
        )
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
        raise CausalError(f"{found} Fill them in, or pass missing='drop'.", {"missing": "drop"})
    if lost == total or (missing is None and lost > MOST_MISSING * total):
        remedy = "" if lost == total else ", or pass missing='drop' to use the other rows"
        optional = sorted(set(counts) & set(variables_of(controls)), key=lambda name: (-counts[name], name))
        # The fewest of the worst controls whose removal would do.
        for cut in range(1, len(optional) + 1):
            others = [gap for name, gap in gaps.items() if name not in optional[:cut]]
            if (wanted & np.any(others, axis=0)).sum() <= MOST_MISSING * total:
                optional = optional[:cut]
                break
        raise MostlyMissing(
            f"{found} Leave out the worst columns{remedy}.",
            {"missing": "drop"},
            edits=[without_columns(optional, controls)],
        )
    return complete, [f"{found} They were dropped."]


def arms_after_drops(
    name: str, arms: Column, used: Array, no_outcome: Array | None, lacking: Callable[[Array], Edit]
) -> list[str]:
    """Refuse if dropping rows emptied an arm; note missing outcomes by arm.

    `lacking` gives the edit that drops the controls which some rows all lack.
    """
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
            f"{tally(np.ones_like(used))[1]}, and there remain {after}. Leave out the columns that it lacks.",
            edits=[lacking(levels.codes == remaining.argmin())],
        )
    return [] if no_outcome is None else [f"The outcome is missing in {tally(no_outcome)[1]}."]
