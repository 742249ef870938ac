"""Chances of assignment that the user knows: a number, a column, or one of those for each arm."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import ndtr

from causalhd.arrays import Array
from causalhd.design.design import Treatment
from causalhd.design.sizes import rows_per_unit
from causalhd.errors import CausalError, listing
from causalhd.formula.columns import Column, code_name

_UNLIKELY = 0.001  # the p-value at which the arms' sizes contradict their chances
_ROUNDED = 0.015  # by which chances may miss a sum of 1, as 0.33 for a third does


def named_chances(given: object) -> dict[str, float | str]:
    """Each number or column under the name of its role: "propensity", or "propensity of <arm>"."""
    if given is None:
        return {}
    chances = {"propensity": given}
    if isinstance(given, Mapping):
        chances = {f"propensity of {code_name(arm)}": chance for arm, chance in given.items()}
    if not chances or not all(isinstance(chance, str | Real) for chance in chances.values()):
        raise CausalError(
            "propensity= takes a number, the name of a column, or a dict of those by arm. Put the values in the data.",
            {"propensity": None},
        )
    return chances  # type: ignore[return-value]


def known_propensity(chances: Mapping[str, Column], part: Treatment) -> Array | None:
    """Of two arms, the chance of the second; of more, a column for each."""
    if not chances:
        return None
    for role, values in chances.items():
        if isinstance(values, pd.Categorical) or not ((values > 0) & (values < 1)).all():
            raise CausalError(
                f"The {role} must be a number, or a column, strictly between 0 and 1.", {"propensity": None}
            )
    if not part.levels:
        raise CausalError(f"propensity= needs arms, and {part.name!r} has none here.", {"propensity": None})
    if "propensity" in chances and part.kind == "binary":
        return chances["propensity"]
    roles = [f"propensity of {level}" for level in part.levels]
    if set(chances) != set(roles):
        raise CausalError(
            f"propensity= needs a chance for each arm of {part.name!r}: a dict with the keys {listing(part.levels)}.",
            {"propensity": None},
        )
    table = np.column_stack([chances[role] for role in roles])
    totals = table.sum(axis=1, keepdims=True)
    if np.abs(totals - 1).max() > _ROUNDED:
        worst = totals.flat[np.abs(totals - 1).argmax()]
        raise CausalError(f"The chances in propensity= sum to {worst:.3g}, and not to 1.", {"propensity": None})
    return (table / totals)[:, 1] if part.kind == "binary" else table / totals


def contradiction(propensity: Array, part: Treatment, clusters: Array | None) -> list[str]:
    """A note if an arm is much larger or smaller than its chances make it."""
    table = np.column_stack([1 - propensity, propensity]) if propensity.ndim == 1 else propensity
    sizes, expected = np.bincount(part.arm), table.sum(axis=0)
    variance = (table * (1 - table)).sum(axis=0) * rows_per_unit(part.columns[:, 0], clusters)
    if 2 * len(sizes) * ndtr(-np.abs(sizes - expected) / np.sqrt(variance)).min() >= _UNLIKELY:
        return []
    found, wanted = (" / ".join(f"{count:,.0f}" for count in counts) for counts in (sizes, expected))
    return [f"The arms have {found} rows, where propensity= expects {wanted}. Check it, and whether rows were lost."]
