"""Fits to several imputations of the data, as one result. A verb pools them all, or is refused."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, listing
from causalhd.formula.columns import Column
from causalhd.formula.terms import variables_of
from causalhd.inference import Estimate
from causalhd.inference.rubin import pool
from causalhd.results.balance import Balance
from causalhd.results.e_value import EValue, e_value
from causalhd.results.effects import Effects
from causalhd.results.groups import GroupEffects, cut, with_equality_test
from causalhd.results.outcomes import SeveralOutcomes
from causalhd.results.ratios import RareEventRatios, Ratios
from causalhd.results.run import Run
from causalhd.results.survival import SurvivalResults
from causalhd.results.survival_curves import SurvivalCurves
from causalhd.results.table_one import TableOne, table_one
from causalhd.results.variables import variable

E = TypeVar("E", bound=Effects)

_MOST_DF = 1e5  # beyond them, Student's t is the normal to five digits
_POOLED_TABLES = ("arm_means", "ratio", "best_linear_projection", "coefficients", "reduced_form", "first_stage")
_ALIKE_IN_ALL = ("horizon", "has_weights", "model", "target", "estimand_shown")


class OfOneImputation(CausalError, AttributeError):
    """A verb that has no rule for pooling."""


class PooledResults(Effects):
    """The effects over all the imputations, by Rubin's rules.

    `arm_means`, `ratio`, `best_linear_projection` and a linear model's `coefficients` are pooled too.

    Attributes:
        imputations: The fit to each.
        missing_share: For each effect, the share of its variance that is due to the missing values.
        method: The method that ran.
        estimand: What it estimated.
        nobs: The rows used; the fewest, if trimming left different ones.
    """

    def __init__(self, fits: Sequence[Any], incomplete: Mapping[str, Column], how: str) -> None:
        """`incomplete` holds the columns that had gaps, as they were, and `how` says how those were filled."""
        self.imputations, self._incomplete, self._how = list(fits), dict(incomplete), how
        first = fits[0]
        self.method, self.estimand, self.nobs = first.method, first.estimand, min(fit.nobs for fit in fits)
        if any(fit.weak_notes() for fit in fits):
            raise CausalError(
                "The first stage is weak, so the standard errors that Rubin's rules pool would mislead.",
                {"missing": "indicator"},
                {"missing": "drop"},
            )
        if len(horizons := {getattr(fit, "horizon", None) for fit in fits}) > 1:
            raise CausalError("The imputations would each choose another horizon.", {"horizon": min(horizons)})  # type: ignore[type-var]
        estimate, share = _pooled_estimate(fits)
        self.missing_share = pd.Series(share, index=first.params.index)
        note = (
            f"{how} The {len(fits)} fits are pooled by Rubin's rules, and the missing values make "
            f"{listing(f'{part:.0%}' for part in share)} of the variance."
        )
        notes = _pooled_notes(fits)
        super().__init__(estimate, first.sampling, first.title, [*notes[:1], note, *notes[1:]], first.seed)

    def __getitem__(self, outcome: str) -> "PooledResults":
        """One of several outcomes, or "rmst" or "risk" of a censored one."""
        return PooledResults([fit[outcome] for fit in self.imputations], self._incomplete, self._how)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "imputations" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        found = getattr(self.imputations[0], name)
        if name in _ALIKE_IN_ALL:
            return found
        if name in _POOLED_TABLES:
            return lambda *arguments, **options: pooled(self._each(name, *arguments, **options))
        verb = f"{name}()" if callable(found) else name
        raise OfOneImputation(
            f"{name} differs between imputations, and has no rule for pooling. Look at it in each. "
            f"Try: [fit.{verb} for fit in result.imputations]"
        )

    def _each(self, verb: str, *arguments: Any, **options: Any) -> list[Any]:
        return [getattr(fit, verb)(*arguments, **options) for fit in self.imputations]

    @property
    def run(self) -> Run:
        """The record of the call."""
        return replace(self.imputations[0].run, overlap=None)

    @property
    def details(self) -> dict[str, Any]:
        """The number of imputations, and `missing_share`."""
        return {"imputations": len(self.imputations), "missing_share": self.missing_share}

    @property
    def design(self) -> Design:
        """That of the first imputation, whose `variables` have their gaps again."""
        design = self.imputations[0].design
        gaps = {name: values[design.rows] for name, values in self._incomplete.items()}
        counts = {name: int(pd.isna(values).sum()) for name, values in self._incomplete.items()}
        return replace(design, variables=design.variables | gaps, missing_counts=design.missing_counts | counts)

    def group_effects(self, by: str | pd.Series, *, ratio: str | None = None) -> GroupEffects:
        """The effect in each group. A row whose `by` is imputed may change groups between imputations."""
        if not isinstance(by, str) or by not in self._incomplete:
            return _pooled_groups(self._each("group_effects", by, ratio=ratio))
        # One set of cuts for all, since each imputation has its own quartiles.
        designs = [fit.design for fit in self.imputations]
        values = pd.concat([pd.Series(variable(design, by)) for design in designs]).array
        groups, labels = cut(by, values if isinstance(values, pd.Categorical) else np.asarray(values))
        each = np.split(groups.codes, np.cumsum([design.n for design in designs])[:-1])
        tables = []
        for fit, design, codes in zip(self.imputations, designs, each):
            on_index = design.on_index(codes).fillna(-1).to_numpy(int)
            named = pd.Categorical.from_codes(on_index, labels)
            tables.append(fit.group_effects(pd.Series(named, design.index, name="group"), ratio=ratio))
        table = _pooled_groups(tables)
        table._labels = table._labels.str.replace("group = ", "", n=1)
        table.estimate = replace(table.estimate, labels=list(table._labels))
        table.sizes.index = table.sizes.index.str.removeprefix("group = ")
        return table

    def survival_curves(self, times: Sequence[float] | None = None) -> SurvivalCurves:
        """Of a censored outcome. The method is run again for each time and imputation."""
        first = self.imputations[0].survival_curves(times)
        return pooled([first, *(fit.survival_curves(first.times) for fit in self.imputations[1:])])

    def predict(self, newdata: Any = None, **options: Any) -> pd.Series | pd.DataFrame:
        """The mean of the imputations' conditional effects."""
        return _mean(self._each("predict", newdata, **options))

    def balance(self) -> Balance:
        """The mean of the imputations' tables."""
        each = self._each("balance")
        table = Balance(pd.concat(each).groupby(level=0, sort=False).mean())
        table.arms = _mean([own.arms for own in each])
        return table

    def table_one(self, *, labels: Mapping[str, str] | None = None, decimals: int | None = None) -> TableOne:
        """Of the values that were observed, with each row's mean weight over the imputations."""
        first = self.imputations[0]
        if type(first) is SeveralOutcomes:
            raise first._of_one_outcome("table_one")
        design = self.design
        if any(not np.array_equal(np.sort(fit.design.rows), np.sort(design.rows)) for fit in self.imputations):
            raise CausalError(
                "Trimming left different rows in each imputation, so each has its own Table 1. "
                "Try: [fit.table_one() for fit in result.imputations]"
            )
        weights = _mean([fit.weights for fit in self.imputations]).to_numpy()[design.rows] if self.has_weights else None
        table = table_one(first, labels or {}, decimals, design, weights)
        note = (
            "A variable is described over the rows where it was observed, and weights are means over the imputations. "
            "The balance table has the imputed values too."
        )
        return replace(table, notes=[*table.notes, note])

    def e_value(self, alpha: float = 0.05, null: float = 1.0) -> EValue:
        """That of the pooled risk ratio."""
        notes = self.imputations[0].e_value(alpha, null).notes
        fits = [fit["risk"] if isinstance(fit, SurvivalResults) else fit for fit in self.imputations]
        return replace(e_value(fits, alpha, null, pooled), notes=notes)

    def plot_kinds(self) -> list[str]:
        return [kind for kind in self.imputations[0].plot_kinds() if kind in ("survival", "effects", "balance")]

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw on matplotlib axes, and return them. Of a censored outcome, by default the curves."""
        if isinstance(self.imputations[0], SurvivalResults):
            if (kind or self.plot_kinds()[0]) == "survival":
                return self.survival_curves().plot(None, ax, **options)
            return self["rmst"].plot(kind, ax, **options)
        return super().plot(kind, ax, **options)

    def _facts(self) -> dict[str, str]:
        """Those that the imputations share. The kind of error stands without each fit's own degrees of freedom."""
        each = [fit._facts() for fit in self.imputations]
        each = [own | {"Std. errors": own["Std. errors"].split(", ")[0]} for own in each]
        shared = {label: value for label, value in each[0].items() if all(own.get(label) == value for own in each)}
        return shared | {"Imputations": f"{len(each)}"}


