"""Fisher's test that the treatment changes no row's outcome, from the assignments that could have been made."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.design.absorb import is_nested
from causalhd.design.order import by_first_row
from causalhd.errors import CausalError, counted, listing, require_count
from causalhd.inference.reassignment import Experiment, Studentised
from causalhd.learners.completion import PLENTIFUL
from causalhd.learners.refit import projection_on
from causalhd.learners.samples import whole_sample
from causalhd.learners.union import outcome_lasso
from causalhd.parallel import generator, workers
from causalhd.results.block import Block
from causalhd.results.fitted import Fitted
from causalhd.results.numbers import statistic
from causalhd.results.report import Shown, summarise
from causalhd.results.suggestions import refitting
from causalhd.results.unabsorbed import before_absorbing

if TYPE_CHECKING:
    from causalhd.results.summary import Summary

_VERB = ".randomization_test()"
_TIED = 1e-7  # statistics this close differ by rounding, and a tie counts against rejection
_LEAST_MOVABLE = 0.5  # of the units; with fewer in blocks that hold two arms, the blocks are not the experiment's


@dataclass(frozen=True, repr=False)
class RandomizationTest(Shown):
    """The test of no effect on any row.

    Attributes:
        statistic: Of two arms, the studentised difference of their means; of more, Wald's for equal means.
        pvalue: The share of assignments, the actual one among them, whose statistic is as far from zero.
        assignments: How many were compared.
        enumerated: They are all that there are, so the p-value has no simulation error.
        notes: What the test assumed.
    """

    statistic: float
    pvalue: float
    assignments: int
    enumerated: bool
    notes: list[str]

    def summary(self) -> "Summary":
        """As text, HTML, LaTeX or CSV."""
        compared = f"all {self.assignments:,}" if self.enumerated else f"{self.assignments:,} at random"
        row = ["No effect on any row", statistic(self.statistic), f"{self.pvalue:.4f}", compared]
        return summarise(
            "Randomization test", {}, [Block(["", "statistic", "p-value", "assignments"], [row])], self.notes
        )


def randomization_test(result: Fitted, draws: int, seed: int | None) -> RandomizationTest:
    seed = result.seed if seed is None else seed
    require_count("draws", draws)
    require_count("seed", seed, 0)
    design = before_absorbing(result)
    _require_an_experiment(result, design)
    unit = np.arange(design.n) if design.clusters is None else design.clusters
    first = np.unique(unit, return_index=True)[1]
    arm, (block, within) = design.assignment.arm[first], _blocks(design, unit, first)
    movable = (np.bincount(np.unique(np.column_stack([block, arm]), axis=0)[:, 0]) > 1)[block]
    if movable.mean() < _LEAST_MOVABLE or len(np.unique(arm[movable])) < len(design.assignment.levels):
        raise CausalError(
            f"Within {within}, {design.assignment.name} could be reassigned for only {movable.sum():,} of "
            f"{len(arm):,} units. The test needs blocks that hold several arms, with equal chances within each."
        )
    experiment = Experiment(arm[movable], by_first_row(block[movable]))
    enumerated = experiment.has_at_most(draws + 1)
    with workers(1, False):
        residual, adjustment = _without_controls(result.design)
        totals, sizes = (np.bincount(unit, design.weights * values)[movable] for values in (residual, 1))
        studentised = Studentised(experiment, totals, sizes)
        actual = studentised(experiment.arm[None])
        batches = experiment.every() if enumerated else experiment.drawn(draws, generator(seed))
        compared = np.concatenate([*map(studentised, batches), *([] if enumerated else [actual])])
    pvalue = np.mean(np.abs(compared) >= np.abs(actual) * (1 - _TIED) - _TIED)
    notes = [*_assumptions(design, within, movable), adjustment]
    return RandomizationTest(float(actual[0]), float(pvalue), len(compared), enumerated, notes)


def _require_an_experiment(result: Fitted, design: Design) -> None:
    part, sampling = design.assignment, design.sampling
    if not result.run.entry.unconfounded:
        raise CausalError(f"{result.method} does not take {part.name!r} as randomised, so it cannot be reassigned.")
    if not part.levels:
        raise CausalError(
            f"The test reassigns the arms of one column, and {part.name!r} has none. Write a dose that was "
            "randomised among a few values, or the cells of a factorial design, as one factor in C()."
        )
    if result.run.trimmed:
        raise CausalError(
            f"Trimming chose the rows by {part.name}, so they would change with each assignment."
            + refitting(result, _VERB, {"trim": None})
        )
    if sampling.crossed is not None:
        named = zip(design.sources["cluster"].split(" + "), sampling.clusterings)
        each = [{"cluster": name} for name, codes in named if is_nested(codes, part.arm)]
        raise CausalError(
            "Two-way clusters do not say which units were assigned. Cluster by those alone."
            + refitting(result, _VERB, *each)
        )
    if sampling.clusters is not None and not is_nested(sampling.clusters, part.arm):
        name = design.sources["cluster"]
        raise CausalError(
            f"{part.name} varies within clusters of {name!r}, so they were not assigned whole. If rows were assigned "
            "at random within them, they are strata." + refitting(result, _VERB, {"cluster": None, "strata": name})
        )


def _blocks(design: Design, unit: Array, first: Array) -> tuple[Array, str]:
    """Each unit's block, and the blocks in words. They are the cells of all that held the assignment back."""
    by, names = [np.zeros(design.n)], []
    if design.sampling.strata is not None:
        by.append(design.sampling.strata)
        names.append(f"strata of {design.sources['strata']}")
    # A factor that cuts across the clusters, such as the year, is only a control.
    if factors := [codes for codes in design.absorbed.factors if is_nested(unit, codes)]:
        by += factors
        names.append(f"the absorbed groups ({listing(design.absorbed.names)})")
    if design.propensity is not None and np.ptp(design.propensity, axis=0).any():
        if not is_nested(unit, design.propensity):
            raise CausalError("propensity= varies within clusters, so it is not the chance of a whole cluster.")
        by.append(design.propensity)
        names.append("groups with the same known propensity")
    cells = np.unique(np.column_stack(by)[first], axis=0, return_inverse=True)[1]
    return by_first_row(cells.ravel()), " and ".join(names)


