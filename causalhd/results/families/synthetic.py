"""Results of a synthetic control."""

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, listing
from causalhd.estimators.synthetic.methods import DRAWS
from causalhd.estimators.synthetic.resampling import assignments
from causalhd.estimators.synthetic.study import CohortFit
from causalhd.inference import Estimate
from causalhd.panel.periods import period_name
from causalhd.results.families.panel import Placebo
from causalhd.results.numbers import number
from causalhd.results.results import Results
from causalhd.results.run import Run

_USED = 5e-4  # the least weight that prints as more than 0


class SyntheticResults(Results):
    """Adds the weights, the counterfactual path and a placebo test. With several starts, each is by cohort."""

    def __init__(self, design: Design, estimate: Estimate, run: Run) -> None:
        self._study, self._fits = estimate.details["study"]
        super().__init__(design, estimate, run)
        del self.details["study"]
        shares = self._mean_weights.sort_values(ascending=False)
        largest = listing((f"{unit} ({share:.3f})" for unit, share in shares[shares >= _USED].items()), 6)
        self.notes.insert(1, f"Largest weights: {largest or 'all are under 0.001'}.")

    @property
    def _cohorts(self) -> pd.Index:
        return self._study.periods[[fit.start for fit in self._fits]].rename("cohort")

    def _by_cohort(self, columns: list[pd.Series]) -> pd.Series | pd.DataFrame:
        if len(columns) == 1:
            return columns[0].rename("weight")
        return pd.DataFrame({k: own for k, own in enumerate(columns)}, columns[-1].index).set_axis(
            self._cohorts, axis=1
        )

    @property
    def _mean_weights(self) -> pd.Series:
        weights = np.average([fit.unit_weights for fit in self._fits], 0, [fit.cells for fit in self._fits])
        return pd.Series(weights, self._study.donor_names)

    @property
    def weights(self) -> pd.Series | pd.DataFrame:
        """Each donor's weight, the largest first."""
        weights = self._by_cohort([pd.Series(fit.unit_weights, self._study.donor_names) for fit in self._fits])
        return weights.iloc[np.argsort(-self._mean_weights.to_numpy(), kind="stable")].copy()

    @property
    def time_weights(self) -> pd.Series | pd.DataFrame:
        """The weight of each period before treatment, in `synthdid`."""
        if not self._study.differenced:
            raise CausalError("synth weights only the donors; synthdid weights periods too. Try: result.weights")
        return self._by_cohort(
            [pd.Series(fit.time_weights, self._study.periods[: fit.start], copy=True) for fit in self._fits]
        )

    @property
    def _path_index(self) -> pd.Index:
        periods = self._study.periods
        return periods if len(self._fits) == 1 else pd.MultiIndex.from_product([self._cohorts, periods])

    @property
    def path(self) -> pd.DataFrame:
        """The treated units' mean "actual" and "counterfactual" outcome, and their "gap", by period."""
        columns = np.hstack([[fit.actual, fit.counterfactual, fit.gaps] for fit in self._fits])
        return pd.DataFrame(columns.T, index=self._path_index, columns=["actual", "counterfactual", "gap"])

    @property
    def first_treated(self) -> object:
        """The earliest treated period."""
        return self._cohorts[0]

    @property
    def treated_unit(self) -> object:
        """Its name, or for several their number."""
        names = self._study.treated_names
        return names[0] if len(names) == 1 else f"{len(names):,} treated units"

    def placebo(self) -> Placebo:
        """Refit with donors in the place of the treated units, leaving those out, and rank the true gap."""
        study = self._study
        sets = assignments(study, self.run.options.get("draws", DRAWS), self.seed)
        gaps = np.column_stack([_gaps(fits) for fits in (self._fits, *(study.placebo(own).fits() for own in sets))])
        names = [study.donor_names[own[0]] if len(own) == 1 else f"placebo {k}" for k, own in enumerate(sets, 1)]
        frame = pd.DataFrame(gaps, self._path_index, pd.Index([self.treated_unit, *names], name=study.donor_names.name))
        return Placebo.of(frame, self._is_after, study.donors.std())

    @property
    def _is_after(self) -> Array:
        return np.concatenate([np.arange(len(fit.actual)) >= fit.start for fit in self._fits])

    def plot_kinds(self) -> list[str]:
        return ["path" if len(self._fits) == 1 else "gaps", *super().plot_kinds()]

    def _what_was_estimated(self) -> str:
        since = period_name(self.first_treated) if len(self._fits) == 1 else "their starts"
        return self._effect_is(f"its mean for {self.treated_unit} from {since} on")

    def _assumption(self) -> str:
        relation = "run parallel to" if self._study.differenced else "kept up with"
        return f"the weighted donors would have {relation} the treated, and that the treatment did not touch them"

    def _facts(self) -> dict[str, str]:
        facts = {label: value for label, value in super()._facts().items() if label != "Controls"}
        starts, weights = self._study.starts, self._mean_weights
        return facts | {
            "Treated units": f"{len(starts):,}",
            "Periods before": " to ".join(map(str, np.unique([starts.min(), starts.max()]))),
            "Donors used": f"{(weights > 0).sum():,} of {len(weights):,}",
            "RMS gap before": number(float(np.sqrt(np.mean(_gaps(self._fits)[~self._is_after] ** 2)))),
        }


def _gaps(fits: list[CohortFit]) -> Array:
    return np.concatenate([fit.gaps for fit in fits])
