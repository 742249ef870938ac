"""The untreated units from which the treated ones' path is predicted."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.bare_formula import without_controls
from causalhd.errors import CausalError, counted, listing, nearest
from causalhd.panel.panel import Panel


def refuse_controls(design: Design) -> None:
    if design.controls.encoder.terms:
        raise CausalError(
            "The donors' outcomes are the only predictors here, so the formula takes no controls.",
            without_controls(design),
        )


def complete_donors(panel: Panel, treated: Array, donors: Collection[Any] | None) -> tuple[Array, list[str]]:
    """Those seen in every period, and a note on the rest. Their data settle their order, and so any tie."""
    pool = _pool(panel, treated, donors)
    holes = np.isnan(panel.y[:, pool]).any(axis=0)
    notes, pool = dropped_donors(panel, pool[holes], "with missing periods"), pool[~holes]
    return pool[np.lexsort(panel.y[::-1, pool])], notes


def dropped_donors(panel: Panel, units: Array, why: str) -> list[str]:
    return [f"Dropped {counted(len(units), 'donor')} {why}: {listing(panel.names(units))}."] if len(units) else []


def _pool(panel: Panel, treated: Array, donors: Collection[Any] | None) -> Array:
    if donors is None:
        return np.delete(np.arange(len(panel.units)), treated)
    if not pd.api.types.is_list_like(donors) or not all(map(pd.api.types.is_hashable, names := list(donors))):
        raise CausalError(
            f"donors= must be a list of values of {panel.units.name!r}, not {donors!r}.",
            {"donors": [donors]},
            {"donors": None},
        )
    positions = panel.units.get_indexer(pd.Index(names))
    usable = {"donors": panel.units[positions[(positions >= 0) & ~np.isin(positions, treated)]].tolist()}
    if (positions < 0).any():
        unknown = int(np.argmax(positions < 0))
        hint = nearest(names[unknown], map(str, panel.units))
        raise CausalError(
            f"donors= has {names[unknown]!r}, which is no {panel.units.name} in the data.{hint}",
            usable,
            {"donors": None},
        )
    if len(named := np.intersect1d(treated, positions)):
        raise CausalError(f"donors= has the treated {panel.unit(named[0])}. Leave it out.", usable, {"donors": None})
    return np.unique(positions)
