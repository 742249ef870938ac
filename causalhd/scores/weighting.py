"""The difference of weighted means, with the error of the index that the weights come from."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.inference import Estimate
from causalhd.inference.residuals import Residuals, mean_fit
from causalhd.scores.doubly_robust import contrasts
from causalhd.scores.propensity import Arms
from causalhd.solvers.projection import Projection


def weighted_difference(
    design: Design,
    arms: Arms,
    weights: Array,
    slope: Array,
    index: Callable[[Array], Array] | None,
    leverage: Array,
    *,
    normalised: bool = True,
) -> Estimate:
    """`slope` is that of each row's log weight in the index, and `index(v)` gives the influence of `v @ index`.

    Without `normalised`, the weights sum to 1 in each arm only on average.
    """
    by_arm = weights[:, None] * (arms.arm[:, None] == np.arange(2))
    means = design.y @ by_arm
    terms = by_arm * (design.y[:, None] - means if normalised else design.y[:, None])
    influence = design.n * terms
    if index is not None:
        influence += np.column_stack([index(own * slope) for own in terms.T])
    if not normalised:
        influence -= design.n * np.outer(arms.target_shares, means)
    # Fitting the index takes as much out of a cluster's score as a regression in each arm would.
    has_fit = index is not None and design.clusters is not None
    fits = [
        Projection(design.x, by_arm[:, k]) if has_fit and k != arms.target else mean_fit(by_arm[:, k]) for k in (0, 1)
    ]
    residuals = Residuals(by_arm, fits, design.y - means[arms.arm], influence, leverage)
    return replace(contrasts(Estimate(means, influence, residuals=residuals)), weights=weights)
