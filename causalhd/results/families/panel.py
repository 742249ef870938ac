"""Results for one treated unit."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError
from causalhd.estimators.one_unit.intervals import Inference, counterfactuals
from causalhd.estimators.one_unit.study import Model, Study
from causalhd.inference import Estimate
from causalhd.panel.periods import period_name
from causalhd.parallel import parallel_map, workers
from causalhd.results.block import Block
from causalhd.results.numbers import number
from causalhd.results.report import summarise
from causalhd.results.results import Results
from causalhd.results.run import Run
from causalhd.storage import Stored


@dataclass(frozen=True)
class Placebo(Stored):
    """The treated unit's gaps beside those of each donor, fitted as if it had been treated.

    Attributes:
        gaps: Periods x units, the treated unit first.
        ratios: Each unit's root mean squared gap after treatment over that before, the largest first.
        rank: The treated unit's place among them; ties count against it.
        pvalue: The rank over the number of units.
    """

    gaps: pd.DataFrame
    ratios: pd.Series
    rank: int
    pvalue: float

    @classmethod
    def of(cls, gaps: pd.DataFrame, is_after: Array, scale: Array | float) -> "Placebo":
        """`scale` is that of the units' outcomes."""
        before, after = (np.sqrt((gaps.to_numpy()[rows] ** 2).mean(axis=0)) for rows in (~is_after, is_after))
        # Donors that copy each other fit exactly; their rounding errors are no gap.
        ratios = after / np.maximum(before, 1e-9 * scale)
        rank, ranked = int((ratios >= ratios[0]).sum()), pd.Series(ratios, index=gaps.columns, name="ratio")
        return cls(gaps, ranked.sort_values(ascending=False), rank, rank / len(ratios))

    def __repr__(self) -> str:
        facts = {"Treated unit": str(self.gaps.columns[0]), "Rank": f"{self.rank} of {len(self.ratios)}"}
        rows = [[str(unit), number(ratio)] for unit, ratio in self.ratios.head(10).items()]
        notes = ["The p-value is the rank over the number of units. It takes the treated unit as drawn by lot."]
        block = Block(["Largest ratios", "gap after / before"], rows)
        return summarise("Placebo test", facts | {"p-value": f"{self.pvalue:.3f}"}, [block], notes).as_text()


def _placebo_gaps(donor: int | None, study: Study, model: Model, inference: Inference) -> Array:
    """Of a donor, or for None of the treated unit."""
    study = study if donor is None else study.placebo(donor)
    return study.y - np.mean([fit.index for fit in counterfactuals(study, model, inference)], axis=0)


class OneUnitResults(Results):
    """Adds the counterfactual path, the donors' coefficients and a placebo test."""

    def __init__(self, design: Design, estimate: Estimate, run: Run) -> None:
        self._study, self._model = estimate.details["study"]
        super().__init__(design, estimate, run)
        del self.details["study"]

    @property
    def path(self) -> pd.DataFrame:
        """The treated unit's "actual" and "counterfactual" outcome, and their "gap", by period."""
        return self.details["path"].copy()

    @property
    def coef(self) -> pd.Series:
        """The intercept and the coefficient of each donor used."""
        return self.details["coef"].copy()

    @property
    def first_treated(self) -> object:
        """The first treated period."""
        return self._study.periods[self._study.before]

    @property
    def treated_unit(self) -> object:
        """The label of the unit that was treated."""
        return self._study.treated

    def placebo(self, n_jobs: int | None = None, progress: bool | None = None) -> Placebo:
        """Refit with each donor as the treated unit, leaving the true one out, and rank the true one's gap."""
        study, count = self._study, len(self._study.donors)
        if count < 2:
            raise CausalError("A placebo test needs at least two donors. Add some.")
        with workers(n_jobs, progress):
            # Only the subset search spends its time outside Python, where threads can share it.
            seconds = 0.01 * count if self.method == "hcw" else 0
            shared = study, self._model, self.details["inference"]
            each = list(parallel_map(_placebo_gaps, [None, *range(count)], *shared, seconds=seconds, label="Donors"))
        gaps, units = np.column_stack(each), pd.Index([study.treated, *study.donors])
        frame = pd.DataFrame(gaps, index=study.periods, columns=units.rename(study.donors.name))
        return Placebo.of(frame, np.arange(len(gaps)) >= study.before, np.append(study.y.std(), study.x.std(axis=0)))

    def plot_kinds(self) -> list[str]:
        return ["path", *super().plot_kinds()]

    def _what_was_estimated(self) -> str:
        return self._effect_is(f"its mean for {self.treated_unit} from {period_name(self.first_treated)} on")

    def _assumption(self) -> str:
        return "the unit's relation to the donors would have lasted, and that the treatment did not touch them"

    def _facts(self) -> dict[str, str]:
        facts = {label: value for label, value in super()._facts().items() if label != "Controls"}
        if np.isfinite(self.df_resid):
            facts["Std. errors"] += f", {self.df_resid:.3g} df"
        return facts | {"Treated unit": str(self.treated_unit)}
