"""Some estimates with their inference, under statsmodels' names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError
from causalhd.formula.constraints import linear_constraints
from causalhd.inference import Estimate, joint
from causalhd.inference.corrections import corrected, covariance_of, degrees_of_freedom, tilt_of
from causalhd.inference.skew import reaches, score_statistics
from causalhd.inference.sup_score import SupScore
from causalhd.inference.variance import critical_value, two_sided_p, wald
from causalhd.results.block import Block
from causalhd.results.numbers import number, statistic
from causalhd.results.report import Shown, drawn, summarise
from causalhd.storage import Stored

if TYPE_CHECKING:
    from causalhd.results.summary import Summary


@dataclass(frozen=True)
class WaldTest(Stored):
    """A joint test of `df` restrictions. It prints the statistic that its p-value comes from.

    Attributes:
        statistic: Wald's. It is chi-square if `df_resid` is infinite.
        df_resid: Of the covariance. If it is finite, as with clusters, `pvalue` is that of Hotelling's F.
    """

    statistic: float
    df: int
    pvalue: float
    df_resid: float = np.inf

    @classmethod
    def of(cls, gaps: Array, covariance: Array, df_resid: float) -> "WaldTest":
        return cls(*wald(gaps, covariance, df_resid), df_resid)

    def __str__(self) -> str:
        if np.isinf(self.df_resid):
            return f"chi-square {self.statistic:.2f} on {self.df} df, p = {self.pvalue:.3f}"
        left = max(self.df_resid - self.df + 1, 1)
        f = self.statistic * left / (self.df_resid * self.df)
        return f"F {f:.2f} on {self.df} and {round(left, 1):g} df, p = {self.pvalue:.3f}"


class Effects(Shown):
    """A table of estimates. An estimate with no standard error has NaN for all that needs one.

    Attributes:
        notes: What the reader should know, as printed under the summary.
        df_resid: The least of the estimates' degrees of freedom; infinite for the normal.
    """

    no_effect = 0.0  # the value that the tests are against

    def __init__(
        self, estimate: Estimate, sampling: Sampling, title: str, notes: Sequence[str] = (), seed: int = 0
    ) -> None:
        assert estimate.labels is not None
        estimate = corrected(estimate, sampling)
        self.estimate, self.sampling, self.title, self.seed = estimate, sampling, title, seed
        self.notes = list(dict.fromkeys(notes))
        self._labels = pd.Index(estimate.labels)
        self._covariance = covariance_of(estimate, sampling)
        self._errors = np.sqrt(self._covariance.diagonal())
        df = self._df
        self.df_resid = float(df[self._errors > 0].min(initial=max(df, default=np.inf)))  # a table may have no rows

    @property
    def _df(self) -> Array:
        """Of each estimate. `df_resid` is the least of them."""
        return degrees_of_freedom(self.estimate, self.sampling)

    @property
    def _tilt(self) -> Array:
        return tilt_of(self.estimate)

    def _series(self, values: Array) -> pd.Series:
        return pd.Series(values, index=self._labels, copy=True)

    @property
    def params(self) -> pd.Series:
        """The estimates, the headline first."""
        return self._series(self.estimate.params)

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return self._series(self._errors)

    @property
    def tvalues(self) -> pd.Series:
        """Against no effect. With a weak first stage or skew it is the test's own, and not `params / bse`."""
        if (weak := self.estimate.weak) is not None:
            return self._series(np.array([weak.statistic(0)]))
        with np.errstate(invalid="ignore", divide="ignore"):
            return self._series(score_statistics(self.estimate.params, self._errors, self._tilt))

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided, of `tvalues`."""
        return self._series(two_sided_p(self.tvalues.to_numpy(), self._df))

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        return pd.DataFrame(self._covariance, index=self._labels, columns=self._labels, copy=True)

    @property
    def _joint_df(self) -> float:
        return float(self._df[self._errors > 0].max())

    @cached_property
    def _t_draws(self) -> Array:
        """Of the estimates that have an error."""
        known = self._errors > 0
        if self.estimate.draws is not None:
            return (self.estimate.draws - self.estimate.params)[:, known] / self._errors[known]
        return joint.t_draws(self._covariance[np.ix_(known, known)], self._joint_df, self.seed)

    def conf_int(self, alpha: float = 0.05, joint: bool = False) -> pd.DataFrame:
        """Lower and upper limits in columns 0 and 1. With `joint`, they hold for all rows at once."""
        return pd.DataFrame(self._limits(alpha, joint), index=self._labels)

    def _limits(self, alpha: float, simultaneous: bool) -> Array:
        critical = np.array([critical_value(alpha, df) for df in self._df])
        if self.estimate.weak is not None:
            pieces = self.estimate.weak.accepted(critical[0])
            return np.array([[pieces[0][0], pieces[-1][1]]])
        if simultaneous and (self._errors > 0).sum() > 1:
            # Each estimate gets the pointwise level at which the band holds for all.
            level = two_sided_p(joint.joint_critical_value(self._t_draws, alpha), self._joint_df)
            critical = np.maximum(critical, [critical_value(float(level), df) for df in self._df])
        return self.estimate.params[:, None] + reaches(self._errors, self._tilt, critical)

    def adjusted_pvalues(self) -> pd.Series:
        """Romano-Wolf p-values, which allow for testing every row."""
        adjusted, known = self.pvalues, self._errors > 0
        if known.sum() > 1:
            # On the scale of the draws, since the estimates may differ in their degrees of freedom.
            two_sided = two_sided_p(self.tvalues.to_numpy(), self._df)[known].clip(1e-300, 1 - 1e-15)
            t = np.array([critical_value(p, self._joint_df) for p in two_sided])
            adjusted[known] = np.maximum(joint.romano_wolf(t, self._t_draws), adjusted[known])
        return adjusted

    def _restricted(self, hypotheses: Any) -> Estimate:
        """R params - q."""
        matrix, values, labels = linear_constraints(hypotheses, list(self._labels))
        used = matrix.any(axis=0)
        covariance = matrix[:, used] @ self._covariance[np.ix_(used, used)] @ matrix[:, used].T
        if not (covariance.diagonal() > 0).all():
            raise CausalError("The hypothesis is about nothing that has a standard error, so it cannot be tested.")
        known = Estimate(self.estimate.params[used], df=self._df[used], tilt=self._tilt[used]).combined(matrix[:, used])
        return replace(known, params=known.params - values, covariance=covariance, labels=labels)

    def t_test(self, r_matrix: Any) -> "Contrasts":
        """Test each of some linear hypotheses: text such as "d1 = d2", a matrix R, or a pair (R, q)."""
        gaps, weak = self._restricted(r_matrix), self.estimate.weak
        if weak is not None:
            matrix, values, _ = linear_constraints(r_matrix, list(self._labels))
            if len(values) > 1:
                raise CausalError("With a weak first stage, test one value at a time.")
            weak = weak.of_linear_function(matrix[0, 0], -values[0])
        estimate = replace(gaps, weak=weak)
        return Contrasts(
            estimate,
            Sampling(np.empty(0)),
            "Tests of linear hypotheses (left side less right)",
            seed=self.seed,
        )

    def wald_test(self, r_matrix: Any = None) -> WaldTest:
        """Test the hypotheses of `t_test` together; by default, that every estimate is zero."""
        r_matrix = np.eye(len(self._labels))[self._errors > 0] if r_matrix is None else r_matrix
        tests = self.t_test(r_matrix)
        if len(tests.params) == 1:  # its own statistic, which need not be Wald's
            return WaldTest.of(tests.tvalues.to_numpy(), np.ones((1, 1)), tests.df_resid)
        return WaldTest.of(tests.estimate.params, tests._covariance, tests.df_resid)

    def summary_frame(self, alpha: float = 0.05, joint: bool = False) -> pd.DataFrame:
        """The table of estimates as a data frame."""
        limits = self._limits(alpha, joint)
        columns = {
            "coef": self.params,
            "std_err": self.bse,
            "statistic": self.tvalues,
            "pvalue": self.pvalues,
        }
        return pd.DataFrame(columns | {"ci_lower": limits[:, 0], "ci_upper": limits[:, 1]})

    def block(self, alpha: float = 0.05, joint: bool = False, heading: str = "") -> Block:
        """The table of estimates as the cells of a summary."""
        name = "z" if np.isinf(self.df_resid) else "t"
        header = [heading, "coef", "std err", name, f"P>|{name}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
        rows = [
            [
                str(label),
                number(b, se),
                number(se),
                statistic(t),
                statistic(p),
                number(low, se),
                number(high, se),
            ]
            for label, b, se, t, p, low, high in self.summary_frame(alpha, joint).itertuples()
        ]
        return Block(header, rows)

    def band(self, alpha: float = 0.05) -> Block:
        """The simultaneous band as the cells of a summary."""
        limits = zip(self._labels, self._errors, self._limits(alpha, simultaneous=True))
        rows = [[str(label), number(low, se), number(high, se)] for label, se, (low, high) in limits if se > 0]
        return Block([f"Simultaneous {1 - alpha:.0%} band", "lower", "upper"], rows)

    def _facts(self) -> dict[str, str]:
        return {}

    def _blocks(self, alpha: float, joint: bool) -> list[Block]:
        return [self.block(alpha, joint)]

    def summary(self, alpha: float = 0.05, joint: bool = False) -> "Summary":
        """The printed table, with `as_text`, `as_html`, `as_latex` and `as_csv`."""
        notes = self.notes + (["The intervals hold for all rows at once."] if joint and len(self._labels) > 1 else [])
        return summarise(
            self.title, self._facts(), self._blocks(alpha, joint), self.weak_notes(alpha) + notes + self._skew_notes()
        )

    def _skew_notes(self) -> list[str]:
        note = (
            "The outcome is rare or skewed and few rows carry the estimate, so the interval is a score test's. It is "
            "longer on the side that such a sample tends to miss."
        )
        return [note] if self._tilt.any() else []

    def weak_notes(self, alpha: float = 0.05) -> list[str]:
        """What stands in for the Wald test and interval, if the first stage is weak."""
        weak = self.estimate.weak
        if weak is None:
            return []
        error = self._errors[0]
        pieces = weak.accepted(critical_value(alpha, self.df_resid))
        shown = " and ".join(f"[{number(low, error)}, {number(high, error)}]" for low, high in pieces)
        source = (
            "The test and the interval join the sup-score test, over all the instruments, to Wald's: an effect is "
            f"rejected only if both reject it. The union of their {1 - alpha:.0%} sets is"
            if isinstance(weak, SupScore)
            else f"The test and the interval are Anderson-Rubin's, whose {1 - alpha:.0%} set is"
        )
        return [
            f"The first stage is weak (F = {weak.first_stage_f:.1f}), so the standard error misleads. {source} {shown}."
        ]

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw on matplotlib axes, and return them. `plot_kinds()` lists what applies, the default first."""
        return drawn(self, kind, ax, options)

    def plot_kinds(self) -> list[str]:
        """The plots that apply, the default first."""
        return ["effects"]


class Contrasts(Effects):
    """The answer of `t_test`, which statsmodels names in the singular."""

    effect = property(lambda self: self.params.to_numpy())
    sd = property(lambda self: self.bse.to_numpy())
    tvalue = property(lambda self: self.tvalues.to_numpy().squeeze())
    pvalue = property(lambda self: self.pvalues.to_numpy().squeeze())
