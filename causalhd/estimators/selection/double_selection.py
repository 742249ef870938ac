"""Post-double-selection."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.inference.corrections import corrected, side_by_side
from causalhd.inference.estimate import Estimate
from causalhd.learners.completion import Choice, is_plentiful
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.samples import whole_sample
from causalhd.learners.union import linear_rule, linear_union, sample_with
from causalhd.overlap import propensities
from causalhd.registry import register
from causalhd.scores.checks import REPRODUCED
from causalhd.scores.linear import Regression, Variance, coefficients, regress
from causalhd.scores.reporting import with_selection

FEW_TARGETS = 5  # treatments; with more, the union of all their lassos' controls grows large

EVIDENCE = 2  # the t statistic at which the outcome is taken to bend
MATERIAL = 0.3  # standard errors of bias, which cost one point of coverage


@register(
    "double_selection",
    title="Post-double-selection lasso",
    estimands=("coefficient",),
    treatments=("binary", "categorical", "continuous", "several"),
    supports=("cluster", "weights", "keep", "absorb", "sparse"),
    published={"c": 1.1, "variance": "hdm", "targets": "separate"},
    selects=True,
    use_when="Many controls of which few matter, and one constant effect of any kind of treatment.",
    citation="Belloni, Chernozhukov and Hansen (2014)",
)
def double_selection(
    design: Design,
    *,
    c: float = 0.8,
    gamma: float | None = None,
    post: bool = True,
    max_rounds: int = 15,
    targets: Literal["joint", "separate"] | None = None,
    variance: Variance | None = None,
    top_up: bool = True,
) -> Estimate:
    """Least squares on the treatment and the controls that predict either it or the outcome.

    Args:
        c: The plug-in penalty's constant.
        gamma: Its tail probability; 0.1 / log(n) by default.
        post: Take the penalty's loadings from refitted residuals.
        max_rounds: The most updates of those loadings.
        targets: With several treatments, "joint" fits them in one regression (the default up to five) and
            "separate" fits each with the others as candidate controls. Arms of a factor are always joint.
        variance: "hc3" (the default), "hc1" (the default without `small_sample`), or the factor of R's hdm.
        top_up: Take factors whole, keep every control if rows are plentiful, and else rebalance the unselected.
            With plentiful rows, also adjust for a binary treatment's propensity if the outcome bends with it.
    """
    rule, part = linear_rule(design, c, gamma, post, max_rounds), design.treatment
    variance = variance or ("hc3" if design.sampling.small_sample else "hc1")
    sampling = replace(design.sampling, leverage_correction=variance == "hc3")
    count, notes = len(part.labels), []
    has_arms = part.kind == "categorical" or any(" - " in label for label in part.labels)
    if count > 1 and not has_arms and (targets == "separate" or (targets is None and count > FEW_TARGETS)):
        fits, choice = _separately(design, rule, top_up)
    else:
        # The first arm's indicator too, so that the reference level does not matter.
        first = [1 - part.columns.sum(axis=1)] if part.kind == "categorical" else []
        selected = linear_union(whole_sample(design), [design.y, *part.columns.T, *first], rule, design.kept)
        choice = Choice.of(design, selected, complete=top_up)
        fit = regress(design, part.columns, choice.columns)
        if top_up and (chance := _confounding_propensity(design, fit)) is not None:
            fit = regress(design, part.columns, choice.columns, chance[:, None])
            notes.append("The outcome bends with the propensity, so that is adjusted for too.")
        fits = iter([fit])
    estimate = side_by_side([coefficients(design, fit, variance, top_up=top_up) for fit in fits], sampling)
    return with_selection(corrected(estimate, sampling), design, choice).described(notes)


def _confounding_propensity(design: Design, fit: Regression) -> Array | None:
    """The propensity, if leaving it out would bias the fit. A chance is not linear, least of all a small one."""
    if design.treatment.kind != "binary" or design.absorbed.rank or design.kept.all() or design.as_given:
        return None
    if not is_plentiful(design, design.p, by_arm=False):
        return None
    chance, weights = propensities(design)[:, 1], fit.weights[:, 0]
    bend = fit.projection.residual(chance)
    if (size := design.weights @ bend**2) <= REPRODUCED * design.n:
        return None
    scores = np.column_stack([design.weights * bend / size, weights]) * fit.residual[:, None]
    slope, errors = scores[:, 0].sum(), np.linalg.norm(design.sampling.totals(scores), axis=0)
    bias = slope * (weights @ chance)
    return chance if abs(slope) > EVIDENCE * errors[0] and abs(bias) > MATERIAL * errors[1] else None


def _separately(design: Design, rule: PlugIn, complete: bool) -> tuple[Iterator[Regression], Choice]:
    """A regression for each treatment, in which the others compete with the controls."""
    treatments, p = design.treatment.columns, design.p
    sample, kept = sample_with(design, treatments), np.pad(design.kept, (0, treatments.shape[1]))
    sets = [
        linear_union(sample, [design.y, values], rule, kept, np.arange(sample.p) == p + k)
        for k, values in enumerate(treatments.T)
    ]
    choices = [Choice.of(design, own[own < p], complete=complete) for own in sets]
    fits = (
        regress(design, treatments[:, [k]], choice.columns, sample.x[:, own[own >= p]])
        for k, (own, choice) in enumerate(zip(sets, choices))
    )
    return fits, Choice.joined(choices)