def pooled(tables: Sequence[E]) -> E:
    """A table of the same kind."""
    first = tables[0]
    kind: Any = Ratios if isinstance(first, RareEventRatios) else type(first)  # score tests have no rule for pooling
    notes = [note for note in _pooled_notes(tables) if "score tests" not in note]
    note = f"{len(tables)} imputations are pooled by Rubin's rules."
    table = kind(_pooled_estimate(tables)[0], first.sampling, first.title, [*notes, note], first.seed)
    if isinstance(first, SurvivalCurves):
        for name in ("times", "kind", "time_name", "exits", "is_exact"):
            setattr(table, name, getattr(first, name))
    return table


def _pooled_estimate(tables: Sequence[Effects]) -> tuple[Estimate, Array]:
    """Ratios are pooled as logarithms."""
    labels, logged = list(tables[0].params.index), isinstance(tables[0], Ratios)
    if any(list(table.params.index) != labels for table in tables):
        raise CausalError(
            "The imputations do not estimate the same things, as when a level or a group occurs in only some of them. "
            "Merge the rare levels."
        )
    params = np.array([table.estimate.params for table in tables])
    covariances = np.array([table._covariance for table in tables])
    if logged:
        if (params == 0).any() or np.isinf(params).any():
            raise CausalError("An arm has no events, so there is no ratio to pool. Try: result.arm_means()")
        params, covariances = np.log(params), covariances / (params[:, :, None] * params[:, None, :])
    mean, covariance, df, share = pool(params, covariances, np.array([table._df for table in tables]))
    if logged:
        mean, covariance = np.exp(mean), covariance * np.outer(np.exp(mean), np.exp(mean))
    tilt = np.mean([table._tilt for table in tables], axis=0)
    df = np.where(df > _MOST_DF, np.inf, df)
    return Estimate(mean, labels=labels, covariance=covariance, df=df, tilt=tilt), share


