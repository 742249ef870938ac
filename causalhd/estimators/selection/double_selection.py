"""Post-double-selection."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from causalhd.design import Design
from causalhd.inference.corrections import corrected, side_by_side
from causalhd.inference.estimate import Estimate
from causalhd.learners.completion import Choice
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.samples import whole_sample
from causalhd.learners.union import linear_rule, linear_union, sample_with
from causalhd.registry import register
from causalhd.scores.linear import Regression, Variance, coefficients, regress
from causalhd.scores.reporting import with_selection

FEW_TARGETS = 5


@register(
    "double_selection",
    title="Post-double-selection lasso",
    estimands=("coefficient",),
    treatments=("binary", "categorical", "continuous", "several"),
    supports=("cluster", "weights", "keep", "absorb"),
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
    """
    rule, part = linear_rule(design, c, gamma, post, max_rounds), design.treatment
    variance = variance or ("hc3" if design.sampling.small_sample else "hc1")
    sampling = replace(design.sampling, leverage_correction=variance == "hc3")
    count = len(part.labels)
    has_arms = part.kind == "categorical" or any(" - " in label for label in part.labels)
    if count > 1 and not has_arms and (targets == "separate" or (targets is None and count > FEW_TARGETS)):
        fits, choice = _separately(design, rule, top_up)
    else:
        # The first arm's indicator too, so that the reference level does not matter.
        first = [1 - part.columns.sum(axis=1)] if part.kind == "categorical" else []
        selected = linear_union(whole_sample(design), [design.y, *part.columns.T, *first], rule, design.kept)
        choice = Choice.of(design, selected, complete=top_up)
        fits = iter([regress(design, part.columns, choice.columns)])
    estimate = side_by_side([coefficients(design, fit, variance, top_up=top_up) for fit in fits], sampling)
    return with_selection(corrected(estimate, sampling), design, choice)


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
