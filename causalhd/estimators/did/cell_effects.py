"""From the comparisons to the effect on each cohort in each period, with an influence value for each unit."""

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.bare_formula import without_controls
from causalhd.errors import CausalError
from causalhd.estimators.did.changes import Changes, Estimator
from causalhd.estimators.did.comparisons import CohortComparison, Layout
from causalhd.inference import Estimate
from causalhd.limits import require_memory
from causalhd.parallel import parallel_map
from causalhd.scores.propensity import Arms
from causalhd.scores.sample_target import explained_part, held_out_means
from causalhd.solvers.sample import Sample

_MOST_NOTES = 6  # any cell may draw one, and more would bury the summary


def cell_effects(
    design: Design, layout: Layout, estimator: Estimator
) -> tuple[Array, Array, Estimate, Array, list[str]]:
    """Each cell's cohort and period, their effects, the weight of each unit in each, and notes."""
    comparisons, n = layout.comparisons, len(layout.cohort)
    cells = sorted({(cell.cohort, cell.period) for own in comparisons for cell, _, _ in own.terms})
    slot = {cell: k for k, cell in enumerate(cells)}
    require_memory(32 * n * len(cells), f"{len(cells):,} effects of cohorts in periods", "Use fewer, longer periods.")
    params, notes = np.zeros(len(cells)), []
    influence, weights = np.zeros((2, len(cells), n))
    # Small fits are mostly Python, which threads cannot share.
    work = max(len(own.rows) for own in comparisons) * max(design.p, 1)
    seconds = 1e-7 * work * len(cells) if work > 100_000 else 0
    between = np.zeros((len(cells), n)) if design.sampling.in_sample else None
    sensitivity = len(cells) == len(comparisons) == 1  # that analysis is of one effect between two periods
    answers = parallel_map(_compared, comparisons, design, estimator, sensitivity, seconds=seconds, label="Cells")
    for own, (effects, remarks) in zip(comparisons, answers):
        notes += remarks
        for cell, response, sign in own.terms:
            effect, k = effects[response], slot[cell.cohort, cell.period]
            assert effect.influence is not None and effect.weights is not None
            params[k] += sign * effect.params[0]
            influence[k] += np.bincount(own.units, effect.influence[:, 0] * (sign * n / len(own.units)), n)
            if between is not None:
                between[k] += np.bincount(own.units, _explained(design, layout, own, response) * n / len(own.units), n)
            # A unit that is in both periods has its weight once.
            if sign > 0 or layout.wave.any():
                weights[k] += np.bincount(own.units, np.where(own.treated, sign, -sign) * effect.weights, n)
    cohort, period = np.array(cells).T
    rounding = 1e-9 * max(own.y[0].std() for own in comparisons) + 1e-13 * np.abs(design.y).max()
    if not np.abs(influence).max() > rounding:
        raise CausalError(
            f"Nothing in the changes of {design.outcome!r} is left unexplained, so no error can be estimated. "
            "Remove controls that the outcome is computed from."
        )
    every = Estimate(params, influence.T, riesz=effect.riesz, between=None if between is None else between.T)
    return cohort, period, every, weights, list(dict.fromkeys(notes))[:_MOST_NOTES]


def _explained(design: Design, layout: Layout, own: CohortComparison, response: int) -> Array:
    """The part of one cell's influence values that comes from how its treated units' effects differ by the controls."""
    clusters = layout.sampling.clusters
    units = Sample(own.controls(design), own.weights, None if clusters is None else clusters[own.units])
    compared, treated = units.within(~own.treated), units.within(own.treated)
    return explained_part(treated.shares, np.diff(held_out_means([compared, treated], own.y[response])))[:, 0]


def _compared(
    own: CohortComparison, design: Design, estimator: Estimator, sensitivity: bool
) -> tuple[list[Estimate], list[str]]:
    arms = Arms(own.treated.astype(np.intp), own.weights / own.weights.mean(), target=1)
    x = own.controls(design)
    changes = Changes(own.name, own.members, arms, x, design.names, own.y, sensitivity, without_controls(design))
    return estimator(changes), changes.notes