def _pooled_notes(tables: Sequence[Effects]) -> list[str]:
    """A note that differs between imputations stands once, in its commonest form, with how many have that."""
    counts, shown = Counter(note for table in tables for note in table.notes), dict[str, str]()
    drawn = Counter(opening for table in tables for opening in set(map(_opening, table.notes)))
    for note, count in sorted(counts.items(), key=lambda pair: -pair[1]):
        if 2 * drawn[_opening(note)] < len(tables):
            shown["rare"] = "Notes that fewer than half of the imputations drew are with each fit, in .imputations."
            continue
        share = "" if count == len(tables) else f"In {count} of {len(tables)} imputations: "
        shown.setdefault(_opening(note) if share else note, share + note)
    return [shown[key] for key in sorted(shown, key=lambda key: key == "rare")]


def _opening(note: str) -> str:
    """Its first two words, which the forms of one note share."""
    return " ".join([word for word in note.split() if word.strip(":,").isalpha()][:2])


def _pooled_groups(tables: list[GroupEffects]) -> GroupEffects:
    for own in tables:
        own.notes = [note for note in own.notes if not note.startswith("Test that")]
    table = pooled(tables)
    table.sizes = _mean([own.sizes for own in tables])
    return with_equality_test(table)


def _mean(parts: list[Any]) -> Any:
    return sum(parts[1:], parts[0]) / len(parts)


def imputed_columns(fits: Sequence[Any], column: Callable[[int, str], Column]) -> dict[str, Column]:
    """The controls that differ between a user's own imputations, with gaps where they do."""
    first = fits[0]
    if isinstance(first, SeveralOutcomes):  # they share their controls
        first = next(iter(first.results.values()))
    found = {}
    columns = {*first.design.names, *first.design.variables}
    for name in filter(columns.__contains__, variables_of(first.design.controls.encoder.terms)):
        values = column(0, name).copy()
        differs = np.any([np.asarray(column(k, name)) != np.asarray(values) for k in range(1, len(fits))], axis=0)
        if (differs & ~pd.isna(values)).any():
            values[differs] = np.nan
            found[name] = values
    return found
