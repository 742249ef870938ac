"""An outcome that is seen whole or not at all is censored at one time, so its transform has one step."""

import numpy as np

from causalhd.arrays import Array
from causalhd.censoring.horizon import arm_names
from causalhd.censoring.predictors import Predictors, arms_of, least_share
from causalhd.design import Design
from causalhd.design.sizes import LEAST_IN_ARM
from causalhd.errors import CausalError, counted, listing
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.samples import whole_sample
from causalhd.solvers.engine import minimise
from causalhd.solvers.losses import Logistic, Squared, expit
from causalhd.solvers.newton import Newton
from causalhd.solvers.penalty import Penalty
from causalhd.solvers.sample import Sample

_COMMON_RIDGE, _ARM_RIDGE = 0.25, 1.0  # for each predictor: weak priors that keep a logit finite, and fade with rows


def completed_outcome(design: Design, y: Array) -> tuple[Array, list[str]]:
    """m + (y - m) / G where y is seen and m elsewhere, for a model m of y and a chance G of seeing it; and notes."""
    seen, arm = ~np.isnan(y), arms_of(design)
    for name, count in zip(arm_names(design), np.bincount(arm, seen).astype(int)):
        if count < LEAST_IN_ARM:
            raise CausalError(
                f"The outcome {design.outcome!r} is seen in {counted(count, 'row')} of {name}, and an interval "
                f"needs {LEAST_IN_ARM}. Add data, or merge or drop small arms."
            )
    values = y[seen]
    is_binary = len(np.unique(values)) == 2
    origin, unit = (values.min(), np.ptp(values)) if is_binary else (values.mean(), values.std() or 1.0)
    scaled, everyone = np.where(seen, (y - origin) / unit, 0), np.ones(design.n, dtype=bool)

    def models(predictors: Predictors) -> tuple[Array, Array]:
        return _fitted(predictors, scaled, seen, is_binary), _fitted(predictors, seen * 1.0, everyone, True)

    sample, predictors = whole_sample(design), Predictors(design).adding(np.flatnonzero(design.kept))
    if design.p:
        for part, response in ((sample.within(seen), scaled), (sample, seen * 1.0)):
            predictors = predictors.adding(plug_in_lasso(part, response, PlugIn(), kept=design.kept).selected)
        mean, chance = models(predictors)
        predictors = predictors.widened(seen * (scaled - mean)).widened(seen - chance)
    mean, chance = models(predictors)
    least = least_share(design.n) * (np.bincount(arm, design.weights * seen) / np.bincount(arm, design.weights))[arm]
    completed = origin + unit * (mean + seen * (scaled - mean) / np.maximum(chance, least))

    counts = listing(f"{count:,.0f} in {name}" for name, count in zip(arm_names(design), np.bincount(arm, ~seen)))
    notes = [
        f"Rows that lack the outcome ({counts}) are kept, and adjusted for by models of it and of its being seen, on "
        f"{listing([design.treatment.name, *predictors.names()], 9)}. This assumes that whether it is missing depends "
        "only on the treatment and the controls."
    ]
    if bounded := int((chance < least).sum()):
        notes.append(f"The outcome is hardly ever seen in rows like {bounded:,} of these, so they rest on its model.")
    return completed, notes


def _fitted(predictors: Predictors, response: Array, rows: Array, logistic: bool) -> Array:
    """A regression with each arm's own level, and its own slopes as far as its rows can tell them."""
    design, arm, common = predictors.design, arms_of(predictors.design), predictors.matrix()
    members = [arm == k for k in range(arm.max() + 1)]
    slopes = [common * member for member in members] if len(members) > 1 else []
    columns = np.vstack([*members[1:], common, *slopes]).T
    if np.ptp(response[rows]) == 0:
        return np.full(design.n, response[rows][0])
    # An arm's level has a trace of ridge too, since an arm may lack no outcome.
    ridges = [1e-6, _COMMON_RIDGE * len(common), _ARM_RIDGE * len(common)]
    ridge = np.repeat(ridges, [len(members) - 1, len(common), len(common) * len(slopes)]) / rows.sum()
    problem = Newton(Sample(columns, design.weights * rows), Logistic(response) if logistic else Squared(response))
    minimise(problem, Penalty(np.zeros(len(ridge)), ridge))
    return expit(problem.index) if logistic else problem.index
