"""The mean outcome at each dose, from one regression that may bend in the dose and vary with the controls."""

import copy
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.stats import rankdata

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sizes import LEAST_IN_ARM
from causalhd.errors import CausalError
from causalhd.inference.estimate import Estimate
from causalhd.inference.residuals import Residuals
from causalhd.learners.plug_in import PlugIn, plug_in_lasso
from causalhd.learners.samples import whole_sample
from causalhd.learners.search.columns import Columns
from causalhd.learners.search.search import Search, seeds_of
from causalhd.learners.search.terms import Term, raw
from causalhd.solvers.projection import Projection
from causalhd.solvers.sample import Sample

# From which no control is left out. A curve has no top-up to make up for one, so it keeps them all at half the rows
# that `Choice` asks for, which adds about 5% to the error.
_ROWS_PER_CONTROL = 10
_KNOTS = 3  # times n^(1/5), the usual rate
_OUTER_KNOT = 0.005  # of the rows lie beyond each; a spline is a line there, so it is well outside the doses shown
_ROWS_IN_STRATUM = 50  # enough for their range to show which doses such rows get
_MOST_STRATA = 10  # deciles of the expected dose
_RARE = 0.01  # a stratum does not get the doses beyond this share of its rows
_SUPPORTING = 0.85  # of the population must get a dose: of ten strata, all but one
_NEAR = 0.25  # of the dose's standard deviation; a dose with too few rows this near lies in a gap


@dataclass(frozen=True)
class _Spline:
    """A basis of natural cubic splines, with knots half way between quantiles and even steps."""

    knots: Array

    @classmethod
    def of(cls, values: Array, count: int) -> "_Spline":
        """Few distinct values are each a knot. A value that many rows share leaves the other knots to the rest."""
        distinct, sizes = np.unique(values, return_counts=True)
        if len(distinct) <= count:
            return cls(distinct)
        below = np.minimum(sizes, len(values) / count).cumsum()
        shares = np.linspace(_OUTER_KNOT, 1 - _OUTER_KNOT, count)
        quantiles = distinct[below.searchsorted(shares * below[-1])]
        # Quantiles alone leave the tails too few knots to follow a bend, and even steps leave some without rows.
        return cls(np.unique(quantiles + np.linspace(quantiles[0], quantiles[-1], count)) / 2)

    def __call__(self, values: Array) -> Array:
        if len(self.knots) < 2:
            return np.empty((len(values), 0))
        basis = CubicSpline(self.knots, np.eye(len(self.knots))[:, 1:], bc_type="natural")
        inside = values.clip(self.knots[0], self.knots[-1])
        return basis(inside) + basis(inside, 1) * (values - inside)[:, None]


class DoseModel:
    """The outcome on a spline in the dose, the controls, and whatever terms predict the outcome or the dose.

    It also holds a surface in the dose and the expected dose. If the controls only shift the dose, rows with one
    expected dose are comparable (Imai and van Dyk 2004), so that surface guards against terms that were missed.
    """

    def __init__(self, design: Design) -> None:
        self.design, sample = design, whole_sample(design)
        self._centre, self._scale = sample.shares @ design.d, sample.spread(design.d)
        dose = (design.d - self._centre) / self._scale
        self._linear = self._linear_controls(dose)
        self._expected, self._dose_terms = np.zeros(design.n), np.empty((design.n, 0))
        if design.p:
            search = self._search(sample, dose, self._linear)
            found = search.run(brief=True) if search.finds_anything() else []
            # Rounded, so that rows with the same controls stay tied.
            self._expected, self._dose_terms = search.index(found).round(9), search.columns.matrix(found)
        # More knots than would predict best, so that bias is small beside the band.
        self._curve = _Spline.of(dose, round(_KNOTS * design.n**0.2))
        # The search starts from the spline. It would otherwise put bends where the noise is, and the band would miss.
        with_dose = self._sample_at(dose)
        search = self._search(with_dose, design.y, np.append(np.arange(design.p, with_dose.p), self._linear))
        self._columns = search.columns
        self._terms: list[Term] = [*search.kept, *(search.run() if search.finds_anything() else [])]
        self._coarse, self._by_expected = _Spline.of(dose, 3), _Spline.of(self._expected, 3)(self._expected)

    def _linear_controls(self, dose: Array) -> Array:
        design = self.design
        if design.p * _ROWS_PER_CONTROL <= design.n:
            return np.arange(design.p)
        sample, kept = whole_sample(design), np.flatnonzero(design.kept)
        chosen = [plug_in_lasso(sample, values, PlugIn()).selected for values in (design.y, dose)]
        return np.unique(np.concatenate([kept, *chosen]))

    def _search(self, sample: Sample, y: Array, linear: Array) -> Search:
        columns, strong = Columns(sample), plug_in_lasso(sample, y, PlugIn()).selected
        columns.unsearched = np.flatnonzero(self.design.summaries)
        return Search(columns, y, raw(linear), seeds=seeds_of(columns, np.append(linear[:1], strong)))

    def _sample_at(self, dose: Array) -> Sample:
        design = self.design
        return Sample(np.column_stack([design.x, dose, self._curve(dose)]), design.weights, design.clusters)

    def _regressors(self, doses: Array) -> Array:
        """With the rows' own controls, and these doses."""
        dose, columns = (doses - self._centre) / self._scale, copy.copy(self._columns)
        columns.sample = self._sample_at(dose)
        surface = (self._coarse(dose)[:, :, None] * self._by_expected[:, None, :]).reshape(len(dose), -1)
        return np.hstack([surface, self._by_expected, self._dose_terms, columns.matrix(self._terms)])

    def supports(self, doses: Array) -> Array:
        """Whether rows of nearly every expected dose get each dose, and it lies in no gap."""
        d, weights = self.design.d, self.design.weights
        count = int(np.clip(len(d) // _ROWS_IN_STRATUM, 2, _MOST_STRATA))
        strata = (count * (rankdata(self._expected) - 0.5) / len(d)).astype(np.intp)
        share = np.zeros(len(doses))
        for stratum in np.unique(strata):
            rows = strata == stratum
            low, high = np.quantile(d[rows], [_RARE, 1 - _RARE])
            share += ((low <= doses) & (doses <= high)) * weights[rows].sum() / weights.sum()
        ordered, reach = np.sort(d), _NEAR * self._scale
        start, stop = ordered.searchsorted(doses - reach), ordered.searchsorted(doses + reach, "right")
        on_each_side = (ordered.searchsorted(doses, "right") > start) & (ordered.searchsorted(doses) < stop)
        return (share >= _SUPPORTING) & (stop - start >= LEAST_IN_ARM) & on_each_side

    def means(self, doses: Array) -> Estimate:
        """The fit at each dose, averaged over all rows."""
        design, n = self.design, self.design.n
        fit = Projection(self._regressors(design.d), design.weights)
        if 2 * fit.rank > n:
            raise CausalError(f"A curve needs {fit.rank} parameters here, and {n} rows are too few. Add data.")
        (intercept, slopes), residual = fit.coefficients(design.y), fit.residual(design.y)
        fitted, weights = np.empty((2, n, len(doses)))
        for k, dose in enumerate(doses):
            regressors = self._regressors(np.full(n, dose))
            fitted[:, k] = intercept + regressors @ slopes
            weights[:, k] = fit.weights_for(fit.shares, fit.shares @ regressors)
        means, terms = fit.shares @ fitted, n * weights * residual[:, None]
        influence = terms + design.weights[:, None] * (fitted - means)
        return Estimate(means, influence, doses.tolist(), residuals=Residuals(weights, [fit], terms=terms))
