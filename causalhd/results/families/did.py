"""Results of a difference in differences."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.sampling import Sampling
from causalhd.errors import CausalError, counted, listing
from causalhd.estimators.did.aggregation import GroupTime
from causalhd.inference import Estimate
from causalhd.panel.periods import period_name
from causalhd.results.block import Block
from causalhd.results.effects import Effects, WaldTest
from causalhd.results.results import Results
from causalhd.results.run import Run

_LEADS = 5  # tested by default where the cells cannot be; distant ones rest on few cohorts, and cost power
_DF_PER_EFFECT = 3  # in a default test; with fewer, Hotelling's F hardly ever rejects


class CellEffects(Effects):
    """Effects by event time, cohort or cell. A base period is listed as 0 with no error.

    Attributes:
        overall: Their summary in one number, with its own inference; None for single cells.
    """

    def __init__(
        self, estimate: Estimate, index: pd.Index, overall: Estimate | None, title: str, notes: list[str], seed: int
    ) -> None:
        sampling = Sampling(np.empty(0))
        super().__init__(estimate, sampling, title, notes, seed)
        self._labels = index
        self.overall = None if overall is None else Effects(overall, sampling, title, notes, seed)

    def block(self, alpha: float = 0.05, joint: bool = False, heading: str = "") -> Block:
        block = super().block(alpha, joint, heading or ", ".join(map(str, self._labels.names)))
        return replace(block, rows=[[label, *row[1:]] for label, row in zip(self.estimate.labels or (), block.rows)])

    def _blocks(self, alpha: float, joint: bool) -> list[Block]:
        overall = [] if self.overall is None else [self.overall.block(alpha)]
        return [self.block(alpha, joint), *overall]


class EventStudy(CellEffects):
    """Its summary also shows the band that holds at every event time at once."""

    def plot_kinds(self) -> list[str]:
        return ["event_study", *super().plot_kinds()]

    def _blocks(self, alpha: float, joint: bool) -> list[Block]:
        return super()._blocks(alpha, joint) + ([] if joint else [self.band(alpha)])


def _within(times: Array, window: object) -> Array:
    if window is None:
        return times
    ends = _whole_numbers(window)
    if ends is None or ends.shape not in ((), (2,)):
        raise CausalError(f"window= is two event times or one, not {window!r}. Try: result.event_study(window=(-5, 5))")
    first, last = ends if ends.ndim else (-ends, ends)
    return times[(first <= times) & (times <= last)]


def _whole_numbers(given: object) -> Array | None:
    values = list(given) if pd.api.types.is_list_like(given) else [given]  # type: ignore[call-overload]
    if not values or not all(map(pd.api.types.is_integer, values)):
        return None
    return np.array(values if pd.api.types.is_list_like(given) else values[0])


def _cautions(*estimates: Estimate) -> list[str]:
    if not any(np.isnan(np.diagonal(own.covariance)).any() for own in estimates):  # type: ignore[arg-type]
        return []
    return ["An effect with no error rests on one unit or cluster, whose own noise cannot be told from the effect."]


def _some(effects: Estimate, mask: Array) -> Estimate:
    assert effects.covariance is not None
    return Estimate(
        effects.params[mask], covariance=effects.covariance[np.ix_(mask, mask)], df=np.ravel(effects.df)[mask]
    )


def _test_of(effects: Estimate, mask: Array, df_each: int = 1) -> WaldTest | None:
    """None if too few units carry these effects to show their covariance."""
    tested = _some(effects, mask)
    assert tested.covariance is not None
    count, df = len(tested.params), float(np.ravel(tested.df).min())
    if count > max(df / df_each, 1) or not (tested.covariance.diagonal() > 0).all():
        return None
    test = WaldTest.of(tested.params, tested.covariance, df)
    return test if test.df == count else None


class DifferenceResults(Results):
    """Adds the effects by event time, cohort and cell, and a test of parallel trends before treatment."""

    def __init__(self, design: Design, estimate: Estimate, run: Run) -> None:
        self._cells: GroupTime = estimate.details["cells"]
        super().__init__(design, estimate, run)
        del self.details["cells"]
        if isinstance(test := self._pretrend, str):
            self.notes.append(f"There is no pre-trend test: {test}.")
            return
        self.details |= {"pretrend_wald": test.statistic, "pretrend_pvalue": test.pvalue}
        if self._of_cells is None:
            self.notes.append(f"The pre-trend test is of the event times {listing(self._leads[0][: test.df])}.")
        if test.pvalue < 0.05:
            self.notes.insert(1, f"Trends differ before treatment ({test}), which casts doubt on that.")

    def event_study(self, window: int | tuple[int, int] | None = None) -> EventStudy:
        """The effect by periods since the start of treatment. `conf_int(joint=True)` is the simultaneous band.

        Args:
            window: The first and last event time, as in (-5, 10), or one number for both sides. The band and
                the overall effect cover only these.
        """
        cells = self._cells
        times = _within(np.unique(cells.event_time), window)
        if not (times >= 0).any():
            raise CausalError(f"window={window!r} holds no treated period. Try: result.event_study()")
        effects = cells.at_event_times(times)
        known = effects.with_errors()
        reference = (
            np.setdiff1d(cells.base_of(cells.cohort) - cells.cohort, times) if cells.has_reference else times[:0]
        )
        reference = _within(reference, window)
        estimate, order = self._with_references(known, len(reference), [np.append(times, reference)])
        index = pd.Index(np.append(times, reference)[order], name="event_time")
        notes = [
            "Event time 0 is the first treated period. Distant times rest on fewer cohorts.",
            "The overall effect is the plain mean of those shown from time 0 on.",
        ]
        overall = effects.plain_mean(times >= 0).with_errors(["overall"])
        estimate = replace(estimate, labels=list(map(str, index)))
        return EventStudy(estimate, index, overall, "Event study", notes + _cautions(known, overall), self.seed)

    def by_group(self) -> CellEffects:
        """Each cohort's mean effect over its treated periods. A cohort is named by its first."""
        cells = self._cells
        cohorts, effects, overall = cells.by_cohort()
        index = cells.periods[cohorts].rename("group")
        notes = ["The overall effect is their mean, weighted by the cohorts' sizes."]
        estimate, mean = effects.with_errors(list(map(period_name, index))), overall.with_errors(["overall"])
        return CellEffects(estimate, index, mean, "Effects by cohort", notes + _cautions(estimate, mean), self.seed)

    def group_time(self) -> CellEffects:
        """The effect on each cohort in each period."""
        cells = self._cells
        based = np.unique(cells.cohort) if cells.has_reference else cells.cohort[:0]
        keys = [np.append(cells.period, cells.base_of(based)), np.append(cells.cohort, based)]
        known = cells.each(np.ones(len(cells.cohort), dtype=bool)).with_errors()
        estimate, order = self._with_references(known, len(based), keys)
        index = pd.MultiIndex.from_arrays([cells.periods[key[order]] for key in keys[::-1]], names=["group", "time"])
        estimate = replace(estimate, labels=[f"{period_name(group)}, {period_name(time)}" for group, time in index])
        return CellEffects(estimate, index, None, "Effects by cohort and period", _cautions(known), self.seed)

    def _with_references(self, known: Estimate, count: int, keys: list[Array]) -> tuple[Estimate, Array]:
        """The effects and `count` zeros with no error, sorted by `keys`; and that order."""
        order = np.lexsort(keys)
        covariance = np.pad(known.covariance, (0, count), constant_values=np.nan)
        # One treated unit against one comparison unit leaves no scatter, which is not a certainty.
        blank = covariance.diagonal() <= 1e-24 * np.nanmax(covariance.diagonal(), initial=0)
        covariance[blank] = covariance[:, blank] = np.nan
        params, df = np.pad(known.params, (0, count)), np.pad(np.ravel(known.df), (0, count), mode="maximum")
        return replace(known, params=params[order], covariance=covariance[np.ix_(order, order)], df=df[order]), order

    def pretrend_test(self, leads: int | Sequence[int] | None = None) -> WaldTest:
        """The Wald test that there is no effect before treatment (and anticipation).

        Args:
            leads: The event times to test, as in [-4, -3, -2], or how many of the latest. By default it tests every
                cohort in every period if the cohorts are large enough, and otherwise up to 5 latest event times.
        """
        if isinstance(self._pretrend, str):
            raise CausalError(f"There is no pre-trend test: {self._pretrend}. Try: result.event_study()")
        if leads is None:
            return self._pretrend
        times, effects = self._leads
        chosen = _whole_numbers(leads)
        if chosen is not None and chosen.ndim == 0:
            chosen = times[:chosen] if 0 < chosen <= len(times) else None
        if chosen is None or not np.isin(chosen, times).all():
            raise CausalError(
                f"leads={leads!r} must count or list event times before treatment that have an error, which are "
                f"{listing(times, 12)}. Try: result.pretrend_test()"
            )
        if (test := _test_of(effects, np.isin(times, chosen))) is None:
            raise CausalError(
                f"Too few units carry these leads to test {len(chosen)} at once. Try: result.pretrend_test()"
            )
        return test

    @cached_property
    def _pretrend(self) -> WaldTest | str:
        """The default test, or why there is none."""
        cells = self._cells
        if not (cells.event_time < -cells.anticipation).any():
            return "there is only one period before treatment"
        if self._of_cells is not None:
            return self._of_cells
        times, effects = self._leads
        tests = (
            _test_of(effects, np.arange(len(times)) < count, _DF_PER_EFFECT)
            for count in range(min(_LEADS, len(times)), 0, -1)
        )
        return next(filter(None, tests), "no effect before treatment has an error")

    @cached_property
    def _of_cells(self) -> WaldTest | None:
        cells = self._cells
        before = cells.event_time < -cells.anticipation
        tested, units = (
            np.bincount(own + 1, minlength=len(cells.periods) + 1)
            for own in (cells.cohort[before], cells.cohort_of_unit)
        )
        if ((tested > 0) & (units <= tested)).any():
            return None
        return _test_of(cells.each(before).with_errors(), np.ones(before.sum(), dtype=bool), _DF_PER_EFFECT)

    @cached_property
    def _leads(self) -> tuple[Array, Estimate]:
        """The event times before treatment that have an error, the latest first, and their effects."""
        cells = self._cells
        times = np.unique(cells.event_time[cells.event_time < -cells.anticipation])[::-1]
        effects = cells.at_event_times(times).with_errors()
        if cells.carriers is not None:  # a covariance of several needs more units than one variance does
            effects = replace(effects, df=np.minimum(np.ravel(effects.df), len(cells.cohort_of_unit) - 1))
        has_error = np.diagonal(effects.covariance) > 0  # type: ignore[arg-type]
        return times[has_error], _some(effects, has_error)

    def unit_scores(self) -> tuple[Estimate, Sampling]:
        """The headline effect with an influence value for each unit. With two periods it has `riesz` too."""
        cells = self._cells
        return replace(cells.headline().scores(), riesz=cells.effects.riesz, df=self.df_resid), cells.sampling

    def plot_kinds(self) -> list[str]:
        return ["event_study", *super().plot_kinds()]

    def _what_was_estimated(self) -> str:
        return self._effect_is("its average over the treated units and their treated periods")

    def _assumption(self) -> str:
        ahead = self._cells.anticipation
        early = f"more than {counted(ahead, 'period')} before it starts" if ahead else "before it starts"
        given = " given the controls" if self.design.p else ""
        return f"untreated trends are parallel{given}, and that treatment has no effect {early}"

    def _facts(self) -> dict[str, str]:
        test = self._pretrend
        return super()._facts() | ({} if isinstance(test, str) else {"Pre-trend test": f"p = {test.pvalue:.3f}"})
