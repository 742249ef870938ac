"""Strata set the error and adjust for nothing, which matters if the treatment's share differs between them."""

import numpy as np
from scipy.special import chdtrc

from causalhd.design import Design
from causalhd.design.sizes import rows_per_unit
from causalhd.formula.terms import variables_of
from causalhd.scores.checks import CHANCE


def strata_notes(design: Design) -> list[str]:
    strata, name = design.sampling.strata, design.sources.get("strata")
    if strata is None or design.absorbed.rank or design.propensity is not None:
        return []
    if name in variables_of(design.controls.encoder.terms):
        return []
    assigned, sizes = design.assignment.columns[:, 0], np.bincount(strata)
    totals, present = np.bincount(strata, assigned - assigned.mean()), sizes > 0
    within = assigned - (np.bincount(strata, assigned) / np.maximum(sizes, 1))[strata]
    statistic = (totals[present] ** 2 / sizes[present]).sum() / assigned.var() / rows_per_unit(within, design.clusters)
    if not chdtrc(present.sum() - 1, statistic) < CHANCE:
        return []
    return [
        f"{design.assignment.name} differs between the strata of {name}, which are not adjusted for. If they are "
        f"blocks of an experiment, or otherwise confound, add C({name}) to the controls."
    ]
