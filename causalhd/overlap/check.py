"""The check that `fit` makes before a method runs."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, counted, listing
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.prepared import prepared
from causalhd.learners.samples import whole_sample
from causalhd.learners.union import assignment_lasso
from causalhd.overlap.determined import crossed_controls, difference_in_differences_note, refuse_step
from causalhd.overlap.regions import LEAST_SHARE, RegionSearch, lacking
from causalhd.reuse import once
from causalhd.scores.checks import NoCounterparts, arm_name
from causalhd.scores.propensity import Arms

MOST_UNMATCHED = 0.5  # of the target; beyond it the estimate is more extrapolation than comparison
_ADDITIVE = ("coefficient", "overlap")  # these weight rows by how much they overlap


@dataclass(frozen=True)
class Overlap:
    """`unmatched` is the share of target rows whose propensity is beyond the other arm's extreme."""

    propensity: Array  # n x arms, each from a logit on the plug-in lasso's choice
    unmatched: float
    notes: list[str]


def propensities(design: Design) -> Array:
    count, known = len(design.assignment.levels), design.propensity
    if known is not None and count > 2:
        return known
    if count == 2:
        chance = assignment_lasso(prepared(design), PlugIn()).fitted if known is None else known
        return np.column_stack([1 - chance, chance])
    return np.column_stack([assignment_lasso(prepared(design), PlugIn(), arm).fitted for arm in range(count)])


def check_overlap(design: Design, estimand: str, *, average_slope: bool, extrapolates: bool = False) -> Overlap | None:
    """Refuse gross failures of overlap. Short of those, coverage is the method's duty. A dose has no `Overlap`."""
    if not design.assignment.levels:
        if average_slope and estimand != "overlap" and design.treatment.kind == "continuous" and not design.instrument:
            _refuse_constant_dose(design)
        return None
    propensity = propensities(design)
    if design.propensity is not None:
        return Overlap(propensity, 0.0, [])
    if crossed := crossed_controls(design):
        return _as_difference_in_differences(design, estimand, crossed, propensity)
    inputs = ("overlap", whole_sample(design), design.assignment.arm, *propensity.T)
    return once((*inputs, extrapolates), lambda: _of_arms(design, estimand, propensity, extrapolates))


def _of_arms(design: Design, estimand: str, propensity: Array, extrapolates: bool) -> Overlap:
    arms = Arms.of(design, estimand)
    # beyond[k]: the rows of other arms that are less likely to be in arm k than any of its own.
    beyond = np.array([chance < chance[arms.arm == k].min() * (1 - 1e-9) for k, chance in enumerate(propensity.T)])
    unmatched = beyond.any(axis=0)
    by_arm = np.bincount(arms.arm, design.weights * unmatched) / np.bincount(arms.arm, design.weights)
    share = float(by_arm.min() if estimand in _ADDITIVE else arms.target_shares @ unmatched)
    if share > MOST_UNMATCHED and extrapolates:  # as does a regression at a cutoff, with a polynomial on each side
        note = (
            f"The controls all but determine {design.assignment.name}, so the arms hardly overlap, and the estimate "
            "is right only if the controls act exactly as the formula has them."
        )
        return Overlap(propensity, share, [note])
    if share > MOST_UNMATCHED and arms.count == 2 and not design.instrument:
        refuse_step(design, np.arange(design.p))
    searches = [
        RegionSearch(design, design.x, arms.arm == k, arms.target_shares, design.clusters, chance)
        for k, chance in enumerate(propensity.T)
    ]
    notes = []
    if estimand not in _ADDITIVE:
        for k in arms.modelled:
            notes += _refuse_region(design, searches[k], f"in {arm_name(design, k)}")
    if share > MOST_UNMATCHED:
        raise _barely(design, share, beyond, by_arm <= MOST_UNMATCHED)
    return Overlap(propensity, share, notes + _level_notes(design, searches))


def _refuse_region(design: Design, search: RegionSearch, arm: str, *first: dict[str, object]) -> list[str]:
    """A hole is refused, and the thin tail of a smooth propensity gets a note."""
    if (region := search.find()) is None:
        return []
    if region.is_tail:
        return [
            f"Overlap is poor: where {region.name} ({search.target @ region.inside:.0%} of the target), hardly any row "
            f"is {arm}. The propensity falls off smoothly towards there, and the outcome's model is extrapolated. "
            "trim=0.05 leaves such rows out."
        ]
    raise NoCounterparts(
        f"{lacking(region, search, arm)} Leave the region out, or ask for an effect that does not need it.",
        *first,
        region=region.name,
        rows=design.rows[region.inside],
    )


def _refuse_constant_dose(design: Design) -> None:
    """A slope needs doses that vary. They can fail to only where one value, such as 0, is common."""
    values, position = np.unique(design.d, return_inverse=True)
    for k in np.flatnonzero(np.bincount(position, design.weights) >= LEAST_SHARE * design.n):
        search = RegionSearch(design, design.x, position != k, design.weights / design.n, design.clusters)
        other = f"given a {design.treatment.name} other than {values[k]:g}"
        _refuse_region(design, search, other, {"estimand": "overlap"})


def _as_difference_in_differences(design: Design, estimand: str, crossed: list[str], propensity: Array) -> Overlap:
    note = difference_in_differences_note(design, crossed)
    if estimand != "coefficient":
        raise CausalError(
            f"{note} Its estimand is the coefficient, not the {estimand.upper()}.",
            {"estimand": "coefficient", "trim": None},
            {"estimand": None, "trim": None, "method": "double_selection"},
        )
    return Overlap(propensity, 1.0, [note])


def _barely(design: Design, share: float, beyond: Array, supported: Array) -> NoCounterparts:
    arm = int(beyond.sum(axis=1).argmax()) if len(beyond) > 2 else 1
    fit = assignment_lasso(prepared(design), PlugIn(), arm)
    worst = listing(prepared(design).names[j] for j in fit.selected[np.argsort(-np.abs(fit.coef))[:5]])
    estimands = ["latt"] if design.instrument else [name for name, ok in zip(("atc", "att"), supported) if ok]
    return NoCounterparts(
        f"The arms of {design.assignment.name!r} barely overlap: {share:.0%} of the target rows lie beyond every row "
        f"of another arm, above all on {worst}. Remove controls that determine the treatment or follow from it, or "
        "ask for the effect where the arms do overlap.",
        *({"estimand": name} for name in estimands),
        region=f"the propensity, from {worst}, is beyond every row of another arm",
        rows=design.rows[beyond.any(axis=0)],
    )


def _level_notes(design: Design, searches: list[RegionSearch]) -> list[str]:
    """One note, on the first absent level. Codes draw none: an arm is bound to lack some rare ones."""
    absent = [search.absent_levels() for search in searches]
    absent = [levels.among(~design.controls.codes[levels.columns]) for levels in absent]
    counts = [len(levels.columns) for levels in absent]
    if not any(counts):
        return []
    arm = int(np.flatnonzero(counts)[0])
    first = searches[arm].named(absent[arm].among(np.arange(1)))
    more = f", and likewise {counted(sum(counts) - 1, 'other level')}" if sum(counts) > 1 else ""
    rows = counted(int(first.inside.sum()), "row")
    return [f"Overlap: {first.name} ({rows}) never occurs in {arm_name(design, arm)}{more}."]
