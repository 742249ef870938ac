"""Separate indices for each arm's mean outcome and for the treatment."""

from causalhd.design import Design
from causalhd.estimators.sdr.effects import Estimator, index_effect
from causalhd.estimators.sdr.fitted import Reduction
from causalhd.estimators.sdr.mave import Tuning
from causalhd.inference import Estimate
from causalhd.registry import register


@register(
    "mave_sdr",
    title="Dimension reduction by MAVE",
    estimands=("ate", "att", "atc"),
    supports=("cluster", "keep", "propensity"),
    published={"estimator": "imputation"},
    use_when="Few controls, which act through a few sums in unknown ways.",
    citation="after Luo, Zhu and Ghosh (2017); Xia, Tong, Li and Zhu (2002)",
)
def mave_sdr(
    design: Design,
    *,
    estimand: str,
    seed: int,
    dim: int | None = None,
    max_dim: int | None = None,
    bandwidth: float | None = None,
    folds: int = 1,
    clip: float | None = None,
    estimator: Estimator = "augmented",
    draws: int | None = None,
) -> Estimate:
    """Find the indices of each arm's mean and of the propensity by MAVE, and smooth each on its own.

    Args:
        dim: The number of indices; by default chosen by cross-validation.
        max_dim: The most indices that are tried; 3 by default.
        bandwidth: Of the kernel, in standard deviations of an index; by default chosen by cross-validation.
        folds: With more than one, every step is cross-fitted. With one, only the smoother leaves a row out.
        clip: The least probability that a weight divides by.
        estimator: The "augmented" (doubly robust) score, or the paper's "imputation" with a bootstrap error.
        draws: Bootstrap samples for "imputation"; 200 by default.
    """
    reduction = Reduction(Tuning(dim, max_dim, bandwidth))
    return index_effect(design, estimand, seed, reduction, folds=folds, clip=clip, estimator=estimator, draws=draws)[0]
