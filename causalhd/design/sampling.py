"""How the rows were sampled or assigned. A scheme is read here, and its sandwich is formed here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design.order import by_first_row
from causalhd.design.table import Table, as_labels
from causalhd.errors import CausalError, closest, counted, listing
from causalhd.formula.columns import level_name
from causalhd.formula.terms import MISTYPED, require_columns

_FEW_DF = 30  # with more, Student's t is within 4% of the normal


@dataclass(frozen=True, eq=False)
class Sampling:
    """Row-wise arrays, and whether inference corrects for small samples. Groups are coded 0, 1, ..."""

    weights: Array  # with mean 1
    clusters: Array | None = None  # in order of first appearance; of two clusterings, the one with fewer clusters
    small_sample: bool = True  # if not, the covariance is the plain sandwich
    leverage_correction: bool = True  # residuals count as if their row had been left out
    crossed: Array | None = None  # the second clustering
    strata: Array | None = None
    drawn: Array | None = None  # the clusters, or rows, drawn in each stratum; some may have no row left
    in_sample: bool = False  # the rows' controls count as given, so an average effect is that on these rows
    summarised: float = 0.0  # parameters for each row that were fitted to make some of the controls

    @classmethod
    def of(cls, rows: int, clusters: Array | None = None, small_sample: bool = True) -> "Sampling":
        """With equal weights."""
        return cls(np.ones(rows), _renumbered(clusters), small_sample, small_sample)

    def reordered(self, order: Array) -> "Sampling":
        return replace(
            self,
            weights=self.weights[order],
            clusters=_renumbered(self.clusters, order),
            crossed=_renumbered(self.crossed, order),
            strata=None if self.strata is None else self.strata[order],
        )

    @property
    def clusterings(self) -> list[Array]:
        return [codes for codes in (self.clusters, self.crossed) if codes is not None]

    @property
    def is_simple(self) -> bool:
        """Whether rows, or clusters, are independent draws from one population."""
        return self.crossed is None and self.strata is None

    @property
    def df(self) -> float:
        """Of Student's t for the plain sandwich; infinite for the normal."""
        if self.strata is not None:
            units = len(self.weights) if self.clusters is None else self.clusters.max() + 1
            return max(float(units - np.count_nonzero(np.bincount(self.strata))), 1.0)
        return np.inf if self.clusters is None else float(self.clusters.max())

    def df_given(self, satterthwaite: Array) -> Array:
        """The degrees of freedom to report, given those that the units' shares of each estimate imply."""
        if self.strata is None:
            return np.minimum(satterthwaite, self.df)
        return survey_df(self.df, satterthwaite)

    def totals(self, values: Array) -> Array:
        """The columns of `values` summed within each cluster."""
        return values if self.clusters is None else _totals(self.clusters, values)

    def two_way_totals(self, values: Array) -> list[Array]:
        """The same within each of two clusterings, and then within the cells of rows that share both."""
        first, second = self.clusterings
        cells = pd.factorize(first * (second.max() + 1) + second)[0]
        return [_totals(codes, values) for codes in (first, second, cells)]

    def sandwich(self, influence: Array) -> Array:
        """The covariance of the means of some influence values, with G / (G - 1) for G clusters."""
        errors = influence / len(influence)
        if self.strata is not None:
            return self._within_strata(errors)
        if self.crossed is not None:
            one, other, shared = map(_one_way, self.two_way_totals(errors))
            return two_way(one, other, shared, self.small_sample)
        return errors.T @ errors if self.clusters is None else _one_way(self.totals(errors))

    def _within_strata(self, errors: Array) -> Array:
        assert self.strata is not None and self.drawn is not None
        totals, stratum = self.totals(errors), self.strata
        if self.clusters is not None:
            stratum = stratum[np.unique(self.clusters, return_index=True)[1]]
        sums = _totals(stratum, totals)
        drawn = np.maximum(self.drawn[: len(sums)], 2)[:, None]
        return totals.T @ (totals * (drawn / (drawn - 1))[stratum]) - sums.T @ (sums / (drawn - 1))

    def described(self, sources: dict[str, str]) -> tuple[str, dict[str, str]]:
        """For the summary: the kind of standard error, and any further facts."""
        counts = " x ".join(f"{codes.max() + 1:,}" for codes in self.clusterings)
        if self.is_simple:
            return f"{counts} clusters ({sources['cluster']})" if counts else "robust", {}
        facts = {"Clusters": f"{counts} ({sources['cluster']})"} if counts else {}
        if self.strata is None:
            return "two-way", facts
        return "stratified", facts | {"Strata": f"{np.count_nonzero(np.bincount(self.strata)):,} ({sources['strata']})"}


