"""For target="sample": the part of a score that the rows' controls explain, where the method has no model of it.

Any function of the controls may be taken out of an average effect's score. What is left varies at least as much as
the error in the rows' own effect, and no more if the function is the conditional effect.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.inference.estimate import Estimate
from causalhd.inference.jackknife import left_out
from causalhd.inference.residuals import Explained
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.refit import projection_on
from causalhd.learners.samples import arm_sample
from causalhd.scores.propensity import Arms
from causalhd.solvers.sample import Sample

_FEWEST_ROWS = 15  # three for each of the five controls that a lasso may always choose


def held_out_means(arms: Sequence[Sample], y: Array) -> Array:
    """n x arms. The others are fitted as departures from the largest, so that a constant effect stays constant."""
    largest = max(arms, key=lambda arm: arm.n)
    base = held_out_mean(largest, y)
    return np.column_stack([base if arm is largest else base + held_out_mean(arm, y - base) for arm in arms])


def held_out_mean(sample: Sample, y: Array) -> Array:
    """On every row, by least squares on selected controls. A row of the sample is fitted without its own cluster."""
    columns = plug_in_lasso(sample, y, PlugIn()).selected if sample.p and sample.n >= _FEWEST_ROWS else []
    if len(columns) == 0:
        return np.full(len(y), sample.shares @ y)
    fit = projection_on(sample, np.asarray(columns))
    fitted = fit.fitted(y)
    return np.where(sample.shares > 0, y - left_out(fit, y - fitted, sample.clusters), fitted)


def with_target_arm(design: Design, arms: Arms, y: Array, fitted: dict[int, Array]) -> dict[int, Array]:
    """Some arms' fits of y. The target arm needs none for the estimate, but does for the sample's error."""
    if not design.sampling.in_sample or arms.target is None or arms.target in fitted:
        return fitted
    other = fitted[arms.modelled[0]]
    return fitted | {arms.target: other + held_out_mean(arm_sample(design, arms.target), y - other)}


def explained_part(shares: Array, fitted: Array) -> Array:
    """Of the influence values of the means of the columns of `fitted`, in which the rows have these `shares`."""
    return len(shares) * shares[:, None] * (fitted - shares @ fitted)


def explained_by_arm(design: Design, arms: Arms, chance: Array | None, effects: Estimate) -> Estimate:
    """The plain contrasts of the treatment's arms, with the part that the controls explain."""
    fitted = held_out_means([arm_sample(design, k) for k in range(arms.count)], design.y)
    values = explained_part(given_shares(arms, chance), fitted)
    means = effects.arm_means and replace(effects.arm_means, explained=Explained(values))
    return replace(effects, explained=Explained(values[:, 1:] - values[:, :1]), arm_means=means)


def given_shares(arms: Arms, chance: Array | None) -> Array:
    """Each row's share in the sample's effect. The overlap population's is e (1 - e), whichever arm the row is in."""
    return (replace(arms, known=True).given(chance) if chance is not None else arms).target_shares
