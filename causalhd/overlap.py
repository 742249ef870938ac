"""Whether every target row has counterparts in the other arms, for methods that assume unconfoundedness."""

from dataclasses import dataclass

import numpy as np

from causalhd.arrays import Array
from causalhd.design import Design
from causalhd.errors import CausalError, counted, listing, require_between
from causalhd.learners.plug_in import PlugIn
from causalhd.learners.union import assignment_lasso
from causalhd.scores.checks import CHANCE, arm_name
from causalhd.scores.propensity import Arms

MOST_UNMATCHED = 0.5
LEAST_EFFECTIVE = 10
_ADDITIVE = ("coefficient", "overlap")  # these weight rows by how much they overlap


@dataclass(frozen=True)
class Overlap:
    """`unmatched` is the share of target rows whose propensity is beyond the other arm's extreme."""

    propensity: Array  # n x arms, each from a logit on the plug-in lasso's choice
    unmatched: float
    notes: list[str]


def propensities(design: Design) -> Array:
    count = len(design.assignment.levels)
    if design.propensity is not None or count == 2:
        chance = assignment_lasso(design, PlugIn()).fitted if design.propensity is None else design.propensity
        return np.column_stack([1 - chance, chance])
    return np.column_stack([assignment_lasso(design, PlugIn(), arm).fitted for arm in range(count)])


def check_overlap(design: Design, estimand: str) -> Overlap:
    """Refuse gross failures of overlap. Short of those, coverage is the method's duty."""
    arms, propensity = Arms.of(design, estimand), propensities(design)
    if design.propensity is not None:
        return Overlap(propensity, 0.0, [])
    # beyond[k]: the rows of other arms that are less likely to be in arm k than any of its own.
    beyond = np.array([chance < chance[arms.arm == k].min() * (1 - 1e-9) for k, chance in enumerate(propensity.T)])
    unmatched = beyond.any(axis=0)
    by_arm = np.bincount(arms.arm, design.weights * unmatched) / np.bincount(arms.arm, design.weights)
    share = float(by_arm.min() if estimand in _ADDITIVE else arms.target_shares @ unmatched)
    if share > MOST_UNMATCHED:
        fit = assignment_lasso(design, PlugIn(), int(beyond.sum(axis=1).argmax()) if arms.count > 2 else 1)
        worst = [design.names[j] for j in fit.selected[np.argsort(-np.abs(fit.coef))[:5]]]
        raise CausalError(
            f"The arms of {design.assignment.name!r} barely overlap: {share:.0%} of the target rows lie beyond "
            f"every row of another arm, above all on {listing(worst)}. {_remedy(design, by_arm <= MOST_UNMATCHED)}"
        )
    return Overlap(propensity, share, _check_levels(design, arms, estimand))


def _remedy(design: Design, supported: Array) -> str:
    works = [name for name, ok in zip(("atc", "att"), supported) if ok and len(supported) == 2]
    if works:
        estimand = "latt" if design.instrument else works[-1]
        return f"Use estimand={estimand!r}, or trim=0.05 for the rows that do overlap."
    return "Remove controls that determine the treatment or follow from it, or restrict the sample as with trim=0.05."


def _check_levels(design: Design, arms: Arms, estimand: str) -> list[str]:
    """Look for levels of a factor, or values of a 0/1 control, that some arm never has."""
    encoder = design.controls.encoder
    main = [len(encoder.terms[encoder.term_of[position]]) == 1 for position in design.controls.positions]
    columns = np.flatnonzero(design.controls.two_valued & np.array(main, dtype=bool))
    sizes, found = np.bincount(arms.arm), []
    for j in columns:
        upper = np.bincount(arms.arm, design.x[:, j] > 0)
        for counts, name in (
            (upper, design.names[j]),
            (sizes - upper, f"the lower value of {design.names[j]}"),
        ):
            if counts.all():
                continue
            absent = int(np.flatnonzero(counts == 0)[0])
            phrase = f"{name} ({counted(int(counts.sum()), 'row')}) never occurs in {arm_name(design, absent)}"
            needed = estimand not in _ADDITIVE and (arms.target is None or counts[arms.target] > 0)
            if needed and len(columns) * (1 - sizes[absent] / design.n) ** counts.sum() < CHANCE:
                supported = np.array([counts[k] == 0 for k in range(arms.count)])
                raise CausalError(f"{phrase}, so those rows have no counterparts. {_remedy(design, supported)}")
            found.append(phrase)
    more = f", and likewise {counted(len(found) - 1, 'other level')}" if len(found) > 1 else ""
    return [f"Overlap: {found[0]}{more}."] if found else []


def rows_to_trim(design: Design, estimand: str, trim: float) -> Array:
    """Where an arm that the estimand needs has a propensity under `trim`."""
    require_between("trim", trim, 0, 0.5)
    return (propensities(design)[:, Arms.of(design, estimand).modelled] < trim).any(axis=1)


def effective_sizes(arm: Array, weights: Array) -> Array:
    """(sum w)^2 / sum w^2 in each arm."""
    return np.bincount(arm, weights) ** 2 / np.bincount(arm, weights**2)


def require_effective_sizes(design: Design, weights: Array) -> Array:
    sizes = effective_sizes(design.assignment.arm, weights)
    for arm in np.flatnonzero(~(sizes >= LEAST_EFFECTIVE - 1e-9)):
        raise CausalError(
            f"A few rows carry nearly all the weight of {arm_name(design, arm)}: its effective size is "
            f"{sizes[arm]:.1f}, and an interval needs {LEAST_EFFECTIVE}. Use trim=0.05, or another estimand=."
        )
    return sizes
