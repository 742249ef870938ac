"""Some estimates with their inference, under statsmodels' names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.errors import CausalError
from causalhd.formula.constraints import linear_constraints
from causalhd.inference import Estimate, joint
from causalhd.inference.sup_score import SupScore
from causalhd.inference.variance import Sampling, critical_value, two_sided_p, wald
from causalhd.results.report import Block, Shown, number, statistic, summarise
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
    """A table of estimates. An estimate with no standard error has NaN for all that needs one."""

    def __init__(
        self, estimate: Estimate, sampling: Sampling, title: str, notes: Sequence[str] = (), seed: int = 0
    ) -> None:
        assert estimate.labels is not None
        self.estimate, self.sampling, self.title, self.seed = estimate, sampling, title, seed
        self.notes = list(dict.fromkeys(notes))
        self._labels = pd.Index(estimate.labels)
        self._covariance = sampling.covariance(estimate)
        self._errors = np.sqrt(self._covariance.diagonal())
        self.df_resid = sampling.df(estimate)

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
        """Against no effect. With a weak first stage it is the robust test's, and not `params / bse`."""
        weak = self.estimate.weak
        return self.params / self.bse if weak is None else self._series(np.array([weak.statistic(0)]))

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided, of `tvalues`."""
        return self._series(two_sided_p(self.tvalues.to_numpy(), self.df_resid))

    def cov_params(self) -> pd.DataFrame:
        return pd.DataFrame(self._covariance, index=self._labels, columns=self._labels, copy=True)

    @cached_property
    def _t_draws(self) -> Array:
        """Of the estimates that have an error."""
        known = self._errors > 0
        if self.estimate.draws is not None:
            return (self.estimate.draws - self.estimate.params)[:, known] / self._errors[known]
        return joint.t_draws(self._covariance[np.ix_(known, known)], self.df_resid, self.seed)

    def conf_int(self, alpha: float = 0.05, joint: bool = False) -> pd.DataFrame:
        """Lower and upper limits in columns 0 and 1. With `joint`, they hold for all rows at once."""
        return pd.DataFrame(self._limits(alpha, joint), index=self._labels)

    def _limits(self, alpha: float, simultaneous: bool) -> Array:
        critical = critical_value(alpha, self.df_resid)
        if self.estimate.weak is not None:
            pieces = self.estimate.weak.accepted(critical)
            return np.array([[pieces[0][0], pieces[-1][1]]])
        if simultaneous and (self._errors > 0).sum() > 1:
            critical = max(critical, joint.joint_critical_value(self._t_draws, alpha))
        return self.estimate.params[:, None] + np.outer(self._errors, [-critical, critical])

    def adjusted_pvalues(self) -> pd.Series:
        """Romano-Wolf p-values, which allow for testing every row."""
        adjusted, known = self.pvalues, self._errors > 0
        if known.sum() > 1:
            adjusted[known] = np.maximum(
                joint.romano_wolf(self.tvalues.to_numpy()[known], self._t_draws), adjusted[known]
            )
        return adjusted

    def _restricted(self, hypotheses: Any) -> tuple[Array, Array, list[str]]:
        """R params - q, its covariance, and a label for each row."""
        matrix, values, labels = linear_constraints(hypotheses, list(self._labels))
        used = matrix.any(axis=0)
        covariance = matrix[:, used] @ self._covariance[np.ix_(used, used)] @ matrix[:, used].T
        if not (covariance.diagonal() > 0).all():
            raise CausalError("The hypothesis is about nothing that has a standard error, so it cannot be tested.")
        return matrix[:, used] @ self.estimate.params[used] - values, covariance, labels

    def t_test(self, r_matrix: Any) -> "Contrasts":
        """Test each of some linear hypotheses: text such as "d1 = d2", a matrix R, or a pair (R, q)."""
        gaps, covariance, labels = self._restricted(r_matrix)
        weak = self.estimate.weak
        if weak is not None:
            matrix, values, _ = linear_constraints(r_matrix, list(self._labels))
            if len(values) > 1:
                raise CausalError("With a weak first stage, test one value at a time.")
            weak = weak.of_linear_function(matrix[0, 0], -values[0])
        estimate = Estimate(gaps, labels=labels, covariance=covariance, df=self.df_resid, weak=weak)
        return Contrasts(
            estimate,
            Sampling(np.empty(0)),
            "Tests of linear hypotheses (left side less right)",
            seed=self.seed,
        )

    def wald_test(self, r_matrix: Any = None) -> WaldTest:
        """Test the hypotheses of `t_test` together; by default, that every estimate is zero."""
        r_matrix = np.eye(len(self._labels))[self._errors > 0] if r_matrix is None else r_matrix
        gaps, covariance, _ = self._restricted(r_matrix)
        if (weak := self.estimate.weak and self.t_test(r_matrix).estimate.weak) is not None:
            gaps, covariance = np.array([weak.statistic(0)]), np.ones((1, 1))
        return WaldTest.of(gaps, covariance, self.df_resid)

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
        notes = self.notes + ["The intervals hold for all rows at once."] * (joint and len(self._labels) > 1)
        return summarise(self.title, self._facts(), self._blocks(alpha, joint), self.weak_notes(alpha) + notes)

    def weak_notes(self, alpha: float = 0.05) -> list[str]:
        """What stands in for the Wald test and interval, if the first stage is weak."""
        weak, error = self.estimate.weak, self._errors[0]
        if weak is None:
            return []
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
        from causalhd.results import plots

        return plots.draw(self, kind, ax, options)

    def plot_kinds(self) -> list[str]:
        """The plots that apply, the default first."""
        return ["effects"]


class Contrasts(Effects):
    """The answer of `t_test`, which statsmodels names in the singular."""

    effect = property(lambda self: self.params.to_numpy())
    sd = property(lambda self: self.bse.to_numpy())
    tvalue = property(lambda self: self.tvalues.to_numpy().squeeze())
    pvalue = property(lambda self: self.pvalues.to_numpy().squeeze())
