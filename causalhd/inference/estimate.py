"""What a method returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from causalhd.arrays import Array
from causalhd.inference.anderson_rubin import AndersonRubin
from causalhd.inference.residuals import Explained, Residuals
from causalhd.inference.sup_score import SupScore


@dataclass(frozen=True)
class Riesz:
    """What a sensitivity analysis needs of one effect, row by row and without sampling weights."""

    residual: Array  # of the outcome model
    representer: Array  # the weight that the estimate puts on that residual
    evaluated: Array  # the estimand's functional applied to the representer


@dataclass(frozen=True, eq=False)
class Estimate:
    """Effects with their influence values or covariance; with neither, there is no interval.

    Row-wise arrays follow the rows of the `Design`.

    Attributes:
        params: k effects, the headline first.
        influence: n x k, already times the sampling weights; the error is about their mean. They are the plain
            score's, since inference makes the small-sample corrections.
        labels: of the effects; by default the treatment's.
        covariance: k x k, for a method whose variance is not that of a score.
        df: of Student's t, for all effects or for each, if inference is not to work it out.
        slope: how much each row counts in the estimand, sampling weights included (n, or n x k). Give it
            only if `influence` is that of an orthogonal score, since it also enables `group_effects`.
        jackknifed: the influence values come from residuals with their whole cluster left out.
        residuals: the regressions behind the influence values, for those corrections.
        explained: the part of the influence values that the controls explain, for target="sample".
        between: n x k, the part of `influence` that the sandwich leaves out for that target. Inference sets it.
        tilt: k x 2, how each variance grows as the truth lies below or above, under skew. Inference sets it.
        inflation: n x k or n x 1, the factors on `influence` in the sandwich. They stay apart, since they would
            exaggerate how groups differ. Inference sets them.
        shift: how far a bias correction moved each effect. Half of it is added to the error.
        draws: bootstrap draws of `params`, for joint bands.
        weak: the test to invert in place of the Wald test, when a first stage is weak.
        arm_means: each arm's mean in the target population, if the effects are their contrasts.
        weights: each row's weight within its arm, with sampling weights, on any scale.
        final_weights: the same after the regression adjustment and top-up, if there are any.
        riesz: for `sensitivity`.
        predict: picklable; maps new rows on the scale of `Design.x`, or None, to conditional effects.
        facts: short label-value pairs for the head of the summary.
        notes: sentences for its foot.
        details: whatever else a user may want, by name.
    """

    params: Array
    influence: Array | None = None
    labels: Sequence[str] | None = None
    covariance: Array | None = None
    df: float | Array | None = None
    slope: Array | None = None
    jackknifed: bool = False
    shift: Array | None = None
    draws: Array | None = None
    weak: AndersonRubin | SupScore | None = None
    arm_means: "Estimate | None" = None
    weights: Array | None = None
    final_weights: Array | None = None
    riesz: Riesz | None = None
    predict: Callable[[Array | None], Array] | None = None
    facts: dict[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    details: dict[str, Any] = field(default_factory=dict)
    residuals: Residuals | None = None
    tilt: Array | None = None
    inflation: Array | None = None
    explained: Explained | None = None
    between: Array | None = None

    def __post_init__(self) -> None:
        """One effect may be given as a number and a vector."""
        k = np.size(self.params)
        for name, shape in (
            ("params", (k,)),
            ("shift", (k,)),
            ("influence", (-1, k)),
            ("covariance", (k, k)),
        ):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, np.asarray(value, dtype=float).reshape(shape))

    @property
    def inflated(self) -> Array:
        """The influence values as the sandwich takes them."""
        assert self.influence is not None
        counted = self.influence if self.between is None else self.influence - self.between
        return counted if self.inflation is None else counted * self.inflation

    def inflation_of(self, columns: Any = slice(None)) -> Array | None:
        """Of some of the effects."""
        shape = np.shape(self.influence)  # type: ignore[arg-type]
        return None if self.inflation is None else np.broadcast_to(self.inflation, shape)[:, columns]

    def combined(self, matrix: Array, labels: Sequence[str] | None = None) -> "Estimate":
        """The estimate of `matrix @ params`; with a Jacobian, its errors by the delta method."""
        used, inflation = matrix != 0, self.inflation
        if inflation is not None and inflation.shape[1] > 1:  # each takes that of its noisiest part
            inflation = inflation[:, np.argmax(np.abs(matrix) * self.inflated.std(axis=0), axis=1)]
        return replace(
            self,
            df=np.where(used, self.df, np.inf).min(axis=1) if np.ndim(self.df) else self.df,
            residuals=self.residuals and self.residuals.combined(matrix),
            tilt=None if self.tilt is None else _tilt_of(matrix, self.tilt),
            params=matrix @ self.params,
            labels=labels,
            influence=None if self.influence is None else self.influence @ matrix.T,
            inflation=inflation,
            explained=self.explained and self.explained.combined(matrix),
            between=None if self.between is None else self.between @ matrix.T,
            covariance=None if self.covariance is None else matrix @ self.covariance @ matrix.T,
            shift=None if self.shift is None else matrix @ self.shift,
            draws=None if self.draws is None else self.draws @ matrix.T,
        )

    def described(self, notes: Sequence[str] = (), facts: dict[str, str] | None = None, **details: Any) -> "Estimate":
        """The same estimate with more notes, facts and details."""
        return replace(
            self,
            notes=(*self.notes, *notes),
            facts=self.facts | (facts or {}),
            details=self.details | details,
        )


def _tilt_of(matrix: Array, tilt: Array) -> Array:
    """A multiple of one effect keeps its tilt, on the other side if it is negative. A mixture has none."""
    alone = matrix * (np.count_nonzero(matrix, axis=1) == 1)[:, None]
    return np.maximum(alone, 0) @ tilt + np.maximum(-alone, 0) @ tilt[:, ::-1]


def stacked(estimates: list[Estimate]) -> Estimate:
    """The effects and row-wise values of several estimates, and nothing else."""

    def joined(parts: list[Array | None], join: Callable[[list[Array]], Array]) -> Array | None:
        return None if any(part is None for part in parts) else join(cast(list[Array], parts))

    inflations = [own.inflation_of() for own in estimates]
    if any(own is not None for own in inflations):
        inflations = [np.ones_like(e.influence) if own is None else own for e, own in zip(estimates, inflations)]
    return Estimate(
        np.concatenate([estimate.params for estimate in estimates]),
        joined([estimate.influence for estimate in estimates], np.column_stack),
        slope=joined([estimate.slope for estimate in estimates], np.column_stack),
        shift=joined([estimate.shift for estimate in estimates], np.concatenate),
        between=joined([estimate.between for estimate in estimates], np.column_stack),
        inflation=joined(inflations, np.column_stack),
        jackknifed=all(estimate.jackknifed for estimate in estimates),
    )