def _without_controls(design: Design) -> tuple[Array, str]:
    """The outcome's residual. The treatment plays no part, so with no effect it is the same under any assignment."""
    compares = f"The statistic compares the arms' means of {design.outcome}"
    if design.p == 0:
        return design.y, f"{compares}."
    design = replace(design)  # with caches of its own
    is_few = PLENTIFUL * design.p <= design.n - design.absorbed.rank
    columns = np.arange(design.p) if is_few else outcome_lasso(design).selected
    return (
        projection_on(whole_sample(design), columns).residual(design.y),
        f"{compares}, less its fit on {counted(len(columns), 'control')} without the treatment. It does not depend "
        "on the fit's method or estimand.",
    )


def _assumptions(design: Design, within: str, movable: Array) -> list[str]:
    name, noun = design.assignment.name, "row" if design.clusters is None else "whole cluster"
    units = counted(len(movable), noun) + ("" if design.clusters is None else f" of {design.sources['cluster']}")
    notes = [
        f"It assumes that {name} was assigned at random to {units}, with equal chances "
        f"{f'within {within}' if within else 'for all'}. The size of each arm is held fixed. If the chances depended "
        "on anything else, even on the controls, the p-value is wrong."
    ]
    if design.instrument:
        notes.append(f"The instrument is reassigned: if {design.treatment.name} has no effect, neither has {name}.")
    if not movable.all():
        notes.append(f"Left out, in blocks with one arm: {counted(int((~movable).sum()), noun)}.")
    if design.n < len(design.index):
        notes.append(f"It assumes that {name} does not decide which rows were dropped.")
    return notes
