"""Indices of a few controls selected from many."""

from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.estimators.sdr.effects import index_effect
from causalhd.estimators.sdr.fitted import Reduction, require_few_columns, smallest_arm
from causalhd.estimators.sdr.mave import Tuning
from causalhd.estimators.sdr.screening import largest, relevance
from causalhd.inference import Estimate
from causalhd.learners.completion import Choice
from causalhd.learners.prepared import winsorised_design
from causalhd.learners.samples import arm_sample, whole_sample
from causalhd.learners.taming import OnTamedControls
from causalhd.registry import register
from causalhd.scores.reporting import with_selection

MOST_SELECTED = 30  # controls; each is a free parameter in every direction
_CLEARLY = 1.5  # standard errors by which a column must pass the penalty to enter the indices


@register(
    "sparse_sdr",
    title="Sparse dimension reduction",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "keep", "propensity"),
    use_when="Many controls, even more than rows, of which a few act through a few sums in unknown ways.",
    citation="after Ma, Zhu, Zhang, Tsai and Carroll (2019); Chen and Huang (2012)",
)
def sparse_sdr(
    design: Design,
    *,
    estimand: str,
    seed: int,
    dim: int | None = None,
    max_dim: int | None = None,
    bandwidth: float | None = None,
    folds: int = 1,
    clip: float | None = None,
    top_up: bool = True,
    winsorize: bool = True,
) -> Estimate:
    """Select controls by sparse reduced-rank regression, then fit `mave_sdr` on those.

    Args:
        dim: The number of indices; by default chosen by cross-validation.
        max_dim: The most indices that are tried; 3 by default.
        bandwidth: Of the kernel, in standard deviations of an index; by default chosen by cross-validation.
        folds: With more than one, every step is cross-fitted. With one, only the smoother leaves a row out.
        clip: The least probability that a weight divides by.
        top_up: Rebalance the controls that were not selected.
        winsorize: Rein in the wild values of a control, and add an indicator of their rows.
    """
    given = design
    if winsorize and not design.as_given:
        design = winsorised_design(design)
    reduction = Reduction(Tuning(dim, max_dim, bandwidth), select=_select)
    effect, columns = index_effect(design, estimand, seed, reduction, folds=folds, clip=clip, top_up=top_up)
    effect = with_selection(effect, design, Choice(columns, columns))
    most = _most_selected(design, np.arange(design.n))
    if design is not given:
        assert effect.predict is not None
        effect = replace(effect, predict=OnTamedControls.of(effect.predict, given, design)).described(winsorized=True)
    if len(columns) == most + design.kept.sum() < design.p:
        return effect.described([f"The selection reached its limit of {most} controls; weaker ones may be missing."])
    return effect


def _most_selected(design: Design, rows: Array) -> int:
    return min(MOST_SELECTED, smallest_arm(design, rows) // 10)


def _select(design: Design, rows: Array) -> tuple[Array, Array]:
    """The controls for the indices, and all that are selected, for the outcome in either arm or the treatment.

    Most columns that barely pass are noise, and noise in a direction flattens the curves that are fitted on
    it. So they are adjusted for only linearly, as are the indicators of wild values, which would use up an index.
    """
    kept = np.flatnonzero(design.kept)
    require_few_columns(design, kept, rows, "kept controls", "Use fewer keep= terms.")
    indicators = np.flatnonzero(design.controls.derived)
    if len(kept) == design.p:
        return np.setdiff1d(kept, indicators), kept
    problems = [(arm_sample(design, 0), design.y), (arm_sample(design, 1), design.y)]
    if design.propensity is None:
        problems.append((whole_sample(design), design.d))
    if len(rows) < design.n:
        problems = [(sample.within(np.bincount(rows, minlength=design.n)), response) for sample, response in problems]
    scores = np.max([relevance(sample, y, design.kept) * np.sqrt(sample.n) for sample, y in problems], axis=0)
    selected = largest(np.where(design.kept, 0, scores), _most_selected(design, rows))
    clear = np.union1d(kept, selected[scores[selected] > _CLEARLY])
    return np.setdiff1d(clear, indicators), np.union1d(kept, selected)
