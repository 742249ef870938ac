"""How alike the arms are, before and after weighting."""

from typing import ClassVar

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import counted
from causalhd.inference import Estimate
from causalhd.inference.variance import critical_value
from causalhd.matrices import Matrix, passes
from causalhd.overlap import effective_sizes
from causalhd.scores.propensity import Arms
from causalhd.storage import Stored

_SHOWN = "{:z.3f}".format
_LARGE = 0.25  # standardised difference: the usual limit for trusting a regression to adjust (Rubin 2001)
_GROSS = 0.5  # noted even where chance could give it


class Balance(pd.DataFrame, Stored):
    """A row for each control. With several arms, the columns that compare two have a second level.

    The columns are:

    - `sd`: the control's standard deviation over all rows, in its own units. Every difference is divided by it.
    - `before`, `after`: an arm's mean less the reference arm's, without and with the method's weights.
    - `final`: the same under the weights that the estimate amounts to, regression adjustment included.
    - `off_target`: how far the farther weighted arm is from the mean of the target population.
    - `var_ratio_before`, `var_ratio_after`: an arm's variance over the reference arm's.

    Attributes:
        arms: For each arm, its `rows`, its `effective_size` (sum w)^2 / sum w^2, and its `largest_weight`
            as a share of the arm's total.
    """

    _metadata: ClassVar = ["arms"]
    arms: pd.DataFrame

    def __repr__(self) -> str:
        with pd.option_context("display.float_format", _SHOWN, "display.width", 120, "display.max_columns", None):
            return f"{super().__repr__()}\n\n{self.arms!r}"

    def _repr_html_(self) -> str:
        with pd.option_context("display.float_format", _SHOWN):
            return f"{super()._repr_html_() or self.to_html()}\n{self.arms.to_html()}"


def balance(design: Design, estimate: Estimate, estimand: str) -> Balance:
    """The arms are those of the instrument, if there is one."""
    part = design.assignment
    assert estimate.weights is not None
    arms = Arms.of(design, estimand)
    stages = {"before": design.weights, "after": estimate.weights, "final": estimate.final_weights}
    members = arms.arm == np.arange(arms.count)[:, None]
    shares = {stage: members * arms.normalised(w) for stage, w in stages.items() if w is not None}
    means = {stage: by_arm @ design.x for stage, by_arm in shares.items()}

    columns = {("sd", ""): design.controls.scale}
    for stage, mean in means.items():
        columns |= {(stage, label): gap for label, gap in zip(part.labels, mean[1:] - mean[0])}
    if estimand not in ("coefficient", "overlap"):  # these have no fixed target population
        columns["off_target", ""] = np.abs(means["after"] - arms.target_shares @ design.x).max(axis=0)
    for stage in ("before", "after"):
        ratios = _variance_ratios(design.x, means[stage], shares[stage])
        columns |= {(f"var_ratio_{stage}", label): ratio for label, ratio in zip(part.labels, ratios)}
    frame = pd.DataFrame(columns, index=pd.Index(design.names, name="control"))
    frame = frame.iloc[np.argsort(design.controls.positions)]

    table = Balance(frame.droplevel(1, axis=1) if arms.count == 2 else frame)
    sizes = {
        "rows": members.sum(axis=1),
        "effective_size": effective_sizes(arms.arm, estimate.weights),
        "largest_weight": shares["after"].max(axis=1),
    }
    table.arms = pd.DataFrame(sizes, index=pd.Index(part.levels, name=part.name))
    return table


def imbalance_notes(design: Design, estimate: Estimate) -> list[str]:
    """A note if the weights leave some control far apart. It costs a pass over the controls, and not the table."""
    assert estimate.weights is not None
    arms = Arms(design.assignment.arm, design.weights)
    members = arms.arm == np.arange(arms.count)[:, None]

    def gaps(weights: Array, x: Matrix) -> Array:
        return np.ptp((members * arms.normalised(weights)) @ x, axis=0)

    after = gaps(estimate.weights, design.x)
    noise = np.sqrt(np.sort(1 / effective_sizes(arms.arm, estimate.weights))[-2:].sum())
    by_chance = noise * critical_value(0.05 / design.p, np.inf)  # the largest gap in an experiment, 19 times in 20
    limit, worst = min(max(by_chance, _LARGE), _GROSS), int(after.argmax())
    if after[worst] < limit:
        return []
    others = int((after >= limit).sum()) - 1
    found = f"After weighting, the arms still differ by {after[worst]:.2f} standard deviations in {design.names[worst]}"
    if others:
        found += f", and by over {limit:.2f} in {counted(others, 'other control')}"
    if estimate.final_weights is not None:
        left = gaps(estimate.final_weights, design.x[:, worst])
        found += f". Adjustment by the outcome model leaves {left:.2f} in {design.names[worst]}"
    return [f"{found}. See balance()."]


def _variance_ratios(x: Matrix, means: Array, shares: Array) -> Array:
    """NaN where the reference arm does not vary, or negative weights leave no variance to speak of."""
    variances = np.array([passes.centred_squares(x, mean, share) for mean, share in zip(means, shares)])
    defined = (variances[0] > 1e-7) & (variances[1:] >= 0)
    return np.where(defined, variances[1:] / np.maximum(variances[0], 1e-7), np.nan)