class Scheme:
    """The columns that `cluster=` and `strata=` name. `labels` holds each of them."""

    def __init__(self, table: Table, cluster: str | Sequence[str] | None, strata: str | None) -> None:
        self._clusters, self._strata = _names(table, "cluster", cluster), _names(table, "strata", strata)
        if len(self._clusters) > 2 or len(self._strata) > 1 or len(self._clusters) + len(self._strata) > 2:
            raise CausalError(
                "Sampling takes one or two cluster columns, or one of strata with at most one of clusters.",
                *({"cluster": name} for name in self._clusters),
            )
        self.labels = {name: as_labels(table.raw(name), name) for name in (*self._clusters, *self._strata)}

    def on(self, rows: Array, weights: Array, notes: list[str]) -> tuple[Sampling, dict[str, str]]:
        """The sampling of some rows, and the columns behind it by role."""
        names = sorted(self._clusters, key=lambda name: len(np.unique(self.labels[name].codes[rows])))
        sources = {"cluster": " + ".join(names)} if names else {}
        if self._strata:
            return self._stratified(rows, weights, notes), sources | {"strata": self._strata[0]}
        codes = [_renumbered(self.labels[name].codes, rows) for name in names]
        return Sampling(weights, codes[0] if codes else None, crossed=codes[1] if len(codes) == 2 else None), sources

    def _stratified(self, rows: Array, weights: Array, notes: list[str]) -> Sampling:
        """Units whose rows were all dropped still count as drawn, as in a survey's analysis of a subpopulation."""
        levels = self.labels[self._strata[0]]
        stratum, label = levels.codes.astype(np.intp), np.arange(len(levels))
        if self._clusters:
            label = self.labels[self._clusters[0]].codes.astype(np.intp)
        unit, known = stratum * (label.max() + 1) + label, (stratum >= 0) & (label >= 0)
        drawn = np.bincount(np.unique(unit[known]) // (label.max() + 1), minlength=len(levels.categories))
        if lonely := [code for code in np.unique(stratum[rows]) if drawn[code] < 2]:
            named = listing(map(level_name, levels.categories[lonely]))
            raise CausalError(
                f"{counted(len(lonely), 'level')} of {self._strata[0]!r} ({named}) "
                f"{'has' if len(lonely) == 1 else 'have'} only one {'cluster' if self._clusters else 'row'}, which "
                "shows no variance. Merge each with a like stratum. Without strata the error is a little too large.",
                {"strata": None},
            )
        if len(np.unique(label[known])) < drawn.sum():
            notes.append(f"Values of {self._clusters[0]} recur across strata, and count as a new cluster in each.")
        return Sampling(weights, _renumbered(unit, rows) if self._clusters else None, strata=stratum[rows], drawn=drawn)


def _names(table: Table, role: str, given: object) -> list[str]:
    """One column, or several as a list or joined by "+"."""
    if given is None:
        return []
    if isinstance(given, str):
        given = [given] if given in table.names else [part.strip(" `") for part in given.split("+")]
    if not isinstance(given, list | tuple) or not given or not all(isinstance(name, str) and name for name in given):
        name = getattr(given, "name", None)
        kind = "blank" if isinstance(given, list) else type(given).__name__
        raise CausalError(
            f"{role}= takes the name of a column, not a {kind}.",
            *([{role: name}] if isinstance(name, str) else []),
        )
    for name in given:
        try:
            require_columns([name], table.names)
        except CausalError as error:  # R writes "~id", and Stata "cluster id"
            meant = closest(name.strip("~ ").removeprefix("cluster"), table.names, MISTYPED)
            unclustered = [{role: None}] if name.lower() in ("robust", "hetero") else []  # errors are robust as it is
            mended = (" + ".join(column if other == name else other for other in given) for column in meant)
            raise CausalError(str(error), *unclustered, *({role: text} for text in mended)) from None
    return list(dict.fromkeys(given))


def _totals(codes: Array, values: Array) -> Array:
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def _one_way(totals: Array) -> Array:
    return totals.T @ totals * (len(totals) / max(len(totals) - 1, 1))


def survey_df(own: float, satterthwaite: Array) -> Array:
    """A survey's own are the convention, and stand unless a few units carry the estimate."""
    return np.where(satterthwaite < min(own / 2, _FEW_DF), satterthwaite, own)


def two_way(one: Array, other: Array, shared: Array, small_sample: bool) -> Array:
    """Cameron, Gelbach and Miller (2011): each clustering's sandwich, less that of their cells."""
    total = one + other - shared
    # With few clusters a part is often negative by chance, and would cancel noise that is really there.
    floor = np.maximum.reduce([own.diagonal() for own in (one, other, shared)])
    is_floored = small_sample | (total.diagonal() <= 0)
    variances = np.where(is_floored, np.maximum(total.diagonal(), floor), total.diagonal())
    return _with_variances(total, variances)


def _with_variances(covariance: Array, variances: Array) -> Array:
    """The matrix with this diagonal, and with no negative eigenvalue. Effects with no variance stay as they are."""
    known = np.ix_(*[np.flatnonzero(variances > 0)] * 2)
    scale = np.sqrt(np.outer(variances, variances))[known]
    correlation = covariance[known] / scale
    np.fill_diagonal(correlation, 1)
    values, vectors = np.linalg.eigh(correlation)
    correlation = (vectors * np.maximum(values, 0)) @ vectors.T
    covariance[known] = scale * correlation / np.sqrt(np.outer(correlation.diagonal(), correlation.diagonal()))
    return covariance


def _renumbered(codes: Array | None, rows: Array | slice = slice(None)) -> Array | None:
    return None if codes is None else by_first_row(codes[rows])
