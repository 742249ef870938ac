"""Least squares."""

from causalhd.design import Design
from causalhd.inference import Estimate
from causalhd.registry import register
from causalhd.scores.linear import with_arm_weights
from causalhd.scores.linear_model import Errors, LinearModel, require_no_corrections


@register(
    "ols",
    title="Least squares",
    estimands=("coefficient",),
    treatments=("binary", "categorical", "continuous", "several"),
    supports=("cluster", "weights", "keep", "absorb", "extrapolation"),
    published={"variance": "fixest"},
    use_when="The first column of a table: one constant effect, with few controls that all enter linearly.",
    citation="MacKinnon and White (1985); Bell and McCaffrey (2002)",
)
def ols(design: Design, *, variance: Errors | None = None, small_sample: bool | None = None) -> Estimate:
    """The treatments' coefficients in a regression on them and on every control.

    Args:
        variance: "hc3" (the default; CR2 with clusters), "hc1" (Stata's robust and clustered errors; the default
            without `small_sample`), or "fixest", which is "hc1" with clusters and assumes equal variances without.
        small_sample: The small-sample corrections. They are on by default, and go with "hc3" alone.
    """
    require_no_corrections(variance, small_sample)
    model = LinearModel.ordinary(design, variance)
    estimate = with_arm_weights(model.effects(), design, model.fit.weights, None)
    return estimate.described(facts=model.facts())
