"""Partialling-out with the plug-in lasso."""

import numpy as np

from causalhd.design import Design
from causalhd.inference import Estimate
from causalhd.learners.completion import Choice
from causalhd.learners.plug_in import plug_in_lasso
from causalhd.learners.samples import whole_sample
from causalhd.learners.union import linear_rule
from causalhd.registry import register
from causalhd.scores.linear import coefficients, regress, residual_slopes
from causalhd.scores.reporting import with_selection


@register(
    "partialling_out",
    title="Partialling-out lasso",
    estimands=("coefficient",),
    treatments=("binary", "continuous"),
    supports=("cluster", "weights", "keep", "absorb", "sparse"),
    published={"c": 1.1},
    selects=True,
    use_when="As double_selection, when you want the residual-on-residual form.",
    citation="Chernozhukov, Hansen and Spindler (2015)",
)
def partialling_out(
    design: Design,
    *,
    c: float = 0.8,
    gamma: float | None = None,
    post: bool = True,
    max_rounds: int = 15,
    top_up: bool = True,
) -> Estimate:
    """Regress the outcome's post-lasso residual on the treatment's.

    Args:
        c: The plug-in penalty's constant.
        gamma: Its tail probability; 0.1 / log(n) by default.
        post: Use refitted residuals rather than the lasso's own.
        max_rounds: The most updates of the penalty's loadings.
        top_up: Remove what the controls of either equation, and then the unselected ones, still explain.
            The estimate is then that of `double_selection`.
    """
    sample, rule = whole_sample(design), linear_rule(design, c, gamma, post, max_rounds)
    outcome, treatment = (plug_in_lasso(sample, v, rule, kept=design.kept) for v in (design.y, design.d))
    choice = Choice.of(design, np.union1d(outcome.selected, treatment.selected), complete=top_up)
    union = regress(design, design.treatment.columns, choice.columns)  # refuses a treatment that they reproduce
    if top_up:
        return with_selection(coefficients(design, union, "hc3", top_up=True), design, choice)
    estimate = residual_slopes(design, design.y - outcome.fitted, (design.d - treatment.fitted)[:, None])
    return with_selection(estimate, design, choice)
