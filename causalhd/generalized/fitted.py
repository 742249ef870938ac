"""What the generalized forests return."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, listing
from causalhd.forest.forest import Forest
from causalhd.forest.local import LocalFit
from causalhd.learners.pointwise import pointwise
from causalhd.learners.samples import whole_sample
from causalhd.parallel import workers
from causalhd.results.prediction import Prediction, importance_by_term
from causalhd.storage import Stored


@dataclass(frozen=True, eq=False, repr=False)
class FittedForest(Stored):
    """A forest's estimate of something at any value of the covariates.

    Without `newdata`, each verb is for the rows of the fit, out of bag, and a row that was left out has NaN.
    """

    title: str
    design: Design
    forest: Forest
    labels: Sequence[Hashable]
    solver: LocalFit | Callable[[Any], Array]  # in closed form, or from each block of points' weights
    n_jobs: int | None
    progress: bool | None
    offset: float = 0.0

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.design.n

    @property
    def notes(self) -> list[str]:
        """What was done to the data, such as dropping incomplete rows."""
        return list(self.design.notes)

    def _points(self, newdata: Any) -> tuple[Array | None, Array, pd.Index]:
        if newdata is None:
            return None, self.design.rows, self.design.index
        x, index = self.design.controls.encode(newdata)
        if len(x) == 0:
            raise CausalError("The new data have no rows.")
        return x, np.arange(len(x)), index

    def predict(self, newdata: Any = None) -> pd.Series | pd.DataFrame:
        """On the caller's index; a column for each of several quantiles or targets."""
        x, positions, index = self._points(newdata)
        values = np.full((len(index), len(self.labels)), np.nan)
        with workers(self.n_jobs, self.progress):
            if isinstance(self.solver, LocalFit):
                values[positions] = self.solver.predict(x) + self.offset
            else:
                values[positions] = np.vstack(list(self.forest.weights(self.forest.points(x), self.solver)))
        frame = pd.DataFrame(values, index=index, columns=self.labels)
        return frame if len(self.labels) > 1 else frame.iloc[:, 0]

    def get_prediction(self, newdata: Any = None, *, target: Hashable | None = None) -> Prediction:
        """`predict` for one target, by default for each, with intervals that allow for smoothing bias."""
        if not isinstance(self.solver, LocalFit):
            raise CausalError("Intervals are for regression forests, and for moments given by b= and a=.")
        if target is not None and target not in self.labels:
            raise CausalError(f"There is no target {target!r}. They are: {listing(self.labels)}.")
        x, positions, index = self._points(newdata)
        with workers(self.n_jobs, self.progress):
            found = pointwise(self.solver, self.solver.moment, whole_sample(self.design), x)
        columns = {label: k for k, label in enumerate(self.labels) if target in (None, label)}
        df = np.inf if self.design.clusters is None else float(self.design.clusters.max())
        return Prediction(replace(found, estimate=found.estimate + self.offset), columns, positions, index, df)

    def weights(self, newdata: Any) -> Any:
        """A sparse matrix with each new row's weights on the rows of the caller's training data."""
        from scipy import sparse

        x, _, index = self._points(newdata)
        with workers(self.n_jobs, self.progress):
            own = sparse.vstack(list(self.forest.weights(self.forest.points(x), sparse.coo_array)))
        rows = own.row if newdata is not None else self.design.rows[own.row]
        return sparse.csr_array((own.data, (rows, self.design.rows[own.col])), (len(index), len(self.design.index)))

    def variable_importance(self) -> pd.Series:
        """Each term's share of the cuts near the roots. It describes the trees, and tests nothing."""
        return importance_by_term(self.forest.importance(), self.design.controls.terms)

    def __repr__(self) -> str:
        design, trees = self.design, self.forest.settings.num_trees
        head = f"{self.title} for {design.outcome}: {trees:,} trees, {design.n:,} rows, {design.p:,} columns"
        return "\n".join([head, *design.notes])
